"""The flows as `fairmon serve` deploys them: they print what they did."""

import sys
from typing import Any

from prefect import Flow
from prefect.client.schemas import FlowRun, State

from fairmon.errors import FairmonError
from fairmon.flows.audit import audit_flow, retraining_flow
from fairmon.flows.redaction import unredacted
from fairmon.report.model_summary import describe_model
from fairmon.report.page import Items, Page
from fairmon.report.run_summary import RunSummary, describe_run
from fairmon.text import printable


def _print_outcome(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    name, outcome = flow_run.parameters["monitor"], state.result(raise_on_failure=False)
    faults = [unredacted(outcome)] if isinstance(outcome, Exception) else []
    if isinstance(outcome, RunSummary):
        print(describe_run(outcome), flush=True)
        faults = [*outcome.faults]
    elif isinstance(outcome, list) and outcome:
        lines = [line for model in outcome for line in describe_model(model)]
        print(Page.of(Items(lines, f"{name}: retraining.")).text(), flush=True)
    for fault in faults:
        text = str(fault) if isinstance(fault, FairmonError) else repr(fault)
        print(f"fairmon: {name}: {printable(text)}", file=sys.stderr, flush=True)


def _served(flow: Flow[..., Any]) -> Flow[..., Any]:
    return flow.with_options(on_completion=[_print_outcome], on_failure=[_print_outcome])


served_audit, served_retraining = _served(audit_flow), _served(retraining_flow)
