"""The stages of a monitor's run. Each reads what an earlier one stored."""
