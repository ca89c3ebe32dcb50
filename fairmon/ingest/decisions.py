"""SQL for the two rules that involve a decision, in a form that both DuckDB and Spark take."""

from fairmon.config.options import ReadSpec
from fairmon.metrics.decisions import highest_tie


def above(cutoff: float) -> str:
    """As `metrics.decisions.is_above`, of the column `score`."""
    return f"(score > '{highest_tie(cutoff)!r}'::DOUBLE)::TINYINT"


def can_have_label(spec: ReadSpec, decision: str) -> str:
    """As `metrics.decisions.usable_labels`."""
    return "true" if spec.labels_for_decision is None else f"{decision} = {int(spec.labels_for_decision)}"
