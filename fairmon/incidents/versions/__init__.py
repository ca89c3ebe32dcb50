"""How evidence and incidents carry over from one model version to the next."""
