"""What a report tells of a binary monitor's period, or of one class's."""

from collections.abc import Sequence

from fairmon.incidents.alerts.actions import Standing
from fairmon.monitor.health import Health
from fairmon.report.monitor.incidents import ReportedIncidents
from fairmon.report.monitor.latest import LatestVerdicts
from fairmon.report.monitor.models import ReportedModels
from fairmon.report.monitor.over_time import OverTime
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.monitor.story import WHOLE_PERIOD, Story
from fairmon.report.page import Block, Section
from fairmon.report.sections.charts import chart_sections
from fairmon.report.sections.controls import CONTROLS_TITLE, control_blocks
from fairmon.report.sections.estimated_groups import estimated_section
from fairmon.report.sections.findings import FirstScreen
from fairmon.report.sections.verdicts import rates_section, verdicts_section


class Results:
    def __init__(self, reported: ReportedPeriod, health: Health, faults: Sequence[Standing]) -> None:
        """`faults` are the incidents of all classes, each with its parts, so that each is told once."""
        self._reported, self.models = reported, ReportedModels(reported)
        self.incidents = ReportedIncidents(reported, by_part=True)
        self.over_time = OverTime(reported, self.incidents.all, self.models.changes())
        verdicts = [each for each in health.assessment.verdicts if each.class_name == reported.monitor.class_name]
        self._latest = LatestVerdicts(reported, verdicts)
        story = Story(reported, self.incidents, self.over_time, self._latest)
        told = [incident.group for incident in self.incidents.all if not incident.resolved_window]
        self.screen = FirstScreen(reported.view, story.callouts(faults), WHOLE_PERIOD, told)

    def on_checks(self, blind_spots: Sequence[Block]) -> list[Section]:
        view = self._reported.view
        return [
            self._latest.section(blind_spots),
            *self.over_time.sections(),
            self.incidents.section(),
            Section(CONTROLS_TITLE, control_blocks(view.judgement, view.listed(view.detailed[0])[0])),
            estimated_section(view.judgement, view.shown, view.detailed[0], view.under_model(view.detailed[0])),
            verdicts_section(view),
        ]

    def on_figures(self) -> list[Section]:
        reported = self._reported
        leading = [reported.find(i.group, i.model_version) for i in self.incidents.all if i.kind == "scores"]
        return [rates_section(reported.view), *chart_sections(reported.view, [g for g in leading if g is not None])]
