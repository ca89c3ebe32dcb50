"""Rows that several files of one audit share."""

import numpy as np
import pandas as pd
import pytest

import fairmon
from fairmon.ingest.overlaps import HashedFile, find_hidden_overlap, find_overlaps
from tests.support import assert_same

WRITERS = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "indexed.csv": lambda rows, path: rows.reset_index(drop=True).to_csv(path),
    "parquet": lambda rows, path: rows.to_parquet(path, index=False),
    "xlsx": lambda rows, path: rows.to_excel(path, index=False),
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True, date_format="iso"),
}


def simulated(n, seed=0, hired=0.4):
    chance = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "applicant_id": [f"A{seed}-{k}" for k in range(n)],
            "day": pd.date_range("2025-01-01", periods=n, freq="h").floor("D"),
            "sex": chance.choice([*"FM"], n),
            "hired": chance.random(n) < hired,
            "score": chance.random(n).round(9),
        }
    )


ROWS = simulated(400)
BARE, SCORED, DATED = ["sex", "hired"], ["sex", "hired", "score"], ["day", "sex", "hired"]


def audit(folder, parts, forms=("csv",), **options):
    for k, part in enumerate(parts):
        form = forms[k % len(forms)]
        WRITERS[form](part, folder / f"{k:02}.{form}")
    return fairmon.audit(folder, groups="sex", decision="hired", **options)


def fates(result):
    return {count.fate: count.n for count in result.rows}


@pytest.mark.parametrize("columns", [BARE, SCORED, DATED, list(ROWS)])
@pytest.mark.parametrize("cuts", [[(0, 250), (150, 400)], [(200, 400), (0, 300), (100, 200)], [(0, 400), (0, 400)]])
def test_exports_that_overlap_count_each_row_once(tmp_path, columns, cuts):
    result = audit(tmp_path, [ROWS[columns][start:end] for start, end in cuts], ["indexed.csv"])
    assert fates(result) == {"used": 400, "repeat": sum(end - start for start, end in cuts) - 400}
    assert_same(result.metrics, fairmon.audit(ROWS, groups="sex", decision="hired").metrics)


@pytest.mark.parametrize("forms", [("csv", "xlsx"), ("parquet", "jsonl"), ("xlsx", "parquet")])
def test_one_table_in_two_formats_counts_once(tmp_path, forms):
    assert fates(audit(tmp_path, [ROWS, ROWS], forms, score="score")) == {"used": 400, "repeat": 400}


@pytest.mark.parametrize(
    ("columns", "n_shared"), [(list(ROWS), 1), (list(ROWS), 100), (SCORED, 100), (SCORED, 400), (DATED, 96)]
)
def test_the_order_of_rows_does_not_matter_where_keys_or_scores_tell(tmp_path, columns, n_shared):
    start = min(120, 400 - n_shared)
    parts = [ROWS[: start + n_shared][columns], ROWS[start:][columns].sample(frac=1, random_state=0)]
    result = audit(tmp_path, parts, score="score" if "score" in columns else None)
    assert fates(result) == {"used": 400, "repeat": n_shared}


@pytest.mark.parametrize("hired", [0.5, 0.02])
@pytest.mark.parametrize("layout", ["bare", "sorted", "restarting ids", "same days", "rounded scores", "tiny"])
def test_rows_that_are_equal_by_chance_all_count(tmp_path, layout, hired):
    parts = [
        simulated(3 if layout == "tiny" else 300 + seed, seed, hired) for seed in range(12 if layout == "tiny" else 3)
    ]
    shape = {
        "sorted": lambda rows: rows[BARE].sort_values(BARE),
        "restarting ids": lambda rows: rows[BARE].assign(id=range(len(rows))),
        "same days": lambda rows: rows[DATED],
        "rounded scores": lambda rows: rows[SCORED].round(3),
    }.get(layout, lambda rows: rows[BARE])
    result = audit(tmp_path, [*map(shape, parts)], ["parquet"], score="score" if layout == "rounded scores" else None)
    assert fates(result) == {"used": sum(map(len, parts))}


@pytest.mark.parametrize("columns", [ROWS.columns, SCORED])
def test_snapshots_under_two_dates_are_compared(tmp_path, columns):
    for day, n_rows in ((1, 250), (2, 400)):
        (folder := tmp_path / f"export_date=2025-02-0{day}").mkdir()
        ROWS[columns][:n_rows].to_csv(folder / "part.csv", index=False)
    with pytest.raises(fairmon.InputError, match="250 rows may also be in"):
        audit(tmp_path, [], score="score")
    assert fates(audit(tmp_path, [], score="score", overlap="repeats")) == {"used": 400, "repeat": 250}


def test_the_same_people_on_another_day_or_in_another_partition_are_other_rows(tmp_path):
    assert fates(audit(tmp_path, [ROWS, ROWS.assign(day=ROWS.day + pd.Timedelta(days=30))])) == {"used": 800}
    for site in "ab":
        (folder := tmp_path / "sites" / f"site={site}").mkdir(parents=True)
        ROWS.to_csv(folder / "rows.csv")
    assert fates(fairmon.audit(tmp_path / "sites", groups="sex", decision="hired")) == {"used": 800}


