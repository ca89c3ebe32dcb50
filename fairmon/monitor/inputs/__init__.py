"""The totals of a model's inputs."""
