"""Great Expectations has one current context for the whole process."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from great_expectations.data_context import AbstractDataContext, EphemeralDataContext, FileDataContext
from great_expectations.data_context.data_context.context_factory import project_manager
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.exceptions import DataContextRequiredError


@contextmanager
def own_context(folder: Path | None = None) -> Iterator[AbstractDataContext]:
    """The one in `folder`, or one in memory. It never turns to GX Cloud, and the caller's own is put back."""
    try:
        previous = project_manager.get_current_project()
    except DataContextRequiredError:
        previous = None
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
    )
    try:
        context = FileDataContext(context_root_dir=folder) if folder else EphemeralDataContext(config)
        project_manager.set_project(context)
        yield context
    finally:
        project_manager.set_project(previous)
