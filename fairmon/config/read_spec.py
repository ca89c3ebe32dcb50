"""Which columns to read, and what their values mean."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import isfinite
from typing import Literal, Self

from fairmon.config import flag_values
from fairmon.config.declaration import Invalidates, check_limits, option, options_of
from fairmon.config.probabilities import (
    EstimatedAttribute,
    check_fair_sample,
    check_probabilities,
    parse_flag,
    refuse_probabilities,
)
from fairmon.config.programme import check_programme, parse_share, top_share
from fairmon.config.spelling import fold, loose
from fairmon.config.tasks import check_task
from fairmon.config.unknown import UnknownValues
from fairmon.errors import InputError, suggestion
from fairmon.metrics.segments import SEGMENT_MARK, as_segment, is_segment

Value = str | bool | int | float
CovariateKind = Literal["control", "probability", "place"]
Task = Literal["binary", "regression", "multiclass"]

_RESULTS, _JUDGEMENTS = Invalidates.RESULTS, Invalidates.JUDGEMENTS
_GROUPING = Invalidates.RESULTS | Invalidates.HISTORY


def check_encoding(name: str | None) -> None:
    try:
        "".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise InputError(f"encoding: there is no encoding {name!r}. Name one such as shift_jis or cp1251.") from None


def _numbers_among(texts: Iterable[str]) -> tuple[float, ...]:
    return tuple(float(text) for text in texts if re.fullmatch(r"-?\d+(\.\d+)?", text))


def _check_timezone(name: str) -> None:
    if name != "UTC":
        from zoneinfo import available_timezones

        if name not in (zones := available_timezones()):
            advice = suggestion(name, zones, otherwise='Name one such as "America/New_York".')
            raise InputError(f"timezone: there is no zone {name!r}. {advice}")


@dataclass(frozen=True, kw_only=True)
class ReadSpec:
    """The options that say which columns to read, and what their values mean. A study needs no others."""

    groups: tuple[str, ...] = option(
        (),
        "A protected attribute, such as race. Name each one. Everyone, each attribute and the crossing of all are "
        "audited.",
        flag="--group",
        metavar="COL",
        invalidates=_GROUPING,
        schema={"minItems": 1},
    )
    segments: tuple[str, ...] = option(
        (),
        "Also audit the rows of each value of this column apart, such as each product, site or job. Groups are "
        "compared only within one segment.",
        flag="--segment",
        metavar="COL",
        invalidates=_GROUPING,
    )
    group_probabilities: dict[str, dict[str, str]] = option(
        {},
        "An attribute that is known as probabilities, such as race from BISG: its name, and each group's column. If "
        "it is a group too, its filled cells are a known sample, which tests the probabilities and corrects the rates.",
        flag="--group-probability",
        metavar="NAME GROUP=COL...",
        parse=parse_flag,
        invalidates=_GROUPING,
    )
    place: str | None = option(
        None,
        "The geography that went into the group probabilities, such as the tract.",
        metavar="COL",
        invalidates=_GROUPING,
    )
    fair_sample: bool = option(
        False,
        "The rows with a recorded group are a fair sample. Their correction then decides verdicts, even where the "
        "group probabilities alone disagree.",
        invalidates=_RESULTS,
    )
    task: Task = option(
        "binary",
        "What the model predicts: yes or no, an amount such as a price, or one of several classes.",
        invalidates=_GROUPING | Invalidates.ROWS,
    )
    score: str | None = option(
        None,
        "The predicted probability of the positive label. For regression it is the predicted amount, and for a "
        "multiclass model a list with each class's probability.",
        metavar="COL",
        invalidates=_RESULTS,
    )
    class_scores: dict[str, str] = option(
        {},
        "For a multiclass model, the column of each class's probability. Each class is audited against the rest.",
        flag="--class-score",
        metavar="LABEL=COL...",
        parse=flag_values.class_columns,
        invalidates=_GROUPING | Invalidates.PREDICTION_ROWS,
    )
    classes: tuple[str, ...] = option(
        (),
        "The classes of a multiclass model, in the order of its list of scores, if it has one.",
        metavar="LABEL...",
        parse=flag_values.words,
        invalidates=_GROUPING | Invalidates.PREDICTION_ROWS,
    )
    score_of: Literal["positive", "predicted"] | None = option(
        None,
        "Whose probability the score is: the positive label's, or that of the class in the decision column. By "
        "default it is the positive label's, and is refused if the rows suggest the other.",
        invalidates=_RESULTS | Invalidates.PREDICTION_ROWS,
    )
    label: str | None = option(
        None, "The true outcome. Without it, whatever needs no label is computed.", metavar="COL", invalidates=_RESULTS
    )
    decision: str | None = option(
        None, "The decision that was made, in place of a threshold.", metavar="COL", invalidates=_RESULTS
    )
    threshold: float | None = option(
        None,
        "The decision is 1 when the score is above this. The default is 0.5, and raw scores have none.",
        metavar="T",
        invalidates=_RESULTS,
    )
    top: float | None = option(
        None,
        "The decision is 1 for this share of the rows, or of each window, with the highest scores. Equal scores are "
        "selected together, if more than half of them fit. Write it as 0.1 or as 10%.",
        metavar="SHARE",
        parse=parse_share,
        invalidates=_RESULTS,
        schema={"anyOf": [{"type": "number"}, {"type": "string"}], "exclusiveMinimum": 0, "exclusiveMaximum": 1},
    )
    positive: Value | None = option(
        None,
        "The positive label, unless labels are 0/1, true/false or yes/no.",
        metavar="VALUE",
        invalidates=_RESULTS | Invalidates.LABEL_ROWS,
    )
    against_rest: bool = option(
        False,
        "Labels and decisions have more than two values, and all but the positive one count as 0.",
        invalidates=_RESULTS,
    )
    selected: Value | None = option(
        None,
        "The decision that counts as 1. The default is the positive label, where decisions are coded as labels are.",
        metavar="VALUE",
        invalidates=_RESULTS,
    )
    missing_decision: Literal[0, 1] | None = option(
        None,
        "The decision that a blank cell stands for, as in a column of Yes or blank. By default its row is rejected.",
        invalidates=_RESULTS | Invalidates.PREDICTION_ROWS,
    )
    missing_label: Literal[0, 1] | None = option(
        None,
        "The label that a blank cell stands for, as when only events are recorded. By default its row has no label.",
        invalidates=_RESULTS | Invalidates.LABEL_ROWS,
    )
    labels_for_decision: Literal[0, 1] | None = option(
        None,
        "Only rows with this decision ever get a label, as when only approved loans can be repaid.",
        invalidates=_RESULTS,
    )
    treated: str | None = option(
        None,
        "Which rows were acted on, so that their outcome says nothing of the score. A blank means untreated.",
        metavar="COL",
        invalidates=_RESULTS,
    )
    treated_value: Value | None = option(
        None,
        "The value that means treated, unless that column is 0/1, true/false or yes/no.",
        metavar="VALUE",
        invalidates=_RESULTS,
    )
    random_holdout: bool = option(
        False,
        "Among rows with the same decision, chance alone chose those left untreated. Error rates are then defined.",
        invalidates=_JUDGEMENTS,
    )
    weight: str | None = option(
        None, "Sampling weights. Scaling them changes nothing.", metavar="COL", invalidates=_RESULTS
    )
    person: str | None = option(
        None,
        "Who a row is about. Set it whenever people have several rows, or intervals are too narrow.",
        metavar="COL",
        invalidates=_RESULTS,
    )
    where: str | None = option(
        None,
        "Use only the rows that match this DuckDB condition. Write dates in it as '2024-02-01'.",
        metavar="SQL",
        invalidates=_RESULTS | Invalidates.PREDICTION_ROWS,
    )
    raw_score: bool = option(
        False,
        "Scores are deciles or points, not probabilities, so predictive_parity replaces calibration.",
        invalidates=_GROUPING | Invalidates.PREDICTION_ROWS,
    )
    bands: dict[str, tuple[float, ...]] = option(
        {},
        "Cut a number, such as age, into groups at these edges. An edge belongs to the band above it.",
        flag="--band",
        metavar="COL=EDGE,EDGE",
        parse=flag_values.band_edges,
        invalidates=_GROUPING | Invalidates.ROWS,
    )
    unknown: tuple[str, ...] = option(
        (),
        'A further group value that means unknown, beside wordings such as "Prefer not to say". Such a group is '
        "shown, but is never a reference.",
        metavar="VALUE",
        invalidates=_JUDGEMENTS,
    )
    known: tuple[str, ...] = option(
        (),
        "A group value that is a real group, although it reads as unknown, such as the region NA.",
        metavar="VALUE",
        invalidates=_JUDGEMENTS,
    )
    decimal: Literal[".", ","] | None = option(
        None,
        "The decimal mark, where a number such as 1,234 could be read both ways.",
        invalidates=_RESULTS | Invalidates.ROWS,
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = option(
        None,
        "The order of day, month and year, where dates could be read in more than one way.",
        invalidates=_RESULTS | Invalidates.ROWS,
    )
    timezone: str = option(
        "UTC",
        "The clock of `where` and of a monitor's windows, such as Europe/Paris. A time with no zone is on it already.",
        metavar="ZONE",
        invalidates=_RESULTS | Invalidates.HISTORY,
    )
    overlap: Literal["repeats", "distinct"] | None = option(
        None,
        "Whether rows that two files seem to share are repeats or distinct, where the files do not prove it.",
    )
    encoding: str | None = option(
        None,
        "The encoding of text files, such as shift_jis or cp1251. The default reads UTF-8, UTF-16, UTF-32 and "
        "Windows-1252.",
        metavar="NAME",
        invalidates=_RESULTS | Invalidates.ROWS,
    )
    explode: tuple[str, ...] = option(
        (),
        "A list with one entry for each prediction, where a line holds a batch. Name each such list.",
        metavar="COL",
    )
    log_format: Literal["sagemaker", "kserve", "databricks"] | None = option(
        None, "The serving stack that wrote the log. Its rows then have `instances` and `predictions`."
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "groups", tuple(dict.fromkeys(self.groups)))
        self._adopt_task()
        check_probabilities(self.group_probabilities, self.place)
        check_fair_sample(self.estimated, is_fair=self.fair_sample)
        if not self.compared or not all(map(fold, self.groups)):
            raise InputError("Name at least one column such as race or sex with --group (groups = [...]).")
        self._check_segments()
        if self.threshold is not None:
            self._check_threshold(self.threshold)
        check_programme(self)
        if self.treated:
            refuse_probabilities(self.group_probabilities, "treated")
        check_limits(self, READ_OPTIONS)
        check_encoding(self.encoding)
        _check_timezone(self.timezone)
        self._check_are_groups("bands", (column for column in self.bands if column not in self.segments))
        for column, edges in self.bands.items():
            if not edges or not all(map(isfinite, edges)) or list(edges) != sorted(set(edges)):
                raise InputError(f"bands: give the edges of {column!r} in rising order, as in [25, 60].")
        if self.labels_for_decision is not None and not (self.label and self.has_decision):
            raise InputError("labels_for_decision needs a label, and a threshold or a decision column.")
        if self.score_of == "predicted" and (self.raw_score or not (self.score and self.decision)):
            raise InputError("score_of = predicted needs a score from 0 to 1, and the predicted class as the decision.")
        for role in ("decision", "label"):
            if getattr(self, f"missing_{role}") is not None and not getattr(self, role):
                raise InputError(f"missing_{role} needs {role}, the name of the {role} column.")

    def _adopt_task(self) -> None:
        check_limits(self, ["task"])
        if self.class_scores and self.task != "regression":
            if self.score or self.classes not in ((), tuple(self.class_scores)):
                raise InputError("Give class_scores, or a list of scores as score with classes, not both.")
            object.__setattr__(self, "task", "multiclass")
            object.__setattr__(self, "classes", tuple(self.class_scores))
        check_task(self)
        if self.against_rest and self.positive is None:
            raise InputError("against_rest needs positive, the class to audit against the rest.")
        if self.against_rest and self.score_of == "predicted":
            raise InputError(
                "against_rest cannot go with score_of = predicted, since the confidence in another class does not give "
                "the positive one's probability."
            )

    def _check_segments(self) -> None:
        object.__setattr__(self, "segments", tuple(dict.fromkeys(self.segments)))
        if marked := next(filter(is_segment, self.attributes), None):
            raise InputError(
                f"{marked!r}: a name that starts with {SEGMENT_MARK!r} is fairmon's own. Rename the column."
            )
        for column in self.segments:
            if not fold(column):
                raise InputError("segments: a name is empty. Name a column such as product or site.")
            for role in ("label", "decision"):
                if loose(column) == loose(getattr(self, role) or ""):
                    raise InputError(
                        f"segments: {column!r} is the {role}, so a segment would leave nothing to compare."
                    )
            if loose(column) in map(loose, self.compared):
                raise InputError(
                    f"segments: {column!r} is a group too. Groups are compared with each other, and segments are "
                    "not, so name it as only one of them."
                )

    def _check_are_groups(self, key: str, columns: Iterable[str]) -> None:
        for column in columns:
            if column not in self.compared:
                raise InputError(f"{key}: {column!r} is not a group. {suggestion(column, self.compared)}")

    def _check_threshold(self, threshold: float) -> None:
        if self.decision is not None:
            raise InputError("Give a threshold or a decision column, not both.")
        if not isfinite(threshold) or (self.has_probabilities and not 0 <= threshold <= 1):
            raise InputError(
                f"threshold: {threshold:g} is not a probability. "
                "If the scores are points or deciles, say so with --raw-score (raw_score = true). "
                'If they are amounts, such as prices, give --task regression (task = "regression").'
            )

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def is_multiclass(self) -> bool:
        return self.task == "multiclass"

    @property
    def has_probabilities(self) -> bool:
        """Whether scores, if there are any, lie from 0 to 1."""
        return not (self.raw_score or self.is_regression)

    @property
    def score_columns(self) -> tuple[str, ...]:
        """For a multiclass model that has scores, one for each of `classes`."""
        if self.is_multiclass and self.score:
            return tuple(f"{self.score}[{k}]" for k in range(len(self.classes)))
        return tuple(self.class_scores.values())

    @property
    def class_score_roles(self) -> dict[str, str]:
        """Each of `score_columns`, by its name among typed and stored rows."""
        return {f"score_{k}": name for k, name in enumerate(self.score_columns)} if self.is_multiclass else {}

    @property
    def estimated(self) -> EstimatedAttribute | None:
        return EstimatedAttribute.of(self.group_probabilities, self.groups)

    @property
    def unrecorded(self) -> tuple[str, ...]:
        """The estimated attribute, if no column records it. Among typed rows it is blank throughout."""
        return (self.estimated.name,) if self.estimated and not self.estimated.is_recorded else ()

    @property
    def compared(self) -> tuple[str, ...]:
        """The attributes whose groups are compared."""
        return (*self.unrecorded, *self.groups)

    @property
    def attributes(self) -> tuple[str, ...]:
        """The columns that sort rows into cells: the groups, and then the segments."""
        return (*self.compared, *self.segments)

    @property
    def recorded(self) -> tuple[str, ...]:
        """The attributes that are read from a column."""
        return (*self.groups, *self.segments)

    @property
    def key_attributes(self) -> tuple[str, ...]:
        """`attributes` as a group's key has them."""
        return (*self.compared, *map(as_segment, self.segments))

    @property
    def covariates(self) -> dict[str, CovariateKind]:
        """Further columns whose value in each row a measurement needs."""
        found: dict[str, CovariateKind] = {self.place: "place"} if self.place else {}
        return found | dict.fromkeys(self.estimated.columns.values() if self.estimated else (), "probability")

    @property
    def cutoff(self) -> float | None:
        """The decision is 1 above this score. Raw scores and amounts have no natural default."""
        has_default = self.score and self.has_probabilities and not self.is_multiclass
        if has_default and self.decision is None and self.threshold is None and not self.top:
            return 0.5
        return self.threshold

    @property
    def has_decision(self) -> bool:
        return self.is_multiclass or self.decision is not None or self.cutoff is not None or self.top is not None

    @property
    def decision_source(self) -> str:
        """In words that follow "the decision is"."""
        if self.top is not None:
            return f"1 for {top_share(self.top)} of the rows by {self.score}"
        if self.is_multiclass:
            return (
                f"read from {self.decision!r}" if self.decision else "the likeliest class, or in a tie the first listed"
            )
        if not self.decision:
            return f"1 when {self.score} > {self.cutoff:.10g}"
        if self.selected is not None:
            source = f"1 when {self.decision} is {self.selected!r}"
        elif self.positive is not None:
            source = f"read from {self.decision!r}, with {self.positive!r} as 1 if it is coded as the label is"
        else:
            source = f"read from {self.decision!r}"
        return source if self.missing_decision is None else f"{source}, and {self.missing_decision} when it is blank"

    @property
    def required_columns(self) -> list[str]:
        return [self.class_score_roles.get(role) or getattr(self, role) for role in self.required_roles]

    @property
    def required_roles(self) -> list[str]:
        """A row with no value in one of these is rejected."""
        roles = ("score", "decision", "weight") if self.missing_decision is None else ("score", "weight")
        named = [role for role in roles if getattr(self, role) and not (role == "score" and self.is_multiclass)]
        return [*self.class_score_roles, *named]

    @property
    def band_codes(self) -> tuple[float, ...]:
        """The numbers among the `unknown` values, such as 998. They go in no band."""
        return _numbers_among(self.unknown) if self.bands else ()

    @property
    def known_numbers(self) -> tuple[float, ...]:
        """The numbers among the `known` values. They are real values or scores, although they look like codes."""
        return _numbers_among(self.known) if self.bands or not self.has_probabilities else ()

    @property
    def unknown_values(self) -> UnknownValues:
        return UnknownValues(self.unknown, self.known)

    def without_segments(self) -> Self:
        bands = {column: edges for column, edges in self.bands.items() if column not in self.segments}
        return replace(self, segments=(), bands=bands)

    def without_score(self) -> "ReadSpec":
        """For rows that a model has yet to score."""
        lacking = {"score", "score_of", "threshold", "top", *(() if self.decision else ["labels_for_decision"])}
        return ReadSpec(**{key: getattr(self, key) for key in READ_OPTIONS if key not in lacking})


READ_OPTIONS = options_of(ReadSpec)
