"""The sections with charts of a model's output, whichever kind that is."""

from collections.abc import Sequence

from fairmon.report.page import Section
from fairmon.report.sections.amounts import amount_sections
from fairmon.report.sections.scores import scores_section
from fairmon.report.sections.view import View


def chart_sections(view: View, leading: Sequence[int] = ()) -> list[Section]:
    """`leading` groups come first in the menus."""
    return amount_sections(view, leading) if view.spec.is_regression else [scores_section(view, leading)]
