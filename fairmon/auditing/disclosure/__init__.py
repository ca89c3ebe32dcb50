"""Small-cell suppression: which figures may leave the store."""
