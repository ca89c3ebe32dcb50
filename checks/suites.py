"""Suites and checkpoints that cannot pass by leaving expectations out."""

import json
from collections.abc import Mapping
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.checkpoint import CheckpointResult
from great_expectations.data_context import AbstractDataContext
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from fairmon.checks.expectations import expectation_for
from fairmon.config.options import AuditSpec
from fairmon.errors import OperationalError
from fairmon.monitor.suite.context import own_context
from fairmon.monitor.suite.validation import error_in

_MOST_GROUPS = 100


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
            if message := error_in(result.exception_info):
                raise IncompleteSuiteError(
                    f"An expectation in suite {validation.suite_name!r} could not be evaluated: {message}"
                )
    return outcome


def check_stored_verdicts(name: str, spec: AuditSpec, verdicts: pd.DataFrame) -> list[dict[str, Any]]:
    """Run a monitor's suite on rows of `check_results`. The result is rows of `suite_results`, with `n_changed`.

    That counts the stored statuses which do not follow from their own intervals.
    """
    # The reserve check is not among the spec's, and has verdicts only in the windows that needed it.
    tolerances = {check: spec.tolerances.get(check) for check in (*spec.tolerances, *verdicts["check_name"].unique())}
    expectations = [
        expectation_for(check, tolerance="auto" if limit is None else limit, stored=True, strict=spec.strict)
        for check, limit in tolerances.items()
    ]
    with own_context() as context:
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
            "failing_groups": [each["group"] for each in result.result["details"]["failing_groups"][:_MOST_GROUPS]],
            "kwargs": json.dumps(_arguments(result.expectation_config)),
            "n_changed": result.result["details"]["n_changed"],
        }
        for result in validation.results
        if result.expectation_config
    ]


def _arguments(configuration: ExpectationConfiguration) -> dict[str, Any]:
    """Those that make the same expectation again."""
    kwargs = {key: value for key, value in configuration.kwargs.items() if key != "batch_id"}
    return kwargs | {"description": configuration.description}
