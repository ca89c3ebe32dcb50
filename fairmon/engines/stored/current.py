"""The rows that count: one for each prediction, with its label, demographics and features."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import pyarrow as pa

from fairmon.config.class_monitors import ClassMonitor, OverallMonitor
from fairmon.config.monitor import WINDOWS_PER_YEAR, Monitor
from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among, timestamp
from fairmon.ingest.class_scores import likeliest_class, score_of_class
from fairmon.ingest.controls import NOT_ARRIVED
from fairmon.ingest.decisions import above, can_have_label, lowest_selected_by_part
from fairmon.ingest.layout import estimating_columns, row_schema, stored_feature, stored_group, suite_columns
from fairmon.ingest.numbers import MISSING_WORDS
from fairmon.ingest.typed import covariate_columns
from fairmon.sql import query

# Further than any clock is from UTC, or any window from its average length.
_MARGIN = timedelta(days=4)
# The columns that wanted_rows.sql adds.
_WANTED_TOO = ["local_time", "part", "labels_complete"]


@dataclass(frozen=True)
class OutcomeEncoding:
    """What each text means: 0 or 1, or the place of a class. A stray is no outcome, nor a word for none."""

    values: dict[str, int]
    strays: frozenset[str]

    @property
    def meanings(self) -> dict[str, int | None]:
        """A stray means None."""
        return {**self.values, **dict.fromkeys(self.strays)}

    def as_table(self) -> pa.Table:
        words = [*self.values, *self.strays]
        return pa.table(
            {
                "word": pa.array(words, pa.string()),
                "value": pa.array(map(self.values.get, words), pa.int32()),
                "is_stray": pa.array([word in self.strays for word in words], pa.bool_()),
            }
        )


@dataclass(frozen=True)
class CurrentRows:
    """Needs the table `live_files` (see Ledger.register)."""

    rows: RowStorage
    keys: dict[Role, str]  # for each joined source, the column that it is joined by
    repeats: Sequence[int]  # files that another file holds whole
    rejected: Sequence[int]  # files whose rows are all in quarantine
    with_rivals: Collection[Role]  # the sources in which some key stands twice
    labels: OutcomeEncoding
    decisions: OutcomeEncoding
    treated: OutcomeEncoding

    def select(self, parts: pa.Table, searched: Mapping[Role, str], *, features: bool = False) -> str:
        """SQL for the rows of `parts`, which has part, model_version, window_start and labels_complete.

        `searched` may have, for a source, a condition that holds for all its rows which share a key with these.
        The SQL holds until the next call. Groups are g0, g1 and so on, and the columns `<source>_file` say where each
        piece came from. `features` adds f0, f1 and so on, with `id` and `local_time`. A monitor that names
        `treated` gets that column too, as 0 or 1, and likewise `label_time`. A multiclass one gets each class's score,
        and its labels and decisions are places among its classes: see `rows_of_class`.
        """
        rows, monitor = self.rows, self.rows.monitor
        rows.register("parts", parts)
        rows.register("label_words", self.labels.as_table())
        rows.register("decision_words", self.decisions.as_table())
        starts = parts["window_start"].to_pylist()
        margin = _MARGIN if monitor.timezone != "UTC" or WINDOWS_PER_YEAR[monitor.window] < 50 else timedelta()
        wanted = query(
            "wanted_rows",
            predictions=rows.inside,
            local_time=rows.local_time,
            window_start=rows.window_start,
            earliest=timestamp(min(starts) - margin),
            latest=timestamp(max(starts) + monitor.window_length + margin + timedelta(seconds=1)),
            is_repeat=among(self.repeats),
            key="id" if monitor.id else "NULL",
        )
        has_rivals = monitor.id and "predictions" in self.with_rivals
        # An engine that knows how few the keys are searches for them, and does not gather all the others.
        if has_rivals:
            rows.keep("wanted", wanted)
        elif self.keys:
            rows.keep("wanted", f"SELECT {', '.join(sorted({*self.keys.values()}))} FROM ({wanted}) AS keyed")

        own = ("part", "is_broken", "weight", "person", *(("id", "local_time") if features else ()))
        kept = {name: f"predictions.{name}" for name in own}
        kept["predictions_file"] = "predictions.file_id"
        kept |= {f"{role}_file": f"{role}.file_id" for role in self.keys}
        kept |= {f"g{k}": self._either("demographics", stored_group(name)) for k, name in enumerate(monitor.attributes)}
        for k, name in enumerate(monitor.feature_names if features else ()):
            kept[f"f{k}"] = self._either("features", stored_feature(name))
        for stored in suite_columns(monitor) if features else ():
            cells = [f"{role}.{stored}" for role in ("features", "demographics") if role in self.keys]
            filled = [f"nullif({cell}, '')" for cell in cells]
            kept[stored] = f"coalesce({', '.join([*filled, f'predictions.{stored}', *cells])})"
        for name, alias in covariate_columns(monitor).items():
            kept[alias] = self._either("features", stored_feature(name))
            if name in monitor.estimating and "demographics" in self.keys:
                kept[alias] = f"coalesce(nullif(demographics.{stored_feature(name)}, ''), {kept[alias]})"
            if name in monitor.controls and "features" in self.keys:
                kept[alias] = f"coalesce({kept[alias]}, CASE WHEN features.file_id IS NULL THEN '{NOT_ARRIVED}' END)"
        kept |= {role: f"predictions.{role}" for role in monitor.class_score_roles}
        if monitor.label_time:
            kept["label_time"] = "labels.label_time" if "labels" in self.keys else "predictions.label_time"
        passing = {name: f"predictions.{name}" for name in ("score", "decision", "labels_complete")}
        passing["label"] = "labels.label" if "labels" in self.keys else "predictions.label"
        joins = [self._join(role, searched.get(role, "true")) for role in self.keys]
        winners = self._predictions(searched.get("predictions", "true")) if has_rivals else wanted
        is_rejected = among(self.rejected, "predictions.file_id")
        passing["own_fault"] = f"CASE WHEN {is_rejected} THEN '' ELSE predictions.fault END"
        passing["label_fault"] = "labels.fault" if "labels" in self.keys else "CAST(NULL AS STRING)"
        shown, treated, treated_words = list(kept), "false", ""
        if monitor.treated:
            rows.register("treated_words", self.treated.as_table())
            passing["treated"] = "predictions.treated"
            shown.append("CAST(is_treated AS INTEGER) AS treated")
            treated = "CASE WHEN treated_words.is_stray THEN NULL ELSE coalesce(treated_words.value, 0) = 1 END"
            treated_words = "LEFT JOIN treated_words ON joined.treated = treated_words.word"
        decision, ranking = "decision_value", ""
        if monitor.top:
            lowest = lowest_selected_by_part("(SELECT * FROM decoded WHERE is_usable) AS usable", monitor)
            decision = "CAST(coalesce(score >= lowest_selected, false) AS INTEGER)"
            ranking = f"LEFT JOIN ({lowest}) AS cutoffs USING (part)"
        return query(
            "current_rows",
            has_labels_source="true" if "labels" in self.keys else "false",
            winners=winners,
            joins=" ".join(joins),
            joined_columns=", ".join(f"{sql} AS {name}" for name, sql in (kept | passing).items()),
            kept_columns=", ".join(shown),
            label="CAST(joined.label AS DOUBLE)" if monitor.is_regression else "label_words.value",
            decision=self._decision,
            ranked_decision=decision,
            ranking=ranking,
            treated=f"({treated})",
            treated_words=treated_words,
            can_have_label=can_have_label(monitor, decision),
            missing_label="CAST(NULL AS INTEGER)" if monitor.missing_label is None else monitor.missing_label,
        )

    @property
    def _decision(self) -> str:
        monitor = self.rows.monitor
        if monitor.decision:
            return "decision_words.value"
        return likeliest_class(monitor) if monitor.is_multiclass else above(monitor.cutoff or 0)

    def _either(self, role: Role, column: str) -> str:
        if role not in self.keys:
            return f"predictions.{column}"
        return f"coalesce(nullif({role}.{column}, ''), predictions.{column})"

    def _predictions(self, searched: str) -> str:
        """A row's rivals may lie in any window."""
        columns = "file_id, row_number, id, model_version, fault, label, label_time"
        self.rows.keep(
            "rivals", f"SELECT {columns} FROM {self.rows.inside} SEMI JOIN wanted USING (id) WHERE {searched}"
        )
        return self._winners("wanted", "rivals", "id, model_version", "predictions")

    def _join(self, role: Role, searched: str) -> str:
        key, name = self.keys[role], f"matching_{role}"
        matching = f"SELECT * FROM {self.rows.table(role)} SEMI JOIN wanted USING ({key}) WHERE {searched}"
        if role in self.with_rivals:
            self.rows.keep(name, matching)
            matching = self._winners(name, name, key, role)
        return f"LEFT JOIN ({matching}) AS {role} ON {role}.{key} = predictions.{key}"

    def _winners(self, rows: str, rivals: str, key: str, role: Role) -> str:
        """Most keys have one row, and only the rest need sorting."""
        repeated = f"SELECT {key} FROM {rivals} GROUP BY {key} HAVING count(*) > 1"
        if not self.rows.tuples(f"{repeated} LIMIT 1"):
            return f"SELECT * FROM {rows}"
        combined = combined_columns(self.rows.monitor, role)
        names = row_schema(self.rows.monitor).names + (_WANTED_TOO if role == "predictions" else [])
        first = "min_by({0}, CASE WHEN fault IS NULL AND {1} THEN place END) OVER (PARTITION BY {2}) AS first_{0}, "
        firsts = {name: first.format(name, is_filled(name), key) for name in combined}
        if self.rows.monitor.label_time and role == ("labels" if "labels" in self.keys else "predictions"):
            # A row that only repeats a label, as each monthly snapshot does, does not make it come later.
            earliest = f"min(CASE WHEN fault IS NULL THEN label_time END) OVER (PARTITION BY {key}, label)"
            firsts["label_time"] = f"{earliest} AS first_label_time, "
        return query(
            "winning_rows",
            rows=rows,
            contested=f"{rivals} SEMI JOIN ({repeated}) AS repeated USING ({key})",
            key=key,
            precedence=precedence(role),
            first_filled="".join(firsts.values()),
            cells=", ".join(f"coalesce(first_{n}, {n}) AS {n}" if n in firsts else n for n in names),
        )


