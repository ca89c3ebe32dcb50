"""What `fairmon check` reports."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from fairmon.errors import FairmonError


@dataclass(frozen=True)
class Diagnostic:
    status: Literal["ok", "note", "fault"]
    text: str
    exit_status: int = 0


class Diagnostics(list[Diagnostic]):
    def ok(self, text: str) -> None:
        self.append(Diagnostic("ok", text))

    def note(self, text: str) -> None:
        self.append(Diagnostic("note", text))

    def fault(self, error: FairmonError, prefix: str = "") -> None:
        self.append(Diagnostic("fault", f"{prefix}{error}", error.exit_status))

    @contextmanager
    def trying(self, prefix: str = "") -> Iterator[None]:
        """One fault does not hide the next."""
        try:
            yield
        except FairmonError as error:
            self.fault(error, prefix)

    def texts(self, status: str) -> list[str]:
        return [diagnostic.text for diagnostic in self if diagnostic.status == status]

    @property
    def exit_status(self) -> int:
        return max((diagnostic.exit_status for diagnostic in self), default=0)
