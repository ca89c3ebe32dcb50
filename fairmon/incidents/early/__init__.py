"""The watch `early_calibration`."""
