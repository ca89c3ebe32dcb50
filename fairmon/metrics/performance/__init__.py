"""Performance estimates: the error rates that rows without labels are expected to show."""

PREFIX = "estimated_"
ESTIMATED_RATES = ("tpr", "fpr", "fnr", "ppv", "fdr", "npv", "accuracy")
# The least history that an estimate is learned from.
FEWEST_LABELS, FEWEST_OF_RARER_OUTCOME = 200, 10
# The share of a figure's rows that may be unlike any with a label.
MOST_UNKNOWN = 0.1
