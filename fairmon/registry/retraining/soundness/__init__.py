"""Keep broken inputs and swapped labels out of a retraining."""
