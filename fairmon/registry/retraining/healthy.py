"""A candidate against the model's healthy period. Beating scores that have broken proves little."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import ks_2samp

from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.config.checks import AMOUNT_CHECKS, PARITY_CHECKS
from fairmon.ingest.sample import Sample
from fairmon.metrics.arrays import Floats
from fairmon.metrics.groups import GroupKey
from fairmon.metrics.intervals import Z95
from fairmon.metrics.kernel import Measurement
from fairmon.registry.retraining.comparison import ScoreComparison, grouped_rows
from fairmon.registry.retraining.rows import column, has_label, residuals, window_of_step

# Two periods' people differ a little, and so do their AUCs.
_LEAST_AUC_LOSS = 0.02
# A model has stopped ranking when it keeps less than this share of the healthy AUC's lead over chance.
_LEAST_LEAD = 0.25
_LEAST_SCORE_MOVE, _FALSE_FINDS = 0.03, 0.01


def end_of_healthy_period(rows: Sample, target: GroupKey, onset: datetime) -> datetime:
    """The onset, or the later window in which the group's Brier score stepped up.

    An incident of an old, small gap takes in a new fault, and keeps its onset.
    """
    rows = rows[has_label(rows) & rows.in_group(*target)]
    return max(onset, window_of_step(rows, residuals(rows) ** 2) or onset)


@dataclass(frozen=True)
class HealthyPeriod:
    """The `rows` from before the onset, with the scores that were logged then."""

    rows: Sample
    comparison: ScoreComparison

    @cached_property
    def audit(self) -> tuple[Measurement, Judgement]:
        rows, comparison = self.rows, self.comparison
        grouped = grouped_rows(rows, comparison.monitor)
        return comparison.audited(grouped, column(rows, "score"), comparison.logged_decisions(rows))

    def aligned(self, values: Floats, groups: list[int] | None = None) -> Floats:
        """Values of this period's groups, for each group of the later rows."""
        names = np.array(self.audit[1].groups.names, object)[slice(None) if groups is None else groups]
        return np.asarray(pd.Series(values, names, float).reindex(self.comparison.groups.names))

    @cached_property
    def shortfalls(self) -> pd.DataFrame:
        """The AUCs and parity checks in which the candidate is worse, each as `check_name`, `group` and `is_clear`."""
        found = [self._auc_shortfalls()]
        of_both = (name for name in self.comparison.check_names if name in self.audit[1].checks)
        found += [self._parity_shortfalls(name) for name in of_both if name in (*PARITY_CHECKS, *AMOUNT_CHECKS)]
        return pd.concat(found, ignore_index=True)

    @cached_property
    def unranked(self) -> list[str]:
        """The groups whose AUC has clearly fallen, to about chance. Any model of the mean is calibrated for those."""
        old, new = self.aligned(self.audit[1].metrics["auc"].value), self.comparison.after.metrics["auc"].value
        fallen = self._auc_shortfalls().query("is_clear")["group"]
        return list(fallen[(new - 0.5 < _LEAST_LEAD * (old - 0.5))[fallen.index]])

    @cached_property
    def scores_moved_alone(self) -> bool:
        """Whether the target group's logged scores have moved while its outcomes have not, as when an input breaks."""
        later, target = self.comparison.rows, self.comparison.target
        old, new = (column(rows, "score")[rows.in_group(*target)] for rows in (self.rows, later))
        if not len(old) or not len(new):
            return False
        moved = ks_2samp(old, new, method="asymp")
        group = self.comparison.groups.keys.index(target)
        change, error = self._change(self.comparison.mean_outcome)
        monitor = self.comparison.monitor
        stated = monitor.tolerances.get(monitor.score_check or "")
        tolerance = self.comparison.usual_tolerance if stated is None else stated
        # Outcomes that moved as far as the gap did are a real change, however few the rows.
        flat = max(tolerance, min(Z95 * error[group], self.comparison.before.metrics["ecce"].value[group] / 2))
        return bool(moved.statistic > _LEAST_SCORE_MOVE and moved.pvalue < _FALSE_FINDS and abs(change[group]) <= flat)

    def _change(self, metric: str) -> tuple[Floats, Floats]:
        """For each later group: the candidate's figure less the healthy one, and the standard error of that."""
        old, new = self.audit[1].metrics[metric], self.comparison.after.metrics[metric]
        margin = np.hypot(self.aligned(old.high - old.low), new.high - new.low) / 2
        return new.value - self.aligned(old.value), margin / Z95

    def _auc_shortfalls(self) -> pd.DataFrame:
        retrain, names = self.comparison.monitor.retrain, self.comparison.groups.names
        assert retrain
        change, error = self._change("auc")
        beyond_limit = -change - max(retrain.max_auc_loss, _LEAST_AUC_LOSS)
        is_clear = beyond_limit > -ndtri(_FALSE_FINDS / len(names)) * error
        is_target = np.array(names) == self.comparison.target_name
        frame = pd.DataFrame({"check_name": "AUC", "group": names, "is_clear": is_clear})
        return frame[is_clear | (is_target & (beyond_limit > 0))]

    def _parity_shortfalls(self, name: str) -> pd.DataFrame:
        """Beyond the tolerance, and with an interval that is wholly worse than the healthy one."""
        old, new = self.audit[1].checks[name], self.comparison.after.checks[name]
        worst_then = self.aligned(old.low if old.fails_under else old.high, old.group.tolist())[new.group]
        is_clear = (new.excess > 0) & (new.proven_excess > new.towards_harm * (worst_then - new.tolerance))
        groups = [self.comparison.groups.names[group] for group in new.group[is_clear]]
        return pd.DataFrame({"check_name": name, "group": pd.Series(groups, dtype=object), "is_clear": True})
