"""Which column plays each role in a monitor, and what its values mean."""
