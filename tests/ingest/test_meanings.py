"""What values mean, and what became of each row, in audits and monitors alike."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairmon
from fairmon import InputError
from fairmon.cli.main import dispatch
from fairmon.config.options import spec_from
from fairmon.config.unknown import UnknownValues
from tests.support import pick, simulated_log

LOG = simulated_log(400)


def value(rows, metric, *group, **options):
    return pick(fairmon.audit(rows, **{"groups": "race"} | options).metrics, group, metric=metric).value


def sizes(rows, **options):
    metrics = fairmon.audit(rows, **options).metrics.query("metric == 'selection_rate'")
    return {values[0]: n for values, n in zip(metrics.group_values, metrics.n, strict=True) if values}


def monitored(project, metric):
    return project.sql(f"SELECT value FROM group_metrics WHERE metric = '{metric}' AND attributes = []").value.item()


ROW = st.tuples(
    st.sampled_from(["A", "B", None]),
    st.sampled_from([0.2, 0.7, None]),
    st.sampled_from(["yes", "no", "NA", None]),
    st.sampled_from([1.0, 0.0, None]),
    st.sampled_from(["in", "out", None]),
)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(ROW, max_size=25), st.integers(0, 25), st.sampled_from(["csv", "parquet", "frame"]))
def test_fates_add_up_to_the_rows_of_the_input(tmp_path_factory, drawn, cut, form):
    usable = [("A", 0.2, "yes", 1.0, "in"), ("B", 0.7, "no", 1.0, "in")]
    data = rows = pd.DataFrame([usable[0], *drawn, usable[1]], columns=["race", "score", "d", "w", "side"])
    if form != "frame":
        data, cut = tmp_path_factory.mktemp("parts"), 1 + min(cut, len(drawn))
        for k, part in enumerate((rows[:cut], rows[cut:])):
            getattr(part, f"to_{form}")(data / f"{k}.{form}", index=False)
    result = fairmon.audit(data, groups="race", score="score", decision="d", weight="w", where="side = 'in'")
    inside = rows[rows.side == "in"]
    n_used = (inside.score.notna() & inside.w.notna() & inside.d.isin(["yes", "no"])).sum()
    expected = {"used": n_used, "outside where": len(rows) - len(inside), "rejected": len(inside) - n_used}
    assert result.to_dict()["rows"] == [
        {"source": "predictions", "fate": fate, "n": n} for fate, n in expected.items() if n
    ]
    assert pick(result.metrics, [], metric="selection_rate").n == n_used


@pytest.mark.parametrize("command", ["audit", "compliance"])
@pytest.mark.parametrize("form", ["table", "csv", "json", "markdown"])
def test_every_output_says_which_rows_were_not_used_and_which_groups_are_unknown(tmp_path, capsys, command, form):
    rows = LOG.assign(score=LOG.score.mask(LOG.id < 30), race=LOG.race.mask(LOG.id % 5 == 0, "Declined"))
    rows.to_csv(path := tmp_path / "a.csv", index=False)
    options = ["--score", "score", "--threshold", "0.5", "--group", "race", "--where", "id < 350"]
    assert dispatch([command, str(path), *options, "--format", form]) < 2
    said = " ".join("".join(capsys.readouterr()).replace("\\", "").split())
    assert [said.count(text) for text in ("50 outside", "30 rejected", "'Declined' in race")] == [1, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize(("word", "blank", "missing"), [("Yes", None, 0), ("No", " ", 1), (1, "NA", 0), ("X", "", 0)])
def test_a_decision_of_one_value_and_blanks_needs_to_be_told_what_blank_means(project, word, blank, missing):
    rows = LOG.assign(d=[word, blank, blank, blank] * 100)
    path, rate = project.write("a.csv", rows), 0.75 if missing else 0.25
    with pytest.raises(InputError, match=r"300 blanks.*--missing-decision"):
        fairmon.audit(path, groups="race", decision="d")
    assert value(path, "selection_rate", decision="d", missing_decision=missing) == rate
    project.configure(decision="d")
    with pytest.raises(InputError, match=r"300 blanks.*missing_decision"):
        project.refresh()
    project.configure(missing_decision=missing)
    project.refresh()
    assert (monitored(project, "selection_rate"), project.count("n_rejected")) == (rate, 0)


def test_labels_that_list_only_events_need_to_be_told_what_blank_means():
    rows, options = LOG.assign(label=[1, None, None, None] * 100), {"score": "score", "label": "label"}
    with pytest.raises(InputError, match=r"300 blanks.*--missing-label"):
        value(rows, "base_rate", **options)
    assert value(rows, "base_rate", **options, missing_label=0) == 0.25
    assert value(rows.assign(label=rows.label - 1), "base_rate", **options) == 0


@pytest.mark.parametrize(
    ("labels", "decisions", "positive"),
    [
        ((0, 1), (0, 1), 0),
        (("No", "Yes"), ("no", "yes"), "No"),
        ((False, True), (0, 1), False),
        ((1, 2), (1, 2), 1),
        ((2, 1), (1, 0), 2),
        ((0, 2), (1, 0), 0),
        (("bad", "good"), (1, 0), "bad"),
        ((">50K.", "<=50K"), (">50K", "<=50K."), ">50K"),
    ],
)
def test_a_perfect_model_is_perfect_whichever_label_is_positive(labels, decisions, positive):
    rows = LOG.assign(y=np.take(labels, LOG.id % 4 > 0), d=np.take(decisions, LOG.id % 4 > 0))
    options = {"label": "y", "decision": "d", "positive": positive}
    assert [value(rows, metric, **options) for metric in ("accuracy", "selection_rate")] == [1, 0.25]


def test_a_positive_label_of_0_is_stated_and_never_reverses_decisions_against_the_evidence(project):
    rows, options = LOG.assign(d=LOG.label), {"groups": "race", "label": "label", "decision": "d", "positive": 0}
    rules = " ".join(fairmon.audit(rows, score="score", **options).rules)
    assert "decision is 1 when d is 0" in rules and "label is 1 when label is 0, and a high score" in rules
    with pytest.raises(InputError, match="--selected"):
        fairmon.audit(rows.assign(d=1 - rows.d), **options)
    assert value(rows.assign(d=1 - rows.d), "accuracy", **options, selected=1) == 1
    project.configure(decision="d", positive=0)
    project.write("a.csv", rows)
    project.refresh()
    assert monitored(project, "accuracy") == 1


@pytest.mark.parametrize(
    ("ages", "options", "expected"),
    [
        (["25-34", "<25", "65 to 74", ">74", "8888"], {}, {"under 62": 2, "62 or more": 2, "not known (8888)": 1}),
        (["30", "61.5", "90+", "Declined"], {}, {"under 62": 2, "62 or more": 1, "Declined": 1}),
        ([30, 99, 999, -1], {}, {"under 62": 1, "62 or more": 1, "not known (999)": 1, "not known (-1)": 1}),
        ([30, 70, 998], {"unknown": 998}, {"under 62": 1, "62 or more": 1, "not known (998)": 1}),
        ([-1, 0, 640, 999], {}, {"under 62": 1, "62 or more": 2, "not known (-1)": 1}),
    ],
)
def test_bands_take_ranges_that_fit_and_leave_codes_out(ages, options, expected):
    rows = pd.DataFrame({"age": ages, "score": 0.5})
    assert sizes(rows, groups="age", score="score", bands={"age": 62}, **options) == expected


def test_a_range_across_an_edge_is_refused():
    with pytest.raises(InputError, match=r"'55-64' in row 2.*leave out --band"):
        fairmon.audit({"age": ["25-34", "55-64"], "score": [0.5] * 2}, groups="age", score="score", bands={"age": [62]})


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "jsonl"])
def test_a_list_is_one_group_in_any_order(project, form):
    rows = pd.DataFrame({"race": [["White", "Asian"], ["White", "Asian"], ["Asian", "White"], ["Black"]], "score": 0.5})
    data = rows if form == "frame" else project.write(f"a.{form}", rows)
    assert sizes(data, groups="race", score="score") == {"[Asian, White]": 3, "[Black]": 1}


def test_lists_written_as_text_are_one_group_too():
    written = ["Asian;Européen", "Européen | Asian", '["Europ\\u00e9en", "Asian"]', "{Européen,Asian}", "[]", "Asian"]
    found = sizes({"race": written, "score": [0.5] * 6}, groups="race", score="score")
    assert (sorted(found.values()), found[None], found["Asian"]) == ([1, 1, 4], 1, 1)


def test_fates_add_up_under_a_condition_that_draws_rows_at_random():
    result = fairmon.audit(LOG, groups="race", score="score", where="random() < 0.5")
    assert sum(count.n for count in result.rows) == len(LOG)


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_where_takes_the_column_that_it_spells_exactly(project, form):
    rows = pd.DataFrame({"race": "A", "p": 0.5, "Age": [10, 10, 10, 70], "age": [70, 70, 70, 10]})
    data, options = rows if form == "frame" else project.write(f"a.{form}", rows), {"groups": "race", "score": "p"}
    assert [sizes(data, **options, where=where) for where in ("Age > 50", "age > 50")] == [{"A": 1}, {"A": 3}]
    for where in ("AGE > 50", "Age > 50 OR age > 50"):
        with pytest.raises(InputError, match="cannot tell the columns"):
            fairmon.audit(data, **options, where=where)


def test_a_final_full_stop_makes_no_second_group():
    rows = pd.DataFrame({"race": ["Am. Indian", "Am. Indian", "Am. Indian.", "White"], "score": 0.5})
    assert sizes(rows, groups="race", score="score") == {"Am. Indian": 3, "White": 1}


def test_the_decimal_mark_is_for_text_alone(tmp_path):
    scores = [12.125, "12,125", "1.212,5", 3]
    (path := tmp_path / "a.jsonl").write_text("".join(json.dumps({"race": "A", "s": s}) + "\n" for s in scores))
    options = {"score": "s", "raw_score": True, "decimal": ",", "threshold": 13}
    assert value(path, "selection_rate", **options) == 0.25
    assert value(path, "selection_rate", **options, where="s < 13") == 0


def test_a_code_among_raw_scores_is_refused_unless_it_is_a_real_score():
    rows, options = (
        pd.DataFrame({"race": "A", "s": [580, 640, 720, 9999]}),
        {"score": "s", "raw_score": True, "threshold": 660},
    )
    with pytest.raises(InputError, match=r"'9999' in row 4.*like a code"):
        value(rows, "selection_rate", **options)
    assert value(rows, "selection_rate", **options, where="s < 9999") == pytest.approx(1 / 3)
    assert value(rows, "selection_rate", **options, known="9999") == 0.5
    assert value(rows.assign(s=[580, 640, 7200, 9999]), "selection_rate", **options) == 0.5


def test_ids_that_were_rounded_are_not_taken_for_one_person():
    with pytest.raises(InputError, match=r"'person'.* rounded"):
        value(LOG.assign(person=LOG.id + 2.0**60), "selection_rate", score="score", person="person")


def test_options_take_any_label_and_numpys_numbers():
    rows = pd.DataFrame({0: [0.2, 0.8] * 20, 1: [0, 1] * 20, 2: [30] * 20 + [70] * 20})
    options = {"score": 0, "label": np.int64(1), "groups": rows.columns[2:], "threshold": np.float32(0.5)}
    assert value(rows, "accuracy", "under 50", **options, bands={2: np.array([50])}) == 1
    spec = spec_from(score=("model", "p"), groups=2, checks="four_fifths", reference={2: "A"}, unknown=9)
    assert (spec.score, spec.groups, spec.reference, spec.unknown) == ("('model', 'p')", ("2",), {"2": "A"}, ("9",))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": "high"}, "should be a number"),
        ({"strict": "no"}, "True or False"),
        ({"label": LOG.label}, "takes a name, not a Series"),
        ({"bands": [25, 60]}, "maps a column"),
        ({"treshold": 0.5}, "Did you mean 'threshold'"),
    ],
)
def test_an_option_of_the_wrong_type_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        spec_from(groups="race", score="score", **options)


@pytest.mark.parametrize(
    ("cells", "where"),
    [
        (["07/23/65", "07/23/40", "07/23/85", "07/23/01"], "x < '1970-01-01'"),
        (["1.10", "1.10", "1.1", "2"], "x = '1.10'"),
        (["1.1", "2.5", "1.10", "2"], "x IN ('2.5', '1.1')"),
        ([2**60, 5, 2**60 + 1, 2**60 + 2], f"x <= {2**60}"),
    ],
)
def test_where_keeps_the_rows_that_it_names(cells, where):
    rows = pd.DataFrame({"x": list(map(str, cells)), "race": list("AABB"), "d": [0, 1] * 2})
    assert sizes(rows, groups="race", decision="d", where=where) == {"A": 2}


def test_where_refuses_years_that_could_be_in_either_century():
    with pytest.raises(InputError, match="either century"):
        fairmon.audit(LOG.assign(born="07/23/65"), groups="race", score="score", where="born < '1970-01-01'")


def test_a_range_ends_before_the_one_that_starts_at_its_end():
    rows = pd.DataFrame({"age": ["0-35", "35-55", "55<=", "[30-35)"], "d": [0, 1, 1, 0]})
    assert sizes(rows, groups="age", decision="d", bands={"age": [35]}) == {"under 35": 2, "35 or more": 2}


@pytest.mark.slow
def test_a_copy_of_a_file_counts_once_in_an_audit(tmp_path):
    for name in ("a.csv", "a (1).csv", "a.csv.gz"):
        LOG.to_csv(tmp_path / name)
    LOG[:100].to_csv(tmp_path / "b.csv", index=False)
    rows = fairmon.audit(tmp_path, groups="race", score="score").rows
    assert {count.fate: count.n for count in rows} == {"used": 400, "repeat": 900}


@pytest.mark.parametrize("start", [0, 2])
def test_a_merged_cell_gives_its_group_to_all_its_rows(tmp_path, start):
    rows = LOG[:40].sort_values("race").set_index(["race", "id"])
    rows.to_excel(tmp_path / "a.xlsx", startrow=start, startcol=start)
    assert sizes(tmp_path / "a.xlsx", groups="race", decision="label") == LOG.race[:40].value_counts().to_dict()


def test_sheets_that_are_not_read_are_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        LOG[:20].to_excel(book, sheet_name="Jan")
        LOG[20:40].to_excel(book, sheet_name="Feb", header=False)
    (note,) = fairmon.audit(tmp_path / "a.xlsx", groups="race", score="score").notes
    assert note.endswith("only the sheet 'Jan' is read, and not the rows in 'Feb'.")


def test_a_date_that_cannot_be_read_is_not_outside_where(project):
    path = project.write("a.csv", LOG.assign(due=["2025-13-45"] * 4 + ["2025-02-01"] * 396))
    where = "due > '2025-01-01' AND id > 0"
    with pytest.raises(InputError, match="3 rows, as due is not a time"):
        fairmon.audit(path, groups="race", score="score", where=where)
    project.configure(where=where)
    project.refresh()
    assert project.fates() == {"used": 396, "rejected": 3, "outside where": 1}


@pytest.mark.parametrize(
    ("name", "values", "options", "codes"),
    [
        ("age", [-1, 0, 3, 40], {}, [-1]),
        ("customerAge", [-3, -2, -1, 0, 40, -0.5], {}, [-3, -2, -1, -0.5]),
        ("children", [-1, -9, 0, 3, 40], {}, [-1, -9]),
        ("balance", [-9999, -12.5, -1, 0, 40], {}, [-9999]),
        ("degrees", [-3, -2, -1, 0, 40], {}, []),
        ("agenda", [-20, -1, 40], {}, []),
        ("age", [-1, -9, 0, 40], {"known": "-1"}, [-9]),
    ],
)
def test_a_negative_code_joins_no_band(name, values, options, codes):
    found = sizes({name: values, "d": [1] * len(values)}, groups=name, decision="d", bands={name: [18]}, **options)
    named = {f"not known ({code})": 1 for code in codes}
    assert found == {"under 18": len(values) - len(codes) - 1, "18 or more": 1, **named}


@pytest.mark.parametrize("form", ["typed", "utc", "offset", "local", "typed local"])
@pytest.mark.parametrize(
    "where",
    ["ts >= '2025-01-02'", "ts >= '2025-01-01T15:00:00Z'", "ts >= TIMESTAMPTZ '2025-01-02 00:00+09'", "day(ts) > 1"],
)
def test_where_is_on_the_clock_of_timezone(form, where):
    utc = pd.Series(pd.date_range("2025-01-01", periods=24, freq="h", tz="UTC"))
    local = utc.dt.tz_convert("Asia/Tokyo").dt.tz_localize(None)
    times = {"typed": utc, "utc": utc.dt.strftime("%FT%TZ"), "offset": utc.dt.tz_convert("-05:00").astype(str)}
    times |= {"local": local.astype(str), "typed local": local}
    rows = pd.DataFrame({"ts": times[form], "g": "A", "d": 1})
    assert sizes(rows, groups="g", decision="d", where=where, timezone="Asia/Tokyo") == {"A": 9}
    if "local" not in form:
        assert sizes(rows, groups="g", decision="d", where="ts >= '2025-01-01T09:00:00-06:00'") == {"A": 9}


def test_a_monitor_cuts_where_at_its_own_midnight(project):
    rows = LOG.assign(ts=pd.date_range("2025-01-01", periods=len(LOG), freq="10min", tz="UTC"))
    project.write("a.parquet", rows)
    project.configure(where="ts >= '2025-01-02'", timezone="Asia/Tokyo")
    project.refresh()
    assert project.fates() == {"used": len(LOG) - 90, "outside where": 90}
    assert project.sql("SELECT n_rows FROM windows ORDER BY window_start").n_rows[0] == 144


@pytest.mark.parametrize("kind", [pa.float32(), pa.float64()])
@pytest.mark.parametrize("is_file", [True, False])
def test_nan_is_an_empty_cell(tmp_path, kind, is_file):
    rows = pa.table({"x": pa.array([0.1, 0.7, 0.9, np.nan] * 10, kind), "g": ["A"] * 40, "d": [1, 0, 0, 1] * 10})
    if is_file:
        pq.write_table(rows, rows := tmp_path / "a.parquet")
    assert sizes(rows, groups="x", decision="d", bands={"x": [0.7]}) == {"under 0.7": 10, "0.7 or more": 20, None: 10}
    assert sizes(rows, groups="g", decision="d", where="x > 0.5") == {"A": 20}
    for options in ({"score": "x"}, {"score": "x", "raw_score": True, "threshold": 0.5}):
        assert value(rows, "selection_rate", groups="g", **options) == pytest.approx(2 / 3)
    assert value(rows, "selection_rate", groups="g", decision="d", weight="x") == pytest.approx(1 / 17)


def test_whole_decimals_and_booleans_are_the_numbers_that_they_stand_for(tmp_path):
    for name, kind in {"a": pa.decimal128(38, 10), "b": pa.bool_(), "c": pa.int8()}.items():
        flags = pa.array(np.random.default_rng(ord(name)).permutation(np.arange(40) % 2)).cast(kind)
        pq.write_table(pa.table({"g": flags, "d": flags}), tmp_path / f"{name}.parquet")
    assert list(sizes(tmp_path, groups="g", decision="d").values()) == [60, 60]
    for data in (tmp_path / "a.parquet", pd.read_parquet(tmp_path / "a.parquet")):
        assert value(data, "selection_rate", groups="g", decision="d") == 0.5


def test_where_compares_padded_numbers_as_numbers_and_refuses_ordered_words(tmp_path):
    rows = pd.DataFrame({"month": [f"{k:02}" for k in range(1, 13)], "g": "A", "d": 1})
    assert sizes(rows, groups="g", decision="d", where="month >= 9") == {"A": 4}
    rows["risk"] = pd.Categorical(["low", "medium", "high"] * 4, ["low", "medium", "high"], ordered=True)
    assert sizes(rows, groups="g", decision="d", where="risk <> 'low'") == {"A": 8}
    rows.to_parquet(tmp_path / "a.parquet")
    for data in (rows, tmp_path):
        with pytest.raises(InputError, match="not in the order of its categories"):
            sizes(data, groups="g", decision="d", where="risk >= 'medium'")


@pytest.mark.parametrize(
    ("as_written", "as_read"),
    [
        ({"where": "rate < 12"}, {"where": "rate < 0.12"}),
        ({"where": "rate BETWEEN 0 AND 12"}, {"where": "rate BETWEEN 0 AND 0.12"}),
        (
            {"score": "rate", "raw_score": True, "threshold": 12},
            {"score": "rate", "raw_score": True, "threshold": 0.12},
        ),
        ({"groups": "rate", "bands": {"rate": [12]}}, {"groups": "rate", "bands": {"rate": [0.12]}}),
    ],
)
def test_a_limit_in_percent_is_refused_beside_percentages(as_written, as_read):
    rows = pd.DataFrame({"rate": ["9.50%", "13.50%"] * 5, "g": "A", "d": [0, 1] * 5})
    usual = {"groups": "g"} | ({} if "score" in as_read else {"decision": "d"})
    with pytest.raises(InputError, match=r"write the limit 12 as 0\.12"):
        fairmon.audit(rows, **usual | as_written)
    assert value(rows, "selection_rate", **usual | as_read) == (0 if "where" in as_read else 0.5)


def test_where_ignores_letter_case_and_reads_months_as_dates():
    rows = pd.DataFrame(
        {"home": ["Own", "own ", "Rent"], "month": ["Jan-2018", "Feb-2018", "Mar-2018"], "g": "A", "d": 1}
    )
    for where in ("home = 'OWN'", "home IN ('own')", "home NOT LIKE 'R%'", "month >= '2018-02-01'"):
        assert sizes(rows, groups="g", decision="d", where=where) == {"A": 2}


@pytest.mark.parametrize(
    ("values", "limit", "n_rows"),
    [
        (["08:59:59", "09:00:00", "17:30:00"], "09:00", 2),
        (["2025-09", "2025-10", "2026-01"], "2025-10", 2),
        (["A1", "b2", "C5"], "B", 2),
        (["9", "10", "11"], "10", 2),
        (["Jan-2018", "Feb-2018"], "Feb-2018", None),
        (["Sep-2025", "Oct-2025"], "2025-10", None),
        (["Sep-25", "Oct-25"], "2025-10-01", None),
        (["12/2025", "02/2026"], "02/2026", None),
        (["8:05", "10:30"], "09:00", None),
        (["08:05 AM", "01:30 PM"], "09:00", None),
        (["v10", "v11"], "v9", None),
        (["1.9.0", "1.10.0"], "1.9.0", None),
    ],
)
def test_where_orders_text_only_where_the_alphabet_is_right(values, limit, n_rows):
    rows, options = pd.DataFrame({"x": values, "g": "A", "d": 1}), {"groups": "g", "decision": "d"}
    if n_rows:
        assert sizes(rows, where=f"x >= '{limit}'", **options) == {"A": n_rows}
    else:
        with pytest.raises(InputError, match=r"by the alphabet|not a time that can be read"):
            sizes(rows, where=f"x >= '{limit}'", **options)


def test_where_orders_no_version_as_a_number():
    rows = pd.DataFrame({"model_version": ["2.9", "2.10"], "x": ["2.9", "2.10"], "g": "A", "d": 1})
    assert sizes(rows, groups="g", decision="d", where="x >= '2.5'") == {"A": 1}
    with pytest.raises(InputError, match="by the alphabet"):
        sizes(rows, groups="g", decision="d", where="model_version >= '2.10'")


def test_where_takes_a_nested_field_without_quotes():
    rows = pd.DataFrame({"user": [{"state": state} for state in ("CA", "user.state", "NY")], "g": "A", "d": 1})
    for where in ("user.state IN ('CA', 'user.state')", """"user.state" <> 'NY'"""):
        assert sizes(rows, groups="g", decision="d", where=where) == {"A": 2}


def test_int96_times_keep_the_zone_that_arrow_noted(tmp_path):
    hours = pd.date_range("2025-01-01", periods=24, freq="h", tz="UTC")
    rows = pd.DataFrame({"zoned": hours, "local": hours.tz_localize(None), "g": "A", "d": 1})
    rows.to_parquet(tmp_path / "a.parquet", flavor="spark")
    for name, n_rows in (("zoned", 15), ("local", 24)):
        where = f""""{name}" < '2025-01-02'"""
        assert sizes(tmp_path, groups="g", decision="d", where=where, timezone="Asia/Tokyo") == {"A": n_rows}


def test_times_of_every_unit_and_zone_land_in_their_windows(project):
    instants = pd.date_range("2025-01-01", periods=48, freq="h", tz="Asia/Tokyo")
    kinds = list(product(["s", "ms", "us", "ns"], [None, "UTC", "America/New_York"]))
    for k, (unit, zone) in enumerate(kinds):
        ts = (instants.tz_convert(zone) if zone else instants.tz_localize(None)).as_unit(unit)
        rows = simulated_log(48, day=k).assign(ts=ts)
        project.write(f"{k}.parquet", rows)
        options = {"where": "ts >= '2025-01-02'", "timezone": "Asia/Tokyo"}
        assert sum(sizes(rows, groups="race", score="score", **options).values()) == 24
    project.configure(timezone="Asia/Tokyo")
    project.refresh()
    assert list(project.sql("SELECT n_rows FROM windows").n_rows) == [24 * len(kinds)] * 2


@pytest.mark.parametrize("times", [[45664.9, 45665.0], ["1736294399", "1736294400"], [20250107, 20250108]])
def test_where_compares_times_that_are_numbers_with_a_date(times):
    rows = {"ts": times, "g": ["A", "B"], "d": [1, 1]}
    assert sizes(rows, groups="g", decision="d", where="ts >= '2025-01-08'") == {"B": 1}


def test_where_tells_apart_versions_that_are_json_numbers(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"v": 1.1, "g": "A", "d": 1}\n{"v": 1.10, "g": "B", "d": 1}\n')
    assert sizes(tmp_path / "a.jsonl", groups="g", decision="d", where="v = '1.1'") == {"A": 1}


def test_undocumented_people_are_a_group():
    assert "Undocumented" not in UnknownValues() and "Not documented" in UnknownValues()
