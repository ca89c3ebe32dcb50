"""Have Great Expectations judge windows. Only counts leave this module: its own results quote rows and values."""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import reduce
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from great_expectations.data_context import AbstractDataContext
from great_expectations.exceptions import ExpectationNotFoundError, GreatExpectationsError
from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.registry import get_expectation_impl, list_registered_expectation_implementations
from great_expectations.validator.validator import Validator

from fairmon.config import Monitor
from fairmon.config.suite import Expectation, SuiteFile
from fairmon.errors import InputError, suggestion
from fairmon.incidents.suite.causes import ERROR, FILLING, NO_COLUMN, NO_VALUES, NOT_READ, UNEXPECTED
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.monitor.suite.cells import as_text, as_typed, kinds_of

_COUNTS_ONLY = {"result_format": {"result_format": "BASIC", "partial_unexpected_count": 0}}
# Rows that meet one of these also meet it in any smaller set of rows, so more rows cannot mend a failure.
_ROW_BY_ROW = re.compile(
    r"column_values_to_(?!not_be_outliers|.*creasing|.*type)|lengths|pair_values|multicolumn|unique$"
)
_ABOUT_NULLS, _ABOUT_PRESENCE = re.compile("null"), re.compile("to_exist|table_columns")
# A window that is filling may end with this many times the usual rows.
_MOST_GROWTH = 2


@dataclass(frozen=True)
class WindowCells:
    start: datetime
    cells: pa.Table  # text, under the log's names. A null cell is one that its file has no column for
    n_rows: int
    came: Mapping[str, pa.ChunkedArray]  # for the columns of joined sources: the rows whose cell has arrived
    unread: Collection[str]  # the columns that were named only after some of its files had gone
    is_filling: bool
    usual_rows: float | None
    headers: Collection[tuple[str, ...]] = ()  # of its files of predictions, if all are known
    lost: Collection[str] = ()  # the columns that one of those headers lacks
    with_repeats: "WindowCells | None" = None  # if an id stands twice in one file


@dataclass(frozen=True)
class Outcome:
    """`success` is None where it is undecided."""

    success: bool | None
    cause: str | None = None
    n_rows: int | None = None
    n_unexpected: int | None = None


def refuse_unloadable(suite: SuiteFile) -> None:
    """Great Expectations would drop what it cannot load, and pass the rest."""
    for number, expectation in enumerate(suite.expectations, 1):
        where = f"suite: {suite}: expectation {number}"
        try:
            if not _is_built_in(expectation.type):
                raise ExpectationNotFoundError(expectation.type)
            _configuration(expectation, number).to_domain_obj()
        except ExpectationNotFoundError:
            known = filter(_is_built_in, list_registered_expectation_implementations())
            advice = suggestion(expectation.type, list(known), "Checks of fairness belong under `checks`.")
            raise InputError(f"{where}: Great Expectations has no {expectation.type} built in. {advice}") from None
        except (GreatExpectationsError, ValueError, TypeError, KeyError) as error:
            raise InputError(f"{where}, {expectation.type}: {' '.join(str(error).split())}") from None


def _is_built_in(kind: str) -> bool:
    return get_expectation_impl(kind).__module__.startswith("great_expectations.")


def _configuration(expectation: Expectation, number: int) -> ExpectationConfiguration:
    """Results come in any order, so each carries its number."""
    kwargs = dict(expectation.kwargs)
    for key in ("min_value", "max_value"):
        # pandas compares a column of times neither with a date nor with a time that has a zone.
        if re.match(r"\d{4}-\d\d-", text := str(kwargs.get(key))):
            with suppress(ValueError):
                time = datetime.fromisoformat(text)
                kwargs[key] = (time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time).isoformat()
    return ExpectationConfiguration(type=expectation.type, kwargs=kwargs, meta={"number": number})


@dataclass(frozen=True)
class _Batch:
    """Rows of one window, and the expectations to try on them, by number."""

    window: WindowCells
    frame: pd.DataFrame
    asked: dict[int, Expectation]


