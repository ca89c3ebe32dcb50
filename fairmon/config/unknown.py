"""Which group values say that a person's group is not known. Such a group is shown, but is never a reference."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from fairmon.config.spelling import value_key
from fairmon.text import listing

_PLACEHOLDERS = {"", "n/a", "#n/a", "n.a", "<na>", "null", "\\n", "?", "??", "-", "--", ".", "unk"}
_PLACEHOLDERS |= {"(null)", "undefined", "#null!", "#ref!", "#value!", "k.a", "ns/nc", "不明", "未知"}
# These usually stand for nothing, yet NA is also North America and Namibia, and Nan is a province.
_DOUBTFUL_CODES = {"na", "nan", "-9", "-99", "-999", "-9999"}
# A survey may write an answer's code before its words, as in "99 - Unknown" or ".n: No answer". Stata's .a has none.
_ANSWER_CODE = re.compile(r"^([-(]?\d+ ?[-.):=] ?(?=[^\W\d])|\.[a-z](:|$))")
_TELL = (
    "say|answer|respond|reply|disclose|state|specify|provide|report|share|give|reveal|tell|indicate|declare|identify"
)
# Whatever else a value says, this wording makes it a refusal to answer.
_REFUSAL = re.compile(
    r"\b(declin(e|es|ed|ing)|refus(e|es|ed|al)|withh[eo]ld|opt(ed|s)? out)\b"
    r"|\b(prefers?|preferred|rather|choose|chooses|chose|elects?|elected|wish(es)?) not\b"
    rf"|\b(not|dont|doesnt|didnt) (wish|want|care|like|choose|willing) to (self ?)?({_TELL})"
    r"|\bunwilling\b|\b(prefiero|prefiere|prefiro) (no|nao|não)\b"
    r"|\bne (souhaite|veut|veux|désire) pas\b|\bkeine angaben?\b"
)
# This wording counts only when no group's name comes first: "Asian, not specified" is a group.
_SUBJECT = (
    "i|was|is|has|do|did|does|the|or|and|other|value|data|information|info|answer|response|status|group|origin"
    "|race|racial|ethnicity|ethnic|sex|gender|age|religion|disability|patient|applicant|client|customer|member"
)
_TOLD = (
    "said|answered|responded|disclosed|stated|specified|provided|reported|shared|given|indicated|declared|identified"
    "|known|recorded|collected|captured|obtained|entered|selected|asked|supplied|determined|ascertained|documented"
    "|available|applicable|set|sure"
)
_NO_ANSWER = re.compile(
    rf"(({_SUBJECT}) )*("
    rf"(not|non|never) (yet |been |self )*({_TOLD}|disclosure|response)|un(?!documented)({_TOLD})"
    r"|(system )?missing|blanks?|empty|skipped|redacted|inapplicable|asked but unknown|please (select|choose)"
    rf"|(not|dont|doesnt|didnt) (know|(self ?)?({_TELL})$)|(unable|failed) to (obtain|determine|collect|{_TELL})"
    r"|no (answer|response|reply|data|information|record|selection)|free form text only"
    r"|unbekannt|inconnue?|non (renseigné|précisé|specificato)e?|desconocid[oa]|sin (especificar|datos)"
    r"|sin información|ne sait pas|sem (declaração|informação)|ignorad[oa]"
    r"|no (contesta|responde|sabe)|n[aã]o (informad|declarad)[oa]|onbekend"
    r")\b"
)


@dataclass(frozen=True)
class UnknownValues:
    """The values that are unknown by their wording, with those that the user adds to them and takes from them."""

    added: tuple[str, ...] = ()
    known: tuple[str, ...] = ()

    def __contains__(self, value: object) -> bool:
        key = value_key(value)
        if key in map(value_key, self.known):
            return False
        if key in _PLACEHOLDERS or key in map(value_key, self.added) or self.is_doubtful(value):
            return True
        answer = _ANSWER_CODE.sub("", key)
        words = " ".join(re.findall(r"\w+", re.sub("['\u2019]", "", answer).replace("_", " ")))
        return not answer or bool(_REFUSAL.search(words) or _NO_ANSWER.match(words))

    def is_doubtful(self, value: object) -> bool:
        """Whether it is taken as unknown, yet may be a real group. A list of `unknown` values settles that."""
        key = value_key(value)
        return key in _DOUBTFUL_CODES and not self.added and key not in map(value_key, self.known)

    def describe(self, attributes: Iterable[str], values: Iterable[Iterable[str | None]]) -> list[str]:
        """A sentence that names those of each attribute's `values` that are taken as unknown, if any are."""
        found = {
            attribute: sorted({value for value in its_values if value is not None and value in self})
            for attribute, its_values in zip(attributes, values, strict=True)
        }
        named = [f"{listing(unknown)} in {attribute}" for attribute, unknown in found.items() if unknown]
        if not named:
            return []
        return [
            f"Taken as unknown, and so never a reference: {'; '.join(named)}. "
            "If one is a real group, say so with --known (known = [...])."
        ]
