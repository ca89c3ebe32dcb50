"""Suites and checkpoints that cannot pass by leaving expectations out."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.checkpoint import CheckpointResult
from great_expectations.data_context import AbstractDataContext, EphemeralDataContext
from great_expectations.data_context.data_context.context_factory import project_manager
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.exceptions import DataContextRequiredError

from fairmon.checks.expectations import expectation_for
from fairmon.config.options import AuditSpec
from fairmon.errors import OperationalError


class IncompleteSuiteError(OperationalError):
    """A suite was empty, lost expectations when it was loaded, or could not evaluate one."""


def run_checkpoint(context: AbstractDataContext, name: str, batch_parameters: Mapping[str, Any]) -> CheckpointResult:
    """Run a saved checkpoint, and raise unless every saved expectation gave a result.

    Great Expectations drops the expectations that it cannot load, and passes what is left, even if that is nothing.
    """
    checkpoint = context.checkpoints.get(name)
    saved = {}
    for definition in checkpoint.validation_definitions:
        suite, store = definition.suite, context.expectations_store
        saved[suite.name] = len(store.get(store.get_key(name=suite.name, id=suite.id))["expectations"])
        if not saved[suite.name]:
            raise IncompleteSuiteError(f"Suite {suite.name!r} is empty, so it checks nothing.")
    outcome: CheckpointResult = checkpoint.run(batch_parameters=dict(batch_parameters))
    for validation in outcome.run_results.values():
        if len(validation.results) != saved[validation.suite_name]:
            raise IncompleteSuiteError(
                f"Suite {validation.suite_name!r} has {saved[validation.suite_name]} expectations, but only "
                f"{len(validation.results)} ran. Import the modules that define the others first."
            )
        for result in validation.results:
            # One entry, or one for each metric that failed.
            info = result.exception_info or {}
            for entry in [info] if "raised_exception" in info else info.values():
                if entry["raised_exception"]:
                    raise IncompleteSuiteError(
                        f"An expectation in suite {validation.suite_name!r} could not be evaluated: "
                        f"{entry['exception_message']}"
                    )
    return outcome


def check_stored_verdicts(name: str, spec: AuditSpec, verdicts: pd.DataFrame) -> list[dict[str, Any]]:
    """Run a monitor's suite on rows of `check_results`. The result is rows of `suite_results`."""
    # The reserve check is not among the spec's, and has verdicts only in the windows that needed it.
    tolerances = {check: spec.tolerances.get(check) for check in (*spec.tolerances, *verdicts["check_name"].unique())}
    expectations = [
        expectation_for(check, tolerance="auto" if limit is None else limit, stored=True, strict=spec.strict)
        for check, limit in tolerances.items()
    ]
    with _own_context() as context:
        suite = context.suites.add(gx.ExpectationSuite(name=name, expectations=expectations))
        asset = context.data_sources.add_pandas("fairmon").add_dataframe_asset("check_results")
        batch = asset.add_batch_definition_whole_dataframe("computed")
        definition = context.validation_definitions.add(gx.ValidationDefinition(name=name, data=batch, suite=suite))
        context.checkpoints.add(gx.Checkpoint(name=name, validation_definitions=[definition]))
        (validation,) = run_checkpoint(context, name, {"dataframe": verdicts}).run_results.values()
    check_of = {expectation.description: expectation.check for expectation in expectations}
    return [
        {
            "expectation": result.expectation_config.type,
            "check_name": check_of[result.expectation_config.description],
            "success": result.success,
            **{f"n_{status}": count for status, count in result.result["observed_value"].items()},
        }
        for result in validation.results
        if result.expectation_config
    ]


@contextmanager
def _own_context() -> Iterator[AbstractDataContext]:
    """A context that reads no project on disk and never turns to GX Cloud. The caller's own is put back."""
    try:
        previous = project_manager.get_current_project()
    except DataContextRequiredError:
        previous = None
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
    )
    context = EphemeralDataContext(config)
    project_manager.set_project(context)
    try:
        yield context
    finally:
        project_manager.set_project(previous)
