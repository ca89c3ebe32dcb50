"""From files and frames, as people really save them, to typed rows."""
