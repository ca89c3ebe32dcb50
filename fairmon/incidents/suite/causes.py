"""Why an expectation failed on a window, or was left undecided: the column `cause` of `expectation_results`."""

UNEXPECTED, ERROR, NO_COLUMN, NO_VALUES = "not met", "could not be evaluated", "column missing", "no values"
FILLING, NOT_READ = "window still filling", "cells not read"
