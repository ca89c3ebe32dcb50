"""Compare interventions on one table, by the protocol of Hsu et al. 2023."""

from fairmon.study.result import StudyResult
from fairmon.study.run import run_study

__all__ = ["StudyResult", "run_study"]
