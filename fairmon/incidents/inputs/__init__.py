"""The watch `input_shift`."""
