"""The ways in which an input or a label can break, in words. This module is light on imports."""

from enum import StrEnum


class FaultKind(StrEnum):
    MISSING = "has gone missing"
    STUCK = "is stuck at one value"
    UNIT = "has changed its unit"
    RANGE = "has left its range"
    NEW_CODE = "has a new code"
    # It is none of those, and yet too large and abrupt to be drift. Only `input_shift` looks for this.
    SHIFTED = "has shifted"
    # Counts of values cannot show the rest. They take scores and labels as well.
    MOVED = "has moved the scores but not the outcomes"
    SWAPPED = "runs opposite to the scores"
    ONE_SIDED = "is nearly always the same"
    CLASS_LOST = "has all but lost one of its classes"
    CLASSES_SWAPPED = "seems to have two classes swapped"
