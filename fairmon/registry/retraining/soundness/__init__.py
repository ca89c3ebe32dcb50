"""Keep broken inputs and labels out of a retraining."""
