"""`fairmon demo`: write simulated logs week by week, and run the real flow on them."""

import shlex
from pathlib import Path

import click

from fairmon.cli.demo.lending import HEALTHY_WEEKS, LOAN_DAYS, RECOVERED_WEEKS, WEEKLY_ROWS, WEEKS_TO_CONFIRM, Lender
from fairmon.cli.formats import query_table, say
from fairmon.cli.grammar import command
from fairmon.cli.main import dispatch
from fairmon.cli.output import show_progress
from fairmon.errors import OperationalError
from fairmon.report.page import Items
from fairmon.report.run_summary import RunSummary, describe_run
from fairmon.store.published import ask

_HISTORY = (
    "SELECT window_start::DATE AS week, model_version AS model, round(observed, 3) AS ecce, status "
    "FROM check_results WHERE check_name = 'calibration' AND group_values = ['18-29'] "
    "AND observed NOTNULL ORDER BY week"
)


@command
@click.argument("directory", metavar="[DIR]", type=Path, default="fairmon-demo")
def demo(directory: Path) -> int:
    lender = Lender(directory)
    show_progress()
    _tell(
        f"1. A simulated lender scores {WEEKLY_ROWS:,} short loans a week for the chance of repayment. A default can "
        f"take {LOAN_DAYS} days to show. fairmon reads {HEALTHY_WEEKS} healthy weeks of its log, by age and sex."
    )
    from fairmon.flows import audit_flow, prefect_server

    def run() -> RunSummary:
        summary = audit_flow(lender.config, "loans")
        print(describe_run(summary), end="\n\n", flush=True)
        return summary

    with prefect_server():
        lender.log_weeks(HEALTHY_WEEKS)
        _expect(not run().incidents.current, "the healthy weeks opened an incident")

        _tell(
            "2. Gig work dries up, and gig workers, most of them under 30, repay less often than their scores say. "
            "A week later, none of these loans is due yet, but the first defaults are in."
        )
        lender.gig_work_has_dried_up = True
        lender.log_weeks(1)
        _expect([incident.kind for incident in run().incidents.open] == ["early"], "no early warning came")

        _tell(f"3. After {WEEKS_TO_CONFIRM} more weeks, complete labels confirm the warning, and retraining starts.")
        lender.log_weeks(WEEKS_TO_CONFIRM)
        drifted = run()
        _expect([incident.kind for incident in drifted.incidents.open] == ["scores"], "the drift was not confirmed")
        _expect([model["gate"] for model in drifted.models] == ["passed"], "no retrained model passed the gate")

        _tell("4. The lender promotes the retrained model. It sees employment and income, but never age or sex.")
        promotion = ["promote", str(drifted.models[0]["version"]), "--by", "demo", "--reason", "It passed the gate."]
        _expect(dispatch(["models", *promotion, "-c", str(lender.config)]) == 0, "the model was not promoted")
        lender.serve_promoted_model()
        lender.log_weeks(RECOVERED_WEEKS)
        _expect(not run().incidents.open, "the incident did not resolve")

    _tell("5. It is all on record. Calibration error for ages 18-29, week by week, at a tolerance of 0.02:")
    say(query_table(*ask(lender.config.parent / "store", _HISTORY)))
    config = shlex.quote(str(Path(directory, lender.config.name)))
    commands = ("status", "incidents --all", "alerts", "models show", "report", 'sql "FROM incidents"', "run")
    print("\nExplore the project:", *(f"  fairmon {command} -c {config}" for command in commands), sep="\n")
    return 0


def _tell(text: str) -> None:
    say(Items([text]))


def _expect(happened: bool, otherwise: str) -> None:
    if not happened:
        raise OperationalError(f"The demo's story did not complete: {otherwise}.")
