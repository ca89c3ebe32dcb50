"""Speed and memory beside the peers. See docs/measurements/speed.md."""
