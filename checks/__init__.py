"""fairmon's checks as Great Expectations. Importing this package registers them."""

from fairmon.checks.anti_classification import ExpectAntiClassification
from fairmon.checks.expectations import (
    ExpectConditionalFourFifths,
    ExpectConditionalIndependence,
    ExpectErrorRatio,
    ExpectFourFifths,
    ExpectGroupCalibration,
    ExpectIndependence,
    ExpectMeanGap,
    ExpectNamedCheck,
    ExpectPredictiveParity,
    ExpectRateGap,
    ExpectRateRatio,
    ExpectSeparation,
)
from fairmon.checks.suites import IncompleteSuiteError, run_checkpoint

__all__ = [
    "ExpectAntiClassification",
    "ExpectConditionalFourFifths",
    "ExpectConditionalIndependence",
    "ExpectErrorRatio",
    "ExpectFourFifths",
    "ExpectGroupCalibration",
    "ExpectIndependence",
    "ExpectMeanGap",
    "ExpectNamedCheck",
    "ExpectPredictiveParity",
    "ExpectRateGap",
    "ExpectRateRatio",
    "ExpectSeparation",
    "IncompleteSuiteError",
    "run_checkpoint",
]
