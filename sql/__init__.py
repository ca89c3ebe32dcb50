"""The package's SQL files, and safe ways to put names and values into them."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

_FOLDER = Path(__file__).parent


@cache
def _text(name: str) -> str:
    return (_FOLDER / f"{name}.sql").read_text(encoding="utf-8")


def query(name: str, /, **fragments: object) -> str:
    """The file `name`.sql, with each {fragment} filled in. Fragments are SQL: quote users' text first."""
    return _text(name).format(**fragments)


def names_in(folder: str) -> list[str]:
    return sorted(f"{folder}/{path.stem}" for path in (_FOLDER / folder).glob("*.sql"))


def migrations() -> dict[int, str]:
    """Each script, under the schema version that it leads to."""
    return {int(Path(name).name.partition("_")[0]): _text(name) for name in names_in("migrations")}


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    """Quoted text. Binding a parameter makes DuckDB import pandas, which would double a small audit's time."""
    return "'" + str(text).replace("'", "''") + "'"


def literals(texts: Iterable[object]) -> str:
    return "[" + ", ".join(map(literal, texts)) + "]"
