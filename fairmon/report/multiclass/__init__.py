"""The audit of a multiclass model, told once for all of its classes."""
