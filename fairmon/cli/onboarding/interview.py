"""Settle each key: from an option, by asking on a terminal, or as a guess that is said aloud."""

import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from fairmon.cli.formats import say_aside
from fairmon.config.options import AUDIT_OPTIONS
from fairmon.config.spelling import loose
from fairmon.errors import InputError, suggestion
from fairmon.report.page import Items
from fairmon.text import listing, printable

NONE = "none"
_MOST_SHOWN = 12


@dataclass(frozen=True)
class Setting:
    value: Any
    why: str = ""


@dataclass(frozen=True)
class Question:
    """One `likely` answer is a guess, and several are a tie. `others` are worth a mention, and `allowed` are not."""

    key: str
    text: str
    likely: Sequence[str]
    others: Sequence[str] = ()
    allowed: Sequence[str] = ()
    is_optional: bool = False
    why: str = ""

    @property
    def choices(self) -> list[str]:
        return list(dict.fromkeys([*self.likely, *self.others, *self.allowed]))

    def match(self, answer: str) -> str | None:
        if answer in self.choices:
            return answer
        if found := [choice for choice in self.choices if loose(choice) == loose(answer)]:
            return found[0]
        if self.is_optional and loose(answer) in (NONE, ""):
            return None
        raise InputError(f"{option(self.key)}: there is no {answer!r}. {suggestion(answer, self.choices)}")


def option(key: str) -> str:
    return AUDIT_OPTIONS[key].flag if key in AUDIT_OPTIONS else f"--{key.replace('_', '-')}"


@dataclass
class Interview:
    given: dict[str, Any]
    is_terminal: bool
    settings: dict[str, Setting] = field(default_factory=dict)
    unsettled: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.settings = {key: Setting(value) for key, value in self.given.items()}

    def __getitem__(self, key: str) -> Any:
        return self.settings[key].value if key in self.settings else None

    def guess(self, key: str, value: Any, why: str) -> None:
        """An option that was given stands."""
        self.settings.setdefault(key, Setting(value, why))

    def choose(self, question: Question) -> str | None:
        """With nobody to ask, a tie is noted and its first answer taken, so that one attempt finds every tie."""
        key, likely, why = question.key, question.likely, ""
        if key in self.given:
            answer = question.match(str(self.given[key]))
        elif self.is_terminal and (likely or question.others):
            answer = _pick(question)
        else:
            answer = next(iter(likely), None)
            rivals = listing(question.others, most=4)
            why = "; ".join(filter(None, [question.why, rivals and f"it could also be {rivals}"]))
            if len(likely) > 1:
                answers = [*likely[:_MOST_SHOWN], *([NONE] if question.is_optional else [])]
                self.leave_open(question.text, " or ".join(f"{option(key)} {shlex.quote(text)}" for text in answers))
            elif answer is None and rivals:
                self.notes.append(f"No {key.replace('_', ' ')} is set. If it is {rivals}, name it with {option(key)}.")
        self.settings.pop(key, None)
        if answer is not None:
            self.settings[key] = Setting(answer, why)
        return answer

    def choose_bit(self, question: Question) -> None:
        if (answer := self.choose(question)) is not None:
            self.settings[question.key] = Setting(int(answer), self.settings[question.key].why)

    def ask(self, text: str, default: str | None, parse: Callable[[str], Any]) -> Any:
        return _ask(text, [], default, parse)

    def enter(self, key: str, text: str, default: str, parse: Callable[[str], Any], why: str = "") -> None:
        """A value that is typed. An empty default leaves the key out."""
        if key in self.given:
            return
        value = self.ask(text, default or NONE, parse) if self.is_terminal else parse(default or NONE)
        if value is not None:
            self.settings[key] = Setting(value, "" if self.is_terminal else why)

    def leave_open(self, question: str, options: str) -> None:
        self.unsettled.append(f"{question} Add {options}.")


def _pick(question: Question) -> str | None:
    shown = list(dict.fromkeys([*question.likely, *question.others]))[:_MOST_SHOWN]
    is_numbered = len(shown) > 1 and not any(choice.isdigit() for choice in shown)
    lines = [f"{k}. {choice}" for k, choice in enumerate(shown, 1)] if is_numbered else []
    if len(shown) == 1 and not question.likely:
        lines = [f"It could be {shown[0]}."]
    default = None if len(question.likely) > 1 else next(iter(question.likely), NONE if question.is_optional else None)

    def parse(answer: str) -> str | None:
        is_number = is_numbered and answer.isdecimal() and 1 <= int(answer) <= len(shown)
        return question.match(shown[int(answer) - 1] if is_number else answer)

    text = question.text + (f" (Or type {NONE}.)" if question.is_optional and default != NONE else "")
    chosen: str | None = _ask(text, lines, default, parse)
    return chosen


def _ask(text: str, lines: list[str], default: str | None, parse: Callable[[str], Any]) -> Any:
    print(file=sys.stderr)
    say_aside(Items(lines, title=text))
    while True:
        print("> " if default is None else f"[{printable(default)}] > ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            print(file=sys.stderr)
            raise EOFError
        try:
            if answer := line.strip() or default:
                return parse(answer)
            print("Type one of these: there is no safe guess.", file=sys.stderr)
        except InputError as error:
            say_aside(str(error))
