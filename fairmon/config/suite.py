"""The file of a user's own Great Expectations suite. Reading it does not load Great Expectations."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fairmon.errors import InputError, suggestion
from fairmon.text import fingerprint

CRITICAL, WARNING, INFO = SEVERITIES = ("critical", "warning", "info")
MOST_EXPECTATIONS = 500
_KEYS = ("type", "kwargs", "meta", "id", "notes", "description", "severity", "rendered_content", "success_on_last_run")
_LISTS = ("column_list", "column_set", "type_list", "value_pairs_set")
_ABOUT_TEXT = re.compile(r"regex|lengths|strftime|parseable|json_schema")
_ABOUT_NUMBERS = re.compile(r"(values|max|min|mean|median|stdev|sum)_to_be_between|z_scores|outliers|sum_to|greater")
_NEEDS_SQL = re.compile(r"like_pattern|query|unexpected_rows|other_table")
_NEEDS_EVERY_COLUMN = re.compile(r"table_column_count|ordered_list")
TEXT, WHOLE, NUMBER, TRUTH, TIME = "text", "whole number", "number", "truth value", "time"
# How pandas, Spark and databases begin the names of their types.
_TYPE_NAMES = {
    TEXT: r"str|object|o$|categor|n?(var)?char|text|unicode|uuid",
    WHOLE: r"u?(tiny|small|big)?int(?!erval)|long|short",
    NUMBER: r"float|double|real|decimal|num",
    TRUTH: r"bool",
    TIME: r"date|timestamp",
}


@dataclass(frozen=True)
class Expectation:
    """One of the file's, with its suite parameters filled in."""

    type: str
    kwargs: dict[str, Any]
    severity: str
    description: str | None

    @property
    def subjects(self) -> list[str]:
        """The columns that it is about."""
        single = [self.kwargs[key] for key in ("column", "column_A", "column_B") if key in self.kwargs]
        return [*single, *(self.kwargs.get("column_list") or ()), *(self.kwargs.get("column_set") or ())]

    @cached_property
    def columns(self) -> list[str]:
        """Those whose cells it reads, with those of its row condition."""
        return [] if self.reads_header else list(dict.fromkeys([*self.subjects, *self.compared_in_condition]))

    @property
    def reads_header(self) -> bool:
        """Whether it is about all of a file's columns, or their order."""
        is_exact = "column_set" in self.kwargs and self.kwargs.get("exact_match") is not False
        return is_exact or self.kwargs.get("column_index") is not None or bool(_NEEDS_EVERY_COLUMN.search(self.type))

    @property
    def reads_repeats(self) -> bool:
        return bool(re.search("(values|columns)_to_be_unique$|proportion_of_unique", self.type))

    @property
    def kinds(self) -> set[str]:
        """Of an expectation about a column's type: the kinds of value that it allows."""
        names = [str(name) for name in (self.kwargs.get("type_"), *(self.kwargs.get("type_list") or ())) if name]
        return {kind for kind, start in _TYPE_NAMES.items() if any(re.match(start, name.lower()) for name in names)}

    @cached_property
    def compared_in_condition(self) -> dict[str, list[Any]]:
        """The columns of its row condition, each with the values that it meets there. None stands for a null."""
        found: dict[str, list[Any]] = {}
        for name, values in _comparisons_in(self.kwargs.get("row_condition")):
            found.setdefault(name, []).extend(values)
        return found

    @property
    def column_name(self) -> str | None:
        """That of its incidents. An expectation on the table as a whole has none."""
        return None if "_table_" in self.type else " and ".join(self.subjects) or None

    @cached_property
    def text_columns(self) -> set[str]:
        """Those that it reads as they were written, even if they look like numbers."""
        if _ABOUT_TEXT.search(self.type):
            return {*self.subjects, *self._compared_with(str)}
        return self._compared_with(str) - set(self.subjects if _ABOUT_NUMBERS.search(self.type) else ())

    @property
    def number_columns(self) -> set[str]:
        is_about_numbers = _ABOUT_NUMBERS.search(self.type) or self.kinds & {WHOLE, NUMBER}
        return {*(self.subjects if is_about_numbers else ()), *self._compared_with(int, float)}

    def _compared_with(self, *types: object) -> set[str]:
        kwargs, compared = self.kwargs, list(self.compared_in_condition.items())
        partition = kwargs.get("partition_object")
        sets = [kwargs.get("value_set"), partition.get("values") if isinstance(partition, dict) else None]
        compared += [(name, values) for name in self.subjects for values in sets if isinstance(values, list)]
        for pair in kwargs.get("value_pairs_set") or ():
            compared += [(name, [value]) for name, value in zip(self.subjects, pair, strict=False)]
        return {name for name, values in compared if any(type(value) in types for value in values)}


class SuiteFile(str):
    """The value of the key `suite`: a path, with what its file held when the configuration was read."""

    __slots__ = ("digest", "expectations")
    expectations: tuple[Expectation, ...]
    digest: str

    @classmethod
    def read(cls, path: str, folder: Path) -> "SuiteFile":
        suite = cls(path)
        try:
            suite.expectations = _expectations_in(json.loads((folder / Path(path).expanduser()).read_bytes()))
        except OSError as error:
            raise InputError(f"suite: {path} cannot be read. {error.strerror}.") from None
        except InputError as error:
            raise InputError(f"suite: {path}: {error}") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"suite: {path} is not JSON in UTF-8: {error}.") from None
        suite.digest = fingerprint(json.dumps([astuple(each) for each in suite.expectations], sort_keys=True))
        return suite

    def __repr__(self) -> str:
        """It changes with the file, so that an edit is news to an idle monitor."""
        return f"{super().__repr__()} ({self.digest})"

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(sorted({name for each in self.expectations for name in each.columns}))

    @property
    def text_columns(self) -> set[str]:
        return {name for each in self.expectations for name in each.text_columns}

    @property
    def number_columns(self) -> list[str]:
        """Those that it takes for numbers, and never for text."""
        return sorted({name for each in self.expectations for name in each.number_columns} - self.text_columns)


