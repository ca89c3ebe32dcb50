"""The private store that flows write, and the published file that everyone else reads."""
