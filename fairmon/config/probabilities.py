"""An attribute that is known only as probabilities, such as race from surnames and addresses."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from fairmon.config import flag_values
from fairmon.config.spelling import fold, loose, value_key
from fairmon.errors import InputError, suggestion
from fairmon.text import listing

# The group of those whom the named probabilities leave over.
OTHERS = "(others)"
MOST_GROUPS = 30
_EXAMPLE = "race White=p_white Black=p_black"


@dataclass(frozen=True)
class EstimatedAttribute:
    name: str
    columns: dict[str, str]  # for each of its groups, the column of the probability
    is_recorded: bool  # a column of this name holds some people's true group: the known sample

    @classmethod
    def of(cls, probabilities: Mapping[str, Mapping[str, str]], groups: Sequence[str]) -> "EstimatedAttribute | None":
        for name, columns in probabilities.items():
            recorded = next((group for group in groups if loose(group) == loose(name)), None)
            return cls(recorded or name, dict(columns), recorded is not None)
        return None

    @property
    def categories(self) -> list[str | None]:
        """Its groups: the named ones, those whom they leave over, and rows with no probabilities."""
        return [*self.columns, OTHERS, None]

    def check_reference(self, value: object) -> None:
        if value_key(value) not in map(value_key, (*self.columns, OTHERS)):
            advice = suggestion(str(value), self.columns)
            raise InputError(f"reference: group_probabilities has no {self.name}={value}. {advice}")


def check_probabilities(probabilities: Mapping[str, Mapping[str, str]], place: str | None) -> None:
    if place is not None and not probabilities:
        raise InputError("place is the geography behind group_probabilities, so it needs those too.")
    if len(probabilities) > 1:
        raise InputError(
            f"group_probabilities: only one attribute of an audit can be estimated, not {listing(probabilities)}. "
            "Audit each apart."
        )
    for name, columns in probabilities.items():
        if not (columns and all(map(fold, (name, *columns, *columns.values())))):
            raise InputError(f"group_probabilities: name the attribute, then each group's column, as in {_EXAMPLE}.")
        if len(columns) > MOST_GROUPS:
            raise InputError(f"group_probabilities: {name} has {len(columns)} groups, and the limit is {MOST_GROUPS}.")
        _refuse_repeats("group", [OTHERS, *columns], [OTHERS, *map(value_key, columns)])
        named = [*columns.values(), *filter(None, [place])]
        _refuse_repeats("column", named, list(map(loose, named)))


def check_fair_sample(attribute: EstimatedAttribute | None, *, is_fair: bool) -> None:
    if is_fair and not (attribute and attribute.is_recorded):
        raise InputError("fair_sample needs a known sample: an attribute in both group_probabilities and groups.")


def is_among(attribute: EstimatedAttribute | None, attributes: Sequence[str]) -> bool:
    """Whether a group of these attributes is estimated."""
    return attribute is not None and attribute.name in attributes


def check_monitored(attribute: EstimatedAttribute | None, checks: Collection[str], *, retrains: bool) -> None:
    """Refuse what a monitor cannot do with estimated groups."""
    if attribute is None:
        return
    if retrains:
        refuse_probabilities(attribute.columns, "retrain")
    if "predictive_parity" in checks:
        raise InputError(
            "group_probabilities cannot go with the check predictive_parity in a monitor. List the other checks under "
            "`checks`."
        )


def _refuse_repeats(kind: str, names: Sequence[str], keys: Sequence[str]) -> None:
    for k, key in enumerate(keys):
        if key in keys[:k]:
            raise InputError(f"group_probabilities: the {kind} {names[k]!r} is named twice.")


def parse_flag(given: Sequence[str]) -> dict[str, dict[str, str]]:
    """From the words after each `--group-probability`."""
    found: dict[str, dict[str, str]] = {}
    for name, *pairs in flag_values.word_lists(given):
        if "=" in name or not pairs or not all("=" in pair for pair in pairs):
            raise InputError(f"takes the attribute, and then each group with its column, as in {_EXAMPLE}.")
        columns = found.setdefault(name, {})
        for group, _, column in (pair.rpartition("=") for pair in pairs):
            if group.strip() in columns:
                raise InputError(f"names the group {group!r} twice.")
            columns[group.strip()] = column.strip()
    return found


def refuse_probabilities(probabilities: Mapping[str, object], what: str) -> None:
    """For a part of fairmon that needs each row's own group."""
    if probabilities:
        raise InputError(f"group_probabilities cannot go with {what}, where each row's own group is needed.")
