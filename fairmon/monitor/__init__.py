"""The stages of a monitor's run, and its health. Each stage reads what an earlier one stored."""