class SuiteValidator:
    def __init__(self, context: AbstractDataContext, monitor: Monitor, suite: SuiteFile) -> None:
        self._context, self._suite, self._text_columns = context, suite, suite.text_columns
        self._numbered = dict(enumerate(suite.expectations, 1))
        watched = (each for each in suite.expectations if _ABOUT_NULLS.search(each.type))
        self._by_header: dict[tuple[tuple[str, ...], int], Outcome] = {}
        self._may_be_empty = {monitor.label, monitor.label_time, *(name for e in watched for name in e.subjects)}

    def validate(self, windows: Sequence[WindowCells]) -> dict[tuple[datetime, int], Outcome]:
        """For each window and each expectation's number."""
        found: dict[tuple[datetime, int], Outcome] = {}
        alike: dict[object, list[_Batch]] = defaultdict(list)
        for window in windows:
            for batch in self._batches(window, found):
                alike[tuple(batch.asked), tuple(batch.frame.dtypes.items())].append(batch)
        for batches in alike.values():
            met = self._met_by_all(batches)
            for batch in batches:
                outcomes = dict.fromkeys(met, Outcome(True, None, len(batch.frame), 0)) | self._under_conditions(batch)
                outcomes |= self._run(batch.frame, {k: each for k, each in batch.asked.items() if k not in outcomes})
                found |= {(batch.window.start, number): outcome for number, outcome in outcomes.items()}
        by_start = {window.start: window for window in windows}
        return {key: _allowing_for_more(self._numbered[key[1]], by_start[key[0]], it) for key, it in found.items()}

    def _batches(self, window: WindowCells, settled: dict[tuple[datetime, int], Outcome]) -> Iterator[_Batch]:
        """One for each way to see the rows. An expectation that needs no batch is `settled` at once."""
        by_rows: dict[tuple[tuple[str, ...], bool], dict[int, Expectation]] = defaultdict(dict)
        for number, each in self._numbered.items():
            joined = tuple(sorted(window.came.keys() & each.columns))
            if each.reads_header:
                settled[window.start, number] = self._of_headers(number, window)
            elif not set(window.lost).isdisjoint(each.columns):
                settled[window.start, number] = Outcome(False, NO_COLUMN, window.n_rows)
            else:
                by_rows[joined, each.reads_repeats and window.with_repeats is not None][number] = each
        for (joined, has_repeats), expectations in by_rows.items():
            seen = window.with_repeats if has_repeats and window.with_repeats else window
            cells, n_rows = seen.cells, seen.n_rows
            if joined:
                cells = cells.filter(reduce(pc.and_, (seen.came[name] for name in joined)))
                n_rows = len(cells)
            names = sorted({name for each in expectations.values() for name in each.columns})
            typed = {name: as_typed(cells[name], may_be_text=name in self._text_columns) for name in names}
            by_text: dict[tuple[str, ...], dict[int, Expectation]] = defaultdict(dict)
            for number, each in expectations.items():
                if not n_rows or not set(window.unread).isdisjoint(each.columns):
                    settled[window.start, number] = Outcome(None, NOT_READ)
                elif outcome := self._without_values(each, cells, typed):
                    settled[window.start, number] = outcome
                elif each.kinds and typed[each.subjects[0]].count():
                    fits = not each.kinds.isdisjoint(kinds_of(typed[each.subjects[0]]))
                    settled[window.start, number] = Outcome(fits, None if fits else UNEXPECTED, n_rows)
                else:
                    by_text[_to_read_as_text(each, typed)][number] = each
            for as_written, asked in by_text.items():
                needed = sorted({name for each in asked.values() for name in each.columns})
                columns = {name: as_text(cells[name]) if name in as_written else typed[name] for name in needed}
                yield _Batch(window, pd.DataFrame(columns, index=range(n_rows)), asked)

    def _of_headers(self, number: int, window: WindowCells) -> Outcome:
        """Every file must meet it."""
        if not window.headers:
            return Outcome(None, NOT_READ)
        for header in window.headers:
            if (header, number) not in self._by_header:
                frame = pd.DataFrame(0, index=[0], columns=list(header))
                self._by_header[header, number] = self._run(frame, {number: self._numbered[number]})[number]
        outcomes = (self._by_header[header, number] for header in window.headers)
        return replace(min(outcomes, key=lambda outcome: bool(outcome.success)), n_rows=window.n_rows)

    def _without_values(self, each: Expectation, cells: pa.Table, typed: Mapping[str, pd.Series]) -> Outcome | None:
        """Great Expectations passes most expectations on a column that is all null."""
        is_absent = any(cells[name].null_count == len(cells) for name in each.columns)
        if _ABOUT_PRESENCE.search(each.type):
            return Outcome(False, NO_COLUMN, len(cells)) if is_absent else None
        # Which rows need a value is for a condition to say: see `_under_conditions`.
        needed = [name for name, values in each.compared_in_condition.items() if None not in values]
        needed += [] if each.compared_in_condition or _ABOUT_NULLS.search(each.type) else each.subjects
        if empty := [name for name in needed if not typed[name].count()]:
            return self._for_empty(empty, len(cells), NO_COLUMN if is_absent else NO_VALUES)
        return None

    def _for_empty(self, columns: Collection[str], n_rows: int, cause: str) -> Outcome:
        is_telling = n_rows >= FEWEST_PEOPLE and not self._may_be_empty.issuperset(columns)
        return Outcome(False if is_telling else None, cause, n_rows)

    def _under_conditions(self, batch: _Batch) -> dict[int, Outcome]:
        """The expectations whose row condition leaves no row, or no value."""
        probes = {}
        for number, each in batch.asked.items():
            if each.compared_in_condition:
                kwargs = {key: value for key, value in each.kwargs.items() if "condition" in key}
                kwargs["column"] = each.columns[0]
                probes[number] = replace(each, type="expect_column_values_to_not_be_null", kwargs=kwargs)
        found = {}
        for number, probed in self._run(batch.frame, probes).items():
            each = batch.asked[number]
            if not probed.n_rows and each.subjects:
                found[number] = Outcome(None, NO_VALUES, 0)
            elif probed.n_unexpected == probed.n_rows and each.subjects and not _ABOUT_NULLS.search(each.type):
                found[number] = self._for_empty(each.subjects[:1], probed.n_rows or 0, NO_VALUES)
        return found

    def _met_by_all(self, batches: Sequence[_Batch]) -> set[int]:
        """The expectations that no row breaks. Each run costs milliseconds, so one run for many windows saves most."""
        asked = {
            number: each
            for number, each in batches[0].asked.items()
            if _ROW_BY_ROW.search(each.type) and not each.kwargs.get("row_condition")
        }
        if len(batches) < 2 or not asked:
            return set()
        outcomes = self._run(pd.concat([batch.frame for batch in batches], ignore_index=True), asked)
        return {number for number, outcome in outcomes.items() if outcome.success and outcome.n_unexpected == 0}

    def _run(self, frame: pd.DataFrame, asked: Mapping[int, Expectation]) -> dict[int, Outcome]:
        found = dict.fromkeys(asked, Outcome(False, ERROR, len(frame)))
        if not asked:
            return found
        engine = PandasExecutionEngine()
        engine.load_batch_data("window", frame)
        configurations = [_configuration(each, number) for number, each in asked.items()]
        with warnings.catch_warnings(action="ignore"):  # They may quote values.
            results = Validator(engine, data_context=self._context).graph_validate(configurations, dict(_COUNTS_ONLY))
        for result in results:
            if result.expectation_config and not error_in(result.exception_info):
                number, success = result.expectation_config.meta["number"], bool(result.success)
                n_rows, n_unexpected = result.result.get("element_count"), result.result.get("unexpected_count")
                n_rows = len(frame) if n_rows is None else n_rows
                found[number] = Outcome(success, None if success else UNEXPECTED, n_rows, n_unexpected)
        return found


