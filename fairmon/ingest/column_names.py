"""The words in a column's name."""

import re

from fairmon.config.spelling import fold


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


ID = word_set("id uuid guid key ref reference number no nr num identifier")
TIME = word_set("ts time timestamp datetime date dt at on epoch period year quarter month week day when")
VERSION = word_set("version ver release")
AGE = word_set("age agep")
MORE_IS_BETTER = word_set("limit wage wages salary pay income earnings bonus discount payout raise refund benefit")
LESS_IS_BETTER = word_set("price premium fee fare apr interest rent deposit bail fine penalty wait waiting")
AMOUNT = MORE_IS_BETTER | LESS_IS_BETTER | word_set("amount value cost costs charges spend revenue sales ltv loss")
AMOUNT |= word_set("usd eur gbp dollars days hours minutes duration stay los eta claims visits")
_OF_THE_EXPORT = word_set("export exported extract extracted load loaded download downloaded updated modified")
DELIVERY = TIME | _OF_THE_EXPORT | word_set("ds hour snapshot batch run")


def words(text: object) -> frozenset[str]:
    """`riskScore`, `risk_score2` and `model.risk-score` all hold "risk" and "score"."""
    spaced = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(text)))
    return frozenset([*re.findall(r"[^\W_]+", spaced), *re.findall(r"[^\W\d_]+", spaced)])


def tells_rows_apart(name: str) -> bool:
    """Whether it is named like an id or a time, and not like one that each export writes anew."""
    return bool(words(name) & (ID | TIME | {"name", "email"})) and not is_of_the_export(name)


def is_of_the_export(name: str) -> bool:
    return bool(words(name) & _OF_THE_EXPORT)
