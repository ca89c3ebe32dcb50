"""Optional dependencies."""

from importlib.util import find_spec

from fairmon.errors import InputError

_MODULES = {"torch": "torch", "spark": "pyspark", "mlflow": "mlflow", "delta": "deltalake", "iceberg": "pyiceberg"}


def require(extra: str, needed_for: str) -> None:
    if find_spec(_MODULES[extra]) is None:
        raise InputError(
            f"{needed_for} needs the {extra} extra. In your fairmon checkout, run: pip install '.[{extra}]'"
        )
