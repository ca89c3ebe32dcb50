"""What `run_study` returns."""

from pathlib import Path

from fairmon.report.page import Page
from fairmon.study.comparison import MethodComparison
from fairmon.study.display import study_page


class StudyResult(MethodComparison):
    """A comparison that can show itself."""

    def page(self) -> Page:
        return study_page(self)

    def report(self, path: str | Path) -> None:
        """Write one offline HTML file."""
        self.page().write(path)

    def __str__(self) -> str:
        return self.page().text()