def _to_read_as_text(expectation: Expectation, typed: Mapping[str, pd.Series]) -> tuple[str, ...]:
    """Of the columns that are not text already. A condition's times stay times, although it writes them in quotes."""
    is_time = {name for name in expectation.text_columns if typed[name].dtype.kind == "M"}
    names = expectation.text_columns - (is_time - set(expectation.subjects))
    return tuple(sorted(name for name in names if pd.api.types.infer_dtype(typed[name]) != "string"))


def error_in(exception_info: Mapping[str, Any] | None) -> str | None:
    """The message of the exception that a result stands for, if any. It has one entry, or one for each metric."""
    info = exception_info or {}
    entries = [info] if "raised_exception" in info else info.values()
    return next((str(entry["exception_message"]) or "an error" for entry in entries if entry["raised_exception"]), None)


def _allowing_for_more(expectation: Expectation, window: WindowCells, outcome: Outcome) -> Outcome:
    """In a window that is filling, a failure stands only if the rows that are still to come could not mend it."""
    if outcome.success is not False or not window.is_filling or outcome.cause == ERROR:
        return outcome
    if expectation.reads_header or not set(window.lost).isdisjoint(expectation.columns):
        return outcome
    if _ROW_BY_ROW.search(expectation.type) and outcome.n_unexpected:
        allowed = 1 - expectation.kwargs.get("mostly", 1)
        most_rows = _MOST_GROWTH * max(window.usual_rows or 0, window.n_rows)
        if not allowed or (window.usual_rows and outcome.n_unexpected > allowed * most_rows):
            return outcome
    return replace(outcome, success=None, cause=FILLING)
