"""Where a monitor's predictions, labels, demographics and features come from."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

from fairmon.config.declaration import option
from fairmon.config.durations import DURATION, duration
from fairmon.config.read_spec import check_encoding
from fairmon.errors import InputError

Role = Literal["predictions", "labels", "demographics", "features"]
ROLES: tuple[Role, ...] = ("predictions", "labels", "demographics", "features")
LogFormat = Literal["sagemaker", "kserve", "databricks"]


@dataclass(frozen=True, kw_only=True)
class LogLayout:
    """How a source's lines become rows. With nothing set, each line is one."""

    format: str | None = None
    explode: tuple[str, ...] = ()
    position: str | None = None
    names: dict[str, str] = field(default_factory=dict)
    ids: tuple[str, ...] = ()  # columns that get the row's position added, if they name the whole request
    numbers_single_rows: bool = False  # even in a request of one row

    def __bool__(self) -> bool:
        return bool(self.is_batched or self.position or self.names)

    @property
    def is_batched(self) -> bool:
        return bool(self.format or self.explode)


@dataclass(frozen=True, kw_only=True)
class Feed:
    """A source that is written as a table."""

    path: tuple[str, ...] = option((), "Paths, globs, folders or URLs.")
    options: dict[str, Any] = option(
        {}, "Arguments for the fsspec store. Without them it finds its credentials as it usually does.", is_secret=True
    )
    url: str | None = option(None, "A database, as a SQLAlchemy URL.", is_secret=True)
    query: str | None = option(None, "The SELECT to run there.")
    cursor: str | None = option(
        None, "A column of times or numbers that rises when a row changes. Only rows from its last place on are read."
    )
    look_back: str | int | None = option(
        None,
        'How far before that place to start, since a transaction can commit late. The default is "1h", or 1000 for a '
        "sequence.",
        schema=DURATION,
    )
    id: str | None = option(None, "This source's name for the id that it is joined by.")
    person: str | None = option(None, "For demographics: their name for the person that they are joined by.")
    overwrite: Literal["auto", "replaces", "adds"] = option(
        "auto",
        'What a new version of a file does to rows that it lacks. They stay unless this is "replaces". With "adds", '
        "rows that have no id stay even when it covers their time.",
    )
    format: LogFormat | None = option(
        None, "The serving stack that wrote it. Its rows then have `instances` and `predictions`, or `label`."
    )
    explode: tuple[str, ...] = option((), "Where a line holds a batch: the lists that have one entry for each row.")
    position: str | None = option(
        None, "Where `id` names a request of several rows: the column that says which row is meant, from 0."
    )
    names: dict[str, str] = option({}, 'Names of your own for columns, as in { race = "instances[3]" }.')
    encoding: str | None = option(None, "This source's encoding, where it is not the monitor's.")
    timeout: str = option("10min", "How long the source may go without answering.", schema=DURATION)

    def check(self, role: Role) -> None:
        if bool(self.path) == bool(self.url or self.query) or bool(self.url) != bool(self.query):
            raise InputError(f"{role}: give a path, or a url and a query.")
        check_encoding(self.encoding)
        if self.cursor and not self.query:
            raise InputError(f"{role}: a cursor needs a url and a query.")
        if self.look_back is not None and not self.cursor:
            raise InputError(f"{role}: look_back needs a cursor, such as updated_at.")
        if isinstance(self.look_back, str):
            duration(self.look_back, f"{role}.look_back")
        if not duration(self.timeout, f"{role}.timeout"):
            raise InputError(f"{role}.timeout must be longer than 0.")
        if self.person and (self.id or role != "demographics"):
            raise InputError(f"{role}: only demographics can be joined by person, and then not by id too.")
        if self.format == "kserve" and self.query:
            raise InputError(f"{role}: KServe's log is read from files. In a query, join its records and use explode.")
        if self.position and (self.format or self.explode or self.person):
            raise InputError(f"{role}: position goes with an id, in a source that has one row on each line.")
        if self.id and role == "predictions":
            raise InputError("predictions: name their id with the monitor's own key, id.")

    @property
    def overlap(self) -> timedelta | int | None:
        return duration(self.look_back, "look_back") if isinstance(self.look_back, str) else self.look_back

    @property
    def timeout_seconds(self) -> float:
        return duration(self.timeout, "timeout").total_seconds()

    @property
    def templates(self) -> list[str]:
        """The settings that may hold ${VARIABLES}."""
        return [*self.path, self.url or "", *_texts(self.options)]


Source = str | tuple[str, ...] | Feed


def as_feed(source: Source) -> Feed:
    if isinstance(source, Feed):
        return source
    return Feed(path=(source,) if isinstance(source, str) else source)


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [text for inner in value.values() for text in _texts(inner)]
    return [value] if isinstance(value, str) else []
