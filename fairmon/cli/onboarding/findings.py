"""What `fairmon check` reports."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from fairmon.errors import FairmonError


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "note", "fault"]
    text: str
    exit_status: int = 0


class Findings(list[Finding]):
    def ok(self, text: str) -> None:
        self.append(Finding("ok", text))

    def note(self, text: str) -> None:
        self.append(Finding("note", text))

    def fault(self, error: FairmonError, prefix: str = "") -> None:
        self.append(Finding("fault", f"{prefix}{error}", error.exit_status))

    @contextmanager
    def trying(self, prefix: str = "") -> Iterator[None]:
        """One fault does not hide the next."""
        try:
            yield
        except FairmonError as error:
            self.fault(error, prefix)

    @property
    def exit_status(self) -> int:
        return max((finding.exit_status for finding in self), default=0)