def _expectations_in(document: Any) -> tuple[Expectation, ...]:
    if not isinstance(document, dict) or not isinstance(listed := document.get("expectations"), list):
        raise InputError('it has no list "expectations", so it is not a suite as Great Expectations saves one.')
    if not listed:
        raise InputError("the suite is empty, so it checks nothing.")
    if len(listed) > MOST_EXPECTATIONS:
        raise InputError(f"it has {len(listed):,} expectations, and the limit is {MOST_EXPECTATIONS}.")
    parameters, found = document.get("suite_parameters"), []
    for number, entry in enumerate(listed, 1):
        try:
            found.append(_expectation(entry, parameters if isinstance(parameters, dict) else {}))
        except InputError as error:
            raise InputError(f"expectation {number}: {error}") from None
    return tuple(found)


def _expectation(entry: Any, parameters: dict[str, Any]) -> Expectation:
    if not (isinstance(entry, dict) and isinstance(entry.get("type"), str) and isinstance(entry.get("kwargs"), dict)):
        raise InputError('it needs a "type" and "kwargs", as Great Expectations 1 saves them.')
    if unknown := [key for key in entry if key not in _KEYS]:
        raise InputError(f"there is no key {unknown[0]!r}. {suggestion(unknown[0], _KEYS)}")
    # How much a result shows, and whether errors are raised, is not the file's to say.
    ignored = ("batch_id", "result_format", "catch_exceptions")
    kwargs = {key: _filled(value, parameters) for key, value in entry["kwargs"].items() if key not in ignored}
    severity = str(kwargs.pop("severity", None) or entry.get("severity") or CRITICAL).lower()
    if severity not in SEVERITIES:
        raise InputError(f"there is no severity {severity!r}. {suggestion(severity, SEVERITIES)}")
    found = Expectation(entry["type"], kwargs, severity, entry.get("description"))
    if not all(isinstance(kwargs.get(key) or [], list) for key in _LISTS):
        raise InputError(f"{next(k for k in _LISTS if not isinstance(kwargs.get(k) or [], list))} must be a list.")
    if not all(isinstance(pair, list) for pair in kwargs.get("value_pairs_set") or ()):
        raise InputError("value_pairs_set must be a list of pairs.")
    in_condition = (name for name, _ in _comparisons_in(kwargs.get("row_condition")))
    if not all(isinstance(name, str) and name for name in (*found.subjects, *in_condition)):
        raise InputError("its columns must be names in quotes.")
    if _NEEDS_SQL.search(found.type):
        raise InputError(f"{found.type} needs a SQL database, and a monitor validates its rows with pandas.")
    if (named := kwargs.get("type_") or kwargs.get("type_list")) and not found.kinds:
        raise InputError(f"a monitor's columns hold text, numbers, truth values or times, and {named} is none of them.")
    return found


def _filled(value: Any, parameters: dict[str, Any]) -> Any:
    if not (isinstance(value, dict) and "$PARAMETER" in value):
        return value
    if (name := str(value["$PARAMETER"])) not in parameters:
        raise InputError(f'the parameter {name!r} has no value under "suite_parameters".')
    return parameters[name]


def _comparisons_in(condition: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Of a row condition: an object, or text in the syntax of Great Expectations or of pandas."""
    if isinstance(condition, dict):
        value = condition.get("parameter")
        values = [] if "other_column" in condition else value if isinstance(value, list) else [value]
        for column in (condition.get("column"), condition.get("other_column")):
            if isinstance(column, dict):
                yield column.get("name"), values
        for inner in [*(condition.get("conditions") or ()), condition.get("pass_through_filter")]:
            yield from _comparisons_in(inner)
    elif isinstance(condition, str) and condition:
        quoted = r"""`(.+?)`|\bcol\(["'](.+?)["']\)"""
        names = {f"column_at_{it.start()}": it[1] or it[2] for it in re.finditer(quoted, condition)}
        try:
            tree = ast.parse(re.sub(quoted, lambda it: f"column_at_{it.start()}", condition).strip(), mode="eval")
        except SyntaxError:
            raise InputError(f"the row condition {condition!r} cannot be read.") from None
        yield from ((names.get(name, name), values) for name, values in _comparisons_under(tree, []))


def _comparisons_under(node: ast.AST, values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    """Each name, with the constants of the nearest comparison or method around it."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Name):
        yield node.id, values
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        children.remove(node.func)
    elif isinstance(node, ast.Attribute) and re.fullmatch("str|(is|not)(null|na)", node.attr, re.IGNORECASE):
        values = ["" if node.attr == "str" else None]
    elif isinstance(node, ast.Compare | ast.Call):
        sides = (each for side in children for each in getattr(side, "elts", [side]))
        values = [side.value for side in sides if isinstance(side, ast.Constant)]
    for child in children:
        yield from _comparisons_under(child, values)