def rows_of_class(current: str, monitor: ClassMonitor) -> str:
    """From `CurrentRows.select`: the same rows as those of a binary model, with `true_class` and `predicted_class`."""
    model, members = monitor.model, ", ".join(map(str, monitor.audited.members))
    score = score_of_class(model, monitor.audited) if monitor.score else "CAST(NULL AS DOUBLE)"
    label, decision = f"label IN ({members})", f"decision IN ({members})"
    if isinstance(monitor, OverallMonitor):
        # As `metrics.confusion.as_two_classes`: they agree just where the classes do.
        label, decision = "label % 2", "coalesce(label + CAST(label <> decision AS INTEGER), decision) % 2"
    kept = ["part", "is_broken", "has_bad_label", "weight", "person", *(f"{role}_file" for role in model.feeds)]
    kept += [*(f"g{k}" for k in range(len(model.attributes))), *covariate_columns(monitor).values()]
    return query("class_rows", rows=current, kept=", ".join(kept), score=score, label=label, decision=decision)


def is_filled(column: str) -> str:
    """SQL for a cell that says something. A blank says that nothing is known yet, which corrects nothing."""
    if not column.endswith("label"):
        return f"coalesce(trim({column}), '') <> ''"
    # None can be an outcome. The engines differ on backslashes.
    blanks = ", ".join(f"'{word}'" for word in MISSING_WORDS if word != "none" and "\\" not in word)
    return f"lower(trim(coalesce({column}, ''))) NOT IN ({blanks})"


def combined_columns(monitor: Monitor, role: Role) -> list[str]:
    """The columns in which a blank of the row that counts is filled from the other rows with its key."""
    if role == "predictions":
        return ["label"] if monitor.label and not monitor.labels else []
    columns = {
        "demographics": [*map(stored_group, monitor.attributes), *estimating_columns(monitor)],
        "features": map(stored_feature, monitor.feature_names),
    }
    return [*columns[role], *suite_columns(monitor)] if role in columns else []


def precedence(role: Role) -> str:
    """SQL that sorts the rows of one key, joined to `live_files`, with the one that counts first."""
    # A good prediction beats one in quarantine, wherever each stands.
    usable = "fault IS NULL DESC, " if role == "predictions" else ""
    filled = f"({is_filled('label')}) DESC, " if role == "labels" else ""
    return f"{usable}label_time DESC NULLS LAST, {filled}file_rank DESC, row_number DESC"
