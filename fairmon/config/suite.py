"""The file of a user's own Great Expectations suite. Reading it does not load Great Expectations."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairmon.errors import InputError, suggestion
from fairmon.text import fingerprint

CRITICAL, WARNING, INFO = SEVERITIES = ("critical", "warning", "info")
MOST_EXPECTATIONS = 500
_KEYS = ("type", "kwargs", "meta", "id", "notes", "description", "severity", "rendered_content", "success_on_last_run")
_ABOUT_TEXT = re.compile(r"regex|lengths|strftime|parseable|json_schema")
_ABOUT_NUMBERS = re.compile(r"(values|max|min|mean|median|stdev|sum)_to_be_between|z_scores|outliers|sum_to|greater")
_NEEDS_SQL = re.compile(r"like_pattern|query|unexpected_rows|other_table")
_NEEDS_EVERY_COLUMN = re.compile(r"table_column_count|ordered_list")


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

    @property
    def columns(self) -> list[str]:
        """With those of its row condition."""
        return list(dict.fromkeys([*self.subjects, *_columns_in(self.kwargs.get("row_condition"))]))

    @property
    def column_name(self) -> str | None:
        """That of its incidents. An expectation on the table as a whole has none."""
        return None if "_table_" in self.type else " and ".join(self.subjects) or None

    @property
    def reads_text(self) -> bool:
        """Whether it is about a column's cells as they were written, even if they look like numbers."""
        values = self.kwargs.get("value_set")
        is_of_words = isinstance(values, list) and any(isinstance(value, str) for value in values)
        return "column" in self.kwargs and (is_of_words or bool(_ABOUT_TEXT.search(self.type)))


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
        suite.digest = fingerprint(json.dumps([vars(each) for each in suite.expectations], sort_keys=True))
        return suite

    def __repr__(self) -> str:
        """It changes with the file, so that an edit is news to an idle monitor."""
        return f"{super().__repr__()} ({self.digest})"

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(sorted({name for each in self.expectations for name in each.columns}))

    @property
    def text_columns(self) -> set[str]:
        return {each.kwargs["column"] for each in self.expectations if each.reads_text}

    @property
    def number_columns(self) -> list[str]:
        """Those that it takes for numbers, and never for text."""
        named = {name for each in self.expectations if _ABOUT_NUMBERS.search(each.type) for name in each.subjects}
        return sorted(named - self.text_columns)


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
    are_lists = all(isinstance(kwargs.get(key) or [], list) for key in ("column_list", "column_set"))
    if not (are_lists and all(isinstance(name, str) and name for name in found.columns)):
        raise InputError("its columns must be names in quotes.")
    if _NEEDS_SQL.search(found.type):
        raise InputError(f"{found.type} needs a SQL database, and a monitor validates its rows with pandas.")
    is_exact = "column_set" in kwargs and kwargs.get("exact_match") is not False
    if _NEEDS_EVERY_COLUMN.search(found.type) or is_exact or kwargs.get("column_index") is not None:
        raise InputError(
            f"{found.type} needs all the log's columns in their order, and a monitor reads only those that are named. "
            "Use expect_column_to_exist, or expect_table_columns_to_match_set with exact_match set to false."
        )
    return found


def _filled(value: Any, parameters: dict[str, Any]) -> Any:
    if not (isinstance(value, dict) and "$PARAMETER" in value):
        return value
    if (name := str(value["$PARAMETER"])) not in parameters:
        raise InputError(f'the parameter {name!r} has no value under "suite_parameters".')
    return parameters[name]


def _columns_in(condition: Any) -> Iterator[Any]:
    """Of a row condition: an object, or text in the syntax of Great Expectations or of pandas."""
    if isinstance(condition, dict):
        if isinstance(column := condition.get("column"), dict):
            yield column.get("name")
        for inner in [*(condition.get("conditions") or ()), condition.get("pass_through_filter")]:
            yield from _columns_in(inner)
    elif isinstance(condition, str) and (named := re.findall(r"""\bcol\(["'](.+?)["']\)""", condition)):
        yield from named
    elif isinstance(condition, str) and condition:
        yield from re.findall(r"`(.+?)`", condition)
        try:
            tree = ast.parse(re.sub(r"`.+?`", "None", condition).strip(), mode="eval")
        except SyntaxError:
            raise InputError(f"the row condition {condition!r} cannot be read.") from None
        yield from (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
