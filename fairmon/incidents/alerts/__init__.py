"""What people are told about incidents, models and faults, and what they did about it."""