@pytest.mark.parametrize(
    "later",
    [
        ROWS.assign(label=1),
        ROWS.assign(label=None, exported_at="2025-03-01"),
        ROWS.assign(label=None, hired=[True, *ROWS.hired[1:-1], ~ROWS.hired[399]]),
    ],
    ids=["labels came", "stamped anew", "corrected"],
)
def test_an_overlap_whose_rows_differ_is_refused_until_it_is_settled(tmp_path, later):
    parts = [ROWS.assign(label=None, exported_at="2025-02-01"), later[100:]]
    with pytest.raises(fairmon.InputError, match=r"300 rows may also be in .*--overlap repeats.*--overlap distinct"):
        audit(tmp_path, parts)
    assert fates(audit(tmp_path, parts, overlap="distinct")) == {"used": 700}
    expected = fairmon.audit(pd.concat([parts[0][:100], parts[1]]), groups="sex", decision="hired")
    assert_same(audit(tmp_path, parts, overlap="repeats").metrics, expected.metrics)


def described(n, seed):
    """Rows with no id, time or score, of which many are equal."""
    chance = np.random.default_rng(seed)
    return simulated(n, seed)[BARE].assign(age=chance.integers(18, 65, n), office=chance.integers(0, 6, n))


PEOPLE = described(600, 1)
COMMON = PEOPLE.assign(age=PEOPLE.age // 3, office=0)


@pytest.mark.parametrize(
    "parts",
    [
        (PEOPLE[:450], PEOPLE),
        (PEOPLE[:450], PEOPLE[100:]),
        (PEOPLE, PEOPLE.query("sex == 'F'")),
        (COMMON, COMMON.query("sex == 'F'")),
    ],
    ids=["cumulative", "rolling", "filtered", "filtered, with no rare row"],
)
def test_exports_with_no_id_that_overlap_in_another_order_are_refused(tmp_path, parts):
    parts = [parts[0], parts[1].sort_values("age")]
    with pytest.raises(fairmon.InputError, match=r"01\.csv: it seems to share rows with \S+00\.csv"):
        audit(tmp_path, parts)
    assert fates(audit(tmp_path, parts, overlap="distinct")) == {"used": sum(map(len, parts))}


@pytest.mark.parametrize(
    "shared",
    [{}, {"obs": range(600), "age": 0, "office": 0}, {"employee": range(600), **PEOPLE[["sex", "age", "office"]]}],
)
def test_files_that_share_only_a_counter_or_their_people_all_count(tmp_path, shared):
    assert fates(audit(tmp_path, [described(600, seed).assign(**shared) for seed in (2, 3)])) == {"used": 1200}


@pytest.mark.parametrize(("start", "is_noted"), [(100, True), (250, False)])
def test_exports_that_overlap_within_one_file_are_noted(tmp_path, start, is_noted):
    (tmp_path / "a.csv").write_text(ROWS[:250].to_csv(index=False) + ROWS[start:].to_csv(index=False))
    notes = fairmon.audit(tmp_path, groups="sex", decision="hired").notes
    assert any("seem to share rows" in note for note in notes) == is_noted


def simulated_hashes(chance, keys):
    """Files of unrelated rows that are often equal by chance: few and skewed values, sorted, or under like keys."""
    size, shares = (
        chance.choice([2, 12, 100, 1000]),
        chance.dirichlet([chance.choice([0.2, 5])] * chance.choice([2, 4, 12])),
    )
    is_sorted = chance.random() < 0.3
    hashes = chance.integers(0, 2**64, 2 * size + 12, np.uint64)
    for _ in range(chance.choice([2, 10])):
        values = chance.choice(len(shares), chance.choice([size, chance.integers(1, 2 * size)]), p=shares)
        key = np.arange(len(values)) if keys == "restarting" else np.sort(chance.integers(0, 5, len(values)))
        cells = hashes[np.sort(values) if is_sorted else values]
        yield HashedFile(None if keys == "none" else hashes[::-1][key], cells.copy)


@pytest.mark.parametrize("keys", ["none", "restarting", "days"])
def test_chance_gives_neither_proof_nor_doubt(keys):
    chance = np.random.default_rng(0)
    for _ in range(70):
        files = [*simulated_hashes(chance, keys)]
        assert not find_overlaps(files, has_ids=keys == "restarting", may_be_counts=False)
        assert not find_hidden_overlap(files)


def test_a_key_with_few_values_does_not_hide_exact_scores(tmp_path):
    rows = ROWS[SCORED].assign(day_of_week=np.arange(400) % 7)
    rows[:250].sort_values("score").to_csv(tmp_path / "export_9.csv")
    rows[150:].sort_values("score").to_csv(tmp_path / "export_10.csv")
    assert fates(fairmon.audit(tmp_path, groups="sex", score="score")) == {"used": 400, "repeat": 100}
    rows[150:].sort_values("score").assign(hired=True).to_csv(tmp_path / "export_10.csv")
    with pytest.raises(fairmon.InputError, match=r"export_10\.csv: 100 rows may also be in \S+export_9\.csv"):
        fairmon.audit(tmp_path, groups="sex", score="score")
