"""The log's sample with its labels, and how long those take to arrive."""

from math import ceil, isnan, sqrt
from typing import Any

from fairmon.cli.onboarding.interview import Interview
from fairmon.cli.onboarding.roles.draft import Roles
from fairmon.config.durations import duration
from fairmon.database import first_row, temporary_name
from fairmon.sql import literals, query

_COMPLETE = 0.995
_USUAL_DELAY_DAYS = 30


class LabelledSample:
    """The columns are `t`, `score`, `decision`, `label` and `label_time`. SQL for another `score` may be given."""

    def __init__(self, interview: Interview, roles: Roles, score: str | None = None) -> None:
        self._interview, self._connection, self._rows = interview, roles.log.connection, temporary_name()
        log, link, order = roles.log, roles.labels, interview["date_order"]
        label = roles.label.column.text if roles.label else "'1'" if link else "NULL"
        labels = link.own.table.whole if link else log.sample
        sql = query(
            "sample_with_labels",
            table=self._rows,
            sample=log.sample.relation,
            key=link.logged.column.key if link else labels.row_number,
            time=roles.time.time(order) if roles.time else "NULL",
            score=score
            or (f"{roles.score.numbers.sql}::DOUBLE" if roles.score and roles.score.numbers else "NULL::DOUBLE"),
            decision=roles.decision.column.text if roles.decision else "NULL",
            labels=labels.relation,
            labels_key=link.own.column.key if link else labels.row_number,
            label=label,
            label_time=roles.label_time.time(order) if roles.label_time else "NULL",
        )
        self._connection.execute(sql)

    def ask(self, selected: str) -> tuple[Any, ...]:
        return first_row(self._connection, f"SELECT {selected} FROM {self._rows}")

    def forget_scores(self) -> None:
        self._connection.execute(f"UPDATE {self._rows} SET score = NULL")

    def z(self, condition: str, evidence: str) -> float:
        """How clearly `evidence` is higher in the rows that meet the condition."""
        r, n = self.ask(f"corr(({condition})::INTEGER, {evidence}), regr_count(({condition})::INTEGER, {evidence})")
        return 0.0 if r is None or isnan(r) else float(r * sqrt(n))

    def z_of_each(self, column: str, texts: list[str], n_scores: int) -> list[float]:
        """The same for each entry of a list of scores, in the rows where a column holds one of these texts."""
        holds = f"if({column} NOT NULL, {is_in(column, texts)}, NULL)::INTEGER"
        each = (f"corr({holds}, score[{k + 1}]) * sqrt(count({column}))" for k in range(n_scores))
        return [0.0 if z is None or isnan(z) else z for z in self.ask(", ".join(each))]

    def settle_delay(self, is_labelled: str = "nullif(trim(label), '') NOT NULL", *, is_needed: bool = False) -> None:
        oldest = f"t <= (SELECT quantile_disc(t, 0.1) FROM {self._rows})"
        share, seconds = self.ask(
            f"avg(({is_labelled})::INTEGER) FILTER ({oldest}), quantile_disc(epoch(label_time) - epoch(t), 0.99)"
        )
        # Where every label comes in the end, a window shows by itself when it is complete.
        if not is_needed and (share is None or share >= _COMPLETE):
            return
        if seconds is not None and seconds > 0:
            days, why = max(ceil(seconds / 86400), 1), "GUESS: 99% of the labels so far came within this time"
        else:
            lack = "an event" if is_needed else f"a label ({1 - share:.0%} of the oldest rows have none)"
            days, why = _USUAL_DELAY_DAYS, f"GUESS: how long to wait for {lack}"

        def checked(answer: str) -> str:
            duration(answer, "label_delay")
            return answer

        text = "How long can a label take to arrive, as in 36h, 30d or 8w?"
        self._interview.enter("label_delay", text, f"{days}d", checked, why)


def is_in(column: str, texts: list[str]) -> str:
    return f"coalesce(list_contains({literals(texts)}::VARCHAR[], {column}), false)"
