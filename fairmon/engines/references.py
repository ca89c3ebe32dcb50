"""Which groups the options allow as a reference. Verdicts, and the comparisons that controls need, both ask here."""

from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np

from fairmon.config.read_spec import Value
from fairmon.config.spelling import value_key
from fairmon.metrics.arrays import Bools
from fairmon.metrics.groups import ANY, Groups


class References(NamedTuple):
    eligible: Bools  # a known value, and the named reference if there is one
    named: Bools  # the user named a reference for this group's peer set


def allowed_references(groups: Groups, reference: Mapping[str, Value], unknown: Container[str | None]) -> References:
    eligible, named = ~groups.is_whole, np.zeros(len(groups), bool)
    for k, attribute in enumerate(groups.attributes[: len(groups.attributes) - groups.n_segments]):
        is_fixed = groups.codes[:, k] != ANY
        if attribute in reference:
            may_be_reference = [value_key(value) == value_key(reference[attribute]) for value in groups.values[k]]
            named |= is_fixed
        else:
            may_be_reference = [value not in unknown for value in groups.values[k]]
        eligible &= ~is_fixed | np.array(may_be_reference)[groups.codes[:, k]]
    if not (reference and groups.n_segments):
        return References(eligible, named)
    # A segment that lacks the named reference must not go unjudged.
    lacks = groups.is_in_segment & (np.bincount(groups.peer_set, eligible)[groups.peer_set] == 0)
    return References(np.where(lacks, allowed_references(groups, {}, unknown).eligible, eligible), named & ~lacks)
