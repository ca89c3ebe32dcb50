"""Typed rows of the tables `models` and `model_events`."""

from dataclasses import dataclass
from datetime import datetime

from fairmon.config.retrain import retrained_model
from fairmon.metrics.groups import GroupKey


@dataclass(frozen=True, kw_only=True)
class TrainingFacts:
    """The columns of `models` that are settled when a model is fitted."""

    version: int
    intervention: str
    base_model: str
    group_data: str
    features: list[str]
    artifact: str
    created_at: datetime
    settings: str
    model_version: str  # of the log: the one that it must beat
    incident_id: str | None
    attributes: list[str]
    group_values: list[str | None]
    accepted_inputs: list[str]
    n_since_onset: int
    n_trained: int
    trained_from: datetime
    trained_until: datetime
    card: str  # JSON, to which the gate adds. Its figures follow the privacy rule.
    task: str = "binary"
    class_name: str | None = None  # of a multiclass model: the class that it must improve

    @property
    def title(self) -> str:
        return f"{retrained_model(self.version).capitalize()} ({self.intervention})"

    @property
    def target(self) -> GroupKey:
        """The group that it must improve."""
        return self.attributes, self.group_values


@dataclass(frozen=True, kw_only=True)
class GateFigures:
    """The columns that each look of the gate replaces. They are exact, and None or NaN where undefined."""

    n_judged: int
    judged_from: datetime
    judged_until: datetime
    selective_labels: bool
    evidence: float | None
    evidence_needed: float
    incident_ecce_before: float | None
    incident_ecce_after: float | None
    worst_group_before: str
    worst_group_after: str
    worst_ecce_before: float | None
    worst_ecce_after: float | None
    worst_noise_before: float | None
    worst_noise_after: float | None
    accuracy_before: float | None = None
    accuracy_after: float | None = None
    rmse_before: float | None = None  # for a regression model, in place of accuracy
    rmse_after: float | None = None
    auc_before: float | None
    auc_after: float | None


@dataclass(frozen=True, kw_only=True)
class ModelRow(TrainingFacts, GateFigures):
    """What the store and the published file both hold of a model."""

    status: str
    gate: str
    reason: str
    n_looks: int


@dataclass(frozen=True, kw_only=True)
class PublishedModel(ModelRow):
    recommended: bool


@dataclass(frozen=True, kw_only=True)
class ModelEvent:
    event_id: str
    occurred_at: datetime
    kind: str
    version: int | None
    text: str  # sent as an alert, so it follows the privacy rule
    actor: str
    reason: str | None  # a person's own words
