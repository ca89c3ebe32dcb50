"""Rows in pandas, with their features, for explanations, studies and retraining."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairmon.config.read_spec import ReadSpec
from fairmon.errors import InputError
from fairmon.ingest.amounts import LABEL_KIND
from fairmon.ingest.class_order import ScoresByLabel, refuse_wrong_order
from fairmon.ingest.class_scores import likeliest_class
from fairmon.ingest.confidence import refuse_confidence
from fairmon.ingest.decisions import above
from fairmon.ingest.fates import RowCount, describe_fates, one_off_counts
from fairmon.ingest.inputs import TypedInput, open_input, refuse_no_rows
from fairmon.ingest.typed import TWO_VALUED, group_column
from fairmon.ingest.vocabulary import Counts, Vocabulary, check_group_count, describe_labels
from fairmon.metrics.arrays import Bools, Floats, sum_by
from fairmon.metrics.decisions import usable_labels
from fairmon.metrics.rows import UNLABELLED, Rows
from fairmon.metrics.segments import column_of, is_segment
from fairmon.metrics.totals import Totals, cell_totals
from fairmon.sql import query
from fairmon.text import listing, plural

MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class Sample:
    """`logged` has time, score, decision, label, weight and person. A monitor's has window_start too, and
    its segments under their names in a group's key.

    Where `treated` is set, so is that column, and a treated row has no label.
    A label is NaN where there is none, or where its window is not mature. Weights make up for the thinning.

    A regression model's label is the true amount. A multiclass model's label and decision are places among its
    classes, and its scores are in the columns that `class_score_roles` names.
    """

    logged: pd.DataFrame
    groups: pd.DataFrame
    features: pd.DataFrame

    def __len__(self) -> int:
        return len(self.logged)

    def __getitem__(self, chosen: Bools) -> "Sample":
        return Sample(*(part[chosen].reset_index(drop=True) for part in (self.logged, self.groups, self.features)))

    @property
    def attributes(self) -> pd.DataFrame:
        """`groups`, and the segments beside them."""
        return self.groups.assign(**{column_of(name): self.logged[name] for name in filter(is_segment, self.logged)})

    def in_group(self, attributes: list[str], group_values: list[str | None]) -> Bools:
        inside = np.ones(len(self), bool)
        for attribute, value in zip(attributes, group_values, strict=True):
            column = (self.logged if is_segment(attribute) else self.groups)[attribute]
            inside &= np.asarray(column.isna() if value is None else column == value)
        return inside


@dataclass(frozen=True)
class CountedSample:
    sample: Sample
    rows: list[RowCount]  # of the whole input, whatever was sampled
    notes: list[str]  # what every output must show: rows that were not used, unknown groups, the sampling
    classes: tuple[str, ...] = ()  # of a multiclass model, which may be known only from its rows


def read_rows(
    data: Any,
    spec: ReadSpec,
    features: Sequence[str] = (),
    *,
    all_others: bool = False,
    exclude: Sequence[str] = (),
    time: str | None = None,
    needs_label: bool = False,
    most: int = MOST_ROWS,
    seed: int | None = None,
) -> CountedSample:
    """The rows of `data` as an audit reads them. See `open_input` for the features.

    Beyond about `most` rows, the largest crossings of all attributes are thinned, and small ones stay whole. With a
    `seed`, the rows are a simple random sample instead, in random order. With no score or decision, each is 0.
    """
    with open_input(data, spec, features, all_others=all_others, exclude=exclude, time=time) as opened:
        typed = _as_text(opened, spec, time)
        census = _census(opened, typed, spec)
        refuse_no_rows(opened.name, len(census), spec)
        vocabulary = _vocabulary(opened.name, census, spec)
        drawn = _draw(opened, typed, census, spec, most, seed)
    is_used = _is_usable(census, spec, vocabulary, needs_label)
    label, decision = _outcomes(census, spec, vocabulary)
    known = is_used & ~np.isnan(label)
    if spec.task == "binary":
        vocabulary.check_direction(
            spec, sum_by((2 * label + decision)[known].astype(np.int64), census["n"].to_numpy()[known], 4)
        )
    n_read, n_used = int(census["n"].sum()), int(census["n"][is_used].sum())
    rows = one_off_counts(
        "predictions" if spec.score or spec.class_scores or spec.decision else "data",
        n_used,
        n_read - n_used,
        opened.left_out(n_read),
    )
    notes = [*opened.notes, *describe_fates(rows)]
    if n_used < n_read:
        needed = [*spec.required_columns, time, spec.label if needs_label else None]
        columns = " or ".join(repr(name) for name in needed if name)
        notes.append(f"Left out: {plural(n_read - n_used, 'row')} with no usable {columns}.")
    notes += [*describe_labels(spec, vocabulary), *vocabulary.describe_unknown(spec)]
    if len(drawn) < n_read and seed is None:
        notes.append(f"The largest groups were sampled, to {len(drawn):,} rows in all. `audit` has exact figures.")
    elif len(drawn) < n_read:
        notes.append(f"This is a random {len(drawn):,} of {n_read:,} rows.")
    sample = _decoded(drawn, spec, vocabulary, opened.features)
    sample = sample[_is_usable(drawn, spec, vocabulary, needs_label) & np.asarray(sample.logged["weight"] > 0)]
    if not len(sample):
        raise InputError(f"{opened.name}: no row can be used. {'Every weight is zero.' if n_used else ' '.join(notes)}")
    if spec.class_score_roles:
        refuse_wrong_order(spec, _scores_by_label(sample.logged.dropna(subset="label"), spec))
    elif spec.score and spec.has_probabilities and sample.logged["score"].min() >= 0.5:
        refuse_confidence(spec, _totals(sample.logged))
    return CountedSample(sample, rows, notes, vocabulary.classes)


def _scores_by_label(labelled: pd.DataFrame, spec: ReadSpec) -> ScoresByLabel:
    label, scores = labelled["label"].to_numpy(np.int64), labelled[[*spec.class_score_roles]].to_numpy(np.float64)
    n_classes = len(spec.classes)
    total, squares = (sum_by(label, each, n_classes) for each in (scores, scores**2))
    return ScoresByLabel(np.bincount(label, minlength=n_classes), total, squares)


def _totals(logged: pd.DataFrame) -> Totals:
    state = (2 * logged["label"].fillna(UNLABELLED) + logged["decision"]).to_numpy(np.int64)
    rows = Rows.in_strata(state, logged["score"].to_numpy(np.float64), logged["weight"].to_numpy(np.float64))
    return cell_totals(rows, 1, probabilities=True)


def cell_cap(sizes: Collection[int], most: int) -> float:
    """The most rows that one cell may keep, so that all cells together keep about `most`."""
    room = float(most)
    for k, size in enumerate(sorted(sizes)):
        if size > (share := room / (len(sizes) - k)):
            return share
        room -= size
    return float(most)


def _as_text(opened: TypedInput, spec: ReadSpec, time: str | None) -> str:
    """The typed rows with `is_complete`, and with their words as text: label, decision, treated, and g0, g1..."""
    words = {role: role if getattr(spec, role) else "NULL" for role in TWO_VALUED}
    words |= {f"g{k}": group_column(name) for k, name in enumerate(spec.attributes)}
    numbers = [role for role, name in (("score", spec.score), ("weight", spec.weight), ("time", time)) if name]
    amounts = []
    if spec.is_multiclass:
        numbers = [*spec.class_score_roles, *(role for role in numbers if role != "score")]
        words["decision"] = "decision" if spec.decision else f"({likeliest_class(spec)})"
    elif spec.is_regression and spec.label:
        words["label"], amounts = f"({LABEL_KIND})", ["label::DOUBLE AS amount"]
    is_above = "decision" if spec.top else "0" if spec.cutoff is None else above(spec.cutoff)
    selected = [
        *("source", "row_number", *numbers, *amounts, *(["person"] if spec.person else [])),
        *(f"f{k}" for k in range(len(opened.features))),
        *(f"{sql}::VARCHAR AS {name}" for name, sql in words.items()),
        f"{is_above} AS is_above",
        f"{' AND '.join(['true', *(f'{role} NOT NULL' for role in numbers)])} AS is_complete",
    ]
    return f"SELECT {', '.join(selected)} FROM {opened.relation}"


def _group_columns(spec: ReadSpec) -> list[str]:
    return [f"g{k}" for k in range(len(spec.attributes))]


def _census(opened: TypedInput, rows: str, spec: ReadSpec) -> pd.DataFrame:
    """How many rows have each combination of words. Meanings and fates come from all the rows, not from a sample."""
    keys = ", ".join([*TWO_VALUED, "is_above", "is_complete", *_group_columns(spec)])
    return opened.connection.sql(f"SELECT {keys}, count(*) AS n FROM ({rows}) GROUP BY ALL").df()


def _vocabulary(name: str, census: pd.DataFrame, spec: ReadSpec) -> Vocabulary:
    def counts(column: str) -> Counter[str | None]:
        totals = census.groupby(column, dropna=False)["n"].sum()
        return Counter({None if pd.isna(text) else text: int(n) for text, n in totals.items()})

    groups: list[Counts] = [*map(counts, _group_columns(spec))]
    return Vocabulary.of_input(name, spec, counts("label"), counts("decision"), groups, counts("treated"))


def _draw(
    opened: TypedInput, rows: str, census: pd.DataFrame, spec: ReadSpec, most: int, seed: int | None
) -> pd.DataFrame:
    sizes = census.groupby(_group_columns(spec), dropna=False)["n"].sum().tolist()
    check_group_count(f"Crossing {listing(spec.attributes)}", len(sizes))
    if seed is None:
        sql = query("thinned_rows", rows=rows, keys=", ".join(_group_columns(spec)), cap=cell_cap(sizes, most))
    else:
        sql = (
            f"SELECT *, 1 AS stands_for FROM ({rows}) ORDER BY hash(source, row_number, {int(seed)}) LIMIT {int(most)}"
        )
    return opened.connection.sql(sql).df()


def _coded(texts: pd.Series, meanings: Mapping[str, int]) -> Floats:
    codes, distinct = pd.factorize(texts)
    return np.take(np.array([meanings.get(text, np.nan) for text in (*distinct, "")], np.float64), np.asarray(codes))


def _is_treated(rows: pd.DataFrame, vocabulary: Vocabulary) -> Bools:
    return np.asarray(_coded(rows["treated"], vocabulary.treated) == 1)


def _outcomes(rows: pd.DataFrame, spec: ReadSpec, vocabulary: Vocabulary) -> tuple[Floats, Floats]:
    """Labels and decisions as `Sample` has them. A census has no amounts, and shows only which rows have one."""
    label = np.where(_is_treated(rows, vocabulary), np.nan, _coded(rows["label"], vocabulary.labels))
    if spec.is_regression:
        label = pd.to_numeric(rows.get("amount", rows["label"])).to_numpy(np.float64, na_value=np.nan)
    decision = (
        _coded(rows["decision"], vocabulary.decisions)
        if spec.decision or spec.is_multiclass
        else rows["is_above"].fillna(0).to_numpy(np.float64)
    )
    return usable_labels(label, decision, spec.labels_for_decision), decision


def _is_usable(rows: pd.DataFrame, spec: ReadSpec, vocabulary: Vocabulary, needs_label: bool) -> Bools:
    label, decision = _outcomes(rows, spec, vocabulary)
    usable: Bools = rows["is_complete"].to_numpy(bool) & ~np.isnan(decision)
    return usable & ~np.isnan(label) if needs_label else usable


def _decoded(rows: pd.DataFrame, spec: ReadSpec, vocabulary: Vocabulary, features: Sequence[str]) -> Sample:
    groups = {}
    for k, attribute in enumerate(spec.attributes):
        codes, texts = pd.factorize(rows[f"g{k}"])
        spelled, values = pd.factorize(np.array([*(vocabulary.spelled(k, text) for text in texts), None], object))
        groups[attribute] = pd.Categorical.from_codes(spelled[codes], values)
    label, decision = _outcomes(rows, spec, vocabulary)
    logged = {
        "time": rows.get("time", pd.NaT),
        "score": rows.get("score", 0.0),
        "decision": decision,
        "label": label,
        "weight": rows["stands_for"] * rows.get("weight", 1.0),
        "person": rows.get("person"),
        **{role: rows[role] for role in spec.class_score_roles},
    }
    if spec.treated:
        logged["treated"] = _is_treated(rows, vocabulary)
    found = pd.DataFrame({name: rows[f"f{k}"] for k, name in enumerate(features)}, index=rows.index)
    return Sample(pd.DataFrame(logged), pd.DataFrame(groups), found)
