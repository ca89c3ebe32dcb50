"""SQL for the two rules that involve a decision, in a form that both DuckDB and Spark take."""

import numpy as np

from fairmon.config.options import ReadSpec


def above(cutoff: float) -> str:
    """A float32 score of 0.3 is a little more than the double 0.3, yet it is at the threshold and not above it."""
    single = np.float32(cutoff)
    highest_tie = max(float(cutoff), float(single)) if float(str(single)) == cutoff else float(cutoff)
    return f"(score > '{highest_tie!r}'::DOUBLE)::TINYINT"


def can_have_label(spec: ReadSpec, decision: str) -> str:
    """The few labels that the other decision gets, as from overrides, are no fair sample of it."""
    return "true" if spec.labels_for_decision is None else f"{decision} = {int(spec.labels_for_decision)}"
