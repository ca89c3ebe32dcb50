"""Every figure that a page or the terminal shows is the one in the tables."""

import json
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import fairmon
from fairmon import explain
from fairmon.config import load_project
from fairmon.config.checks import CHECKS
from fairmon.metrics.groups import group_name
from fairmon.monitor.assessment import store_assessment
from fairmon.monitor.run import open_run
from tests import retraining_support as retraining
from tests.pages import Report
from tests.report.test_report_monitor import report_of
from tests.support import COLUMNS, Project, simulated_log

NAMES = {"outcome_name": "repaid", "decision_names": ["approved", "declined"], "groups": ["race", "sex"]}
CHECK_OF_TITLE = {check.title: name for name, check in CHECKS.items()}
RATE_COLUMNS = {
    "Approved": "selection_rate",
    "Impact ratio": "impact_ratio",
    "Outcome rate": "base_rate",
    "Mean score": "mean_score",
    "False positive rate": "fpr",
    "False negative rate": "fnr",
    "Accuracy": "accuracy",
    "AUC": "auc",
}
COMPLIANCE_COLUMNS = (
    *("n", "n_selected", "rate", "impact_ratio", "z", "z_pvalue", "fisher_pvalue", "flip_flop", "shortfall"),
    "shortfall_to_four_fifths",
)
RATE_AMONG = {"had not repaid": "fpr", "repaid": "tpr", None: "selection_rate"}
NUMBER = re.compile(r"[-+]?\d[\d,]*(?:\.\d+)?")


def is_rounded(text, value, scale=1):
    shown = Decimal(text.replace(",", ""))
    return abs(float(shown) - scale * value) <= 0.5001 * 10.0 ** shown.as_tuple().exponent


def assert_shows(text, values, scale=1):
    """All the numbers in the text, in order."""
    numbers = NUMBER.findall(text.replace("\N{MINUS SIGN}", "-"))
    values = [value for value in values if not np.isnan(value)]
    assert len(numbers) == len(values), (text, values)
    assert all(is_rounded(*pair, scale) for pair in zip(numbers, values, strict=True)), (text, values)


def by_group(table, column):
    names = map(group_name, map(list, table.attributes), map(list, table.group_values))
    return dict(zip(zip(names, table[column], strict=True), table.itertuples(), strict=True))


def group_rows(table):
    """Each row's group, and its cells by heading."""
    header, attributes = [cell.text.strip() for cell in table.select("thead th")], []
    for row in table.select("tbody tr"):
        cells = [cell.get_text(" ", strip=True) for cell in row.select("td")]
        if not cells:
            attributes = row.text.strip().split(" / ")
        else:
            yield (
                group_name(attributes, cells[0].split(" / ")[: len(attributes)]),
                dict(zip(header, cells, strict=True)),
            )


def group_of(words):
    words = words.lower().removeprefix("people with ")
    return {"women": "sex=F", "men": "sex=M"}.get(words) or f"race={words[-1].upper()}"


def assert_tables_match(report, result, *, is_pooled=False):
    """Pooling bounds ECCE, which also moves the share of the chance of error that other checks get."""
    inexact = {"calibration"} if is_pooled else set()
    checks, metrics = by_group(result.checks, "check_name"), by_group(result.metrics, "metric")
    seen = set()
    for option in report.section("Verdicts").select(".option"):
        check = CHECK_OF_TITLE[option.p.text.partition(": ")[2]]
        for group, cells in group_rows(option.table) if check not in inexact else ():
            stored, (_, status, figure, _, rows, beside, *_) = checks[group, check], cells.values()
            figures, scale = [stored.observed, stored.ci_low, stored.ci_high], 100 if "points" in figure else 1
            assert_shows(*((figure.split()[0], figures[:1]) if is_pooled else (figure, figures)), scale)
            assert (status.lower(), rows) == (stored.status, f"{stored.n:,}")
            if check == "calibration":
                assert_shows(beside, [metrics[group, "ecce_noise"].value])
            else:
                assert beside == " / ".join(re.findall(r"=(\w+)", stored.reference))
            seen.add(check)
    assert seen == set(result.checks.check_name) - set(inexact)
    for group, cells in group_rows(report.section("Rates").table):
        assert cells.pop("Rows") == f"{metrics[group, 'selection_rate'].n:,}"
        for heading, text in list(cells.items())[1:]:
            stored = metrics[group, RATE_COLUMNS[heading]]
            figures = [stored.value, stored.ci_low, stored.ci_high][
                : 0 if np.isnan(stored.value) else 1 + 2 * (" to " in text)
            ]
            assert_shows(text, figures, 100 if "%" in text else 1)


def assert_sentences_match(text, result):
    """No number is left over."""
    metrics, who = by_group(result.metrics, "metric"), r"(?:[Pp]eople with )?race=\w|[Ww]omen|[Mm]en"
    subject = None

    def read(pattern, check):
        nonlocal text
        text, count = re.subn(pattern, lambda match: check(match) or "", text)
        return count

    def rates(match):
        nonlocal subject
        subject = subject if match["who"] in ("they", "They") else group_of(match["who"])
        groups = [subject, *map(group_of, re.findall(rf"for ({who})", match["peers"]))]
        assert_shows(match[0], [metrics[group, RATE_AMONG[match["among"]]].value for group in groups], 100)

    def scores(match):
        nonlocal subject
        subject = group_of(match["who"])
        assert_shows(match[0], [metrics[subject, name].value for name in ("base_rate", "mean_score")], 100)

    def reach(match):
        metric = "base_rate" if match["known"] else RATE_AMONG[match["of"]]
        own = metrics[subject, metric]
        other = metrics[group_of(match["peer"]), metric] if match["peer"] else metrics[subject, "mean_score"]
        touched = int(match["touched"].replace(",", "")) * (1 if match["way"] == "more" else -1)
        assert match["n"] == f"{own.n:,}" and touched == pytest.approx((own.value - other.value) * own.n, rel=0.05)

    kinds = {
        rates: rf"(?:Among those who (?P<among>[a-z ]+), )?(?P<who>{who}|[Tt]hey) are approved [\d.]+% of the time, "
        rf"against (?P<peers>(?:(?: and )?[\d.]+% for (?:{who}))+)",
        scores: rf"Among (?P<who>{who}), [\d.]+% repaid, against [\d.]+% predicted",
        reach: r"Of the group's (?P<n>[\d,]+) people(?: who (?P<of>[a-z ]+)|(?P<known> with a known outcome))?, about "
        rf"(?P<touched>[\d,]+) (?P<way>more|fewer) [a-z ]+ than (?:expected|at the rate for (?P<peer>{who}))",
    }
    sentences, n_read = re.split(r"(?<=\.) ", text), 0
    for text in sentences:
        n_read += sum(read(pattern, check) for check, pattern in kinds.items())
        assert not re.search(r"\d", re.sub(r"\d+ (overlapping group|combination)|^\d\.$", "", text)), text
    assert n_read >= 4


def assert_scores_match(report, rows):
    for option in report.section("Scores").select(".option"):
        group = option.p.text.partition(": ")[2]
        own = members(rows, group)
        cumulative, reliability, distribution = (
            report.charts[int(plot["data-chart"])]["series"] for plot in option.select(".plot")
        )
        path = cumulative[0]
        residuals = [(own.label - own.score)[own.score <= edge].sum() / len(own) for edge in path["x"]]
        assert path["y"] == pytest.approx(residuals, abs=1e-4)
        # Each point is a run of whole bins, which its mean score identifies.
        start, points = 0, reliability[0]
        for score, rate in zip(points["x"], points["y"], strict=True):
            runs = {end: own[own.score.between(start, end, "right")] for end in path["x"] if end > start}
            start = min(runs, key=lambda end: abs(runs[end].score.mean() - score))
            assert [score, rate] == pytest.approx([runs[start].score.mean(), runs[start].label.mean()], abs=1e-3)
        assert start == 1
        for steps in distribution:
            heights, _ = np.histogram(members(rows, steps["name"]).score, steps["x"], density=True)
            assert steps["y"][:-1] == pytest.approx(0.05 * heights, abs=1e-4)
    assert group


def assert_compliance_matches(report, result):
    rules = {"Adverse impact": result.adverse_impact(), "New York City Local Law 144": result.local_law_144()}
    folds = report.section("Compliance").select("details")
    assert [fold.summary.text for fold in folds] == list(rules)
    for fold, rule in zip(folds, rules.values(), strict=True):
        stored = [row for row in rule.rows if row["measure"] == "selection_rate"]
        tables = [table for table in fold.select(".table") if table.h3.text.startswith("Selection")]
        shown = [row.select("td") for table in tables for row in table.select("tbody tr")]
        for (name, *cells), row in zip(shown, stored, strict=True):
            assert name.text == ("Unknown category" if row["unknown"] else " / ".join(row["group_values"]))
            for cell, column in zip(cells, COMPLIANCE_COLUMNS, strict=False):
                if cell.text == "<0.0001":
                    assert row[column] < 0.0001
                elif column == "flip_flop":
                    assert cell.text == {True: "yes", False: "no", None: "\N{EN DASH}"}[row[column]]
                else:
                    assert_shows(
                        cell.text, [] if row[column] is None else [row[column]], 100 if column == "rate" else 1
                    )


def members(rows, group):
    pairs = re.findall(r"(\w+)=(\w+)", group)
    return rows.query(" and ".join(f"{name} == {value!r}" for name, value in pairs)) if pairs else rows


def facts(section):
    return {pair.dt.text: pair.dd.text for pair in section.select("dl > div")}


@pytest.fixture(scope="module")
def rows():
    """Race C's outcomes fall below its scores, and women get lower scores."""
    rows = simulated_log(24_000, days=6, shift=-0.8)
    lowered = rows.score * 0.6
    is_woman, drawn = rows.sex == "F", np.random.default_rng(7).random(len(rows)) < 0.6
    return rows.assign(score=rows.score.mask(is_woman, lowered), label=rows.label.mask(is_woman & ~drawn, 0))


@pytest.fixture(scope="module")
def result(rows):
    return fairmon.audit(rows, **COLUMNS, **NAMES)


def test_an_audits_page(rows, result, tmp_path):
    result.write_report(tmp_path / "a.html")
    report, metrics = Report(tmp_path / "a.html"), by_group(result.metrics, "metric")
    assert_tables_match(report, result)
    assert_scores_match(report, rows)
    assert_compliance_matches(report, result)
    charts = [chart.extract() for chart in report.soup.select("#section-1 .comparison")]
    assert_sentences_match(" ".join(p.text for p in report.soup.select("#section-1 p")), result)
    assert len(charts) == 2
    for chart in charts:
        attribute, is_of_scores = chart.h3.text.split()[-1], "scores predict" in chart.h3.text
        for row in chart.select("tbody tr"):
            name, *_, figure = (cell.get_text(" ", strip=True) for cell in row.select("td"))
            group = f"{attribute}={name.split()[0]}"
            stored = metrics[group, "base_rate" if is_of_scores else "selection_rate"]
            figures = np.array([stored.value, stored.ci_low, stored.ci_high])
            assert_shows(figure, figures - is_of_scores * metrics[group, "mean_score"].value, 100)
            assert_shows(name, [stored.n])


def test_the_terminal(result):
    checks, metrics = by_group(result.checks, "check_name"), by_group(result.metrics, "metric")
    prose, _, table = str(result).partition("\ngroup ")
    prose = " ".join(prose.partition("\n\n")[2].split())
    for match in re.finditer(r"(\w+=\w) fails (.*?\))\. ", prose):
        for check, figures in re.findall(r"(\w+) \((.*?)\)", match[2]):
            stored = checks[match[1], check]
            assert_shows(figures, [stored.observed, stored.tolerance], 100 if "points" in figures else 1)
        prose = prose.replace(match[0], "")
    assert_sentences_match(prose, result)
    for race in "ABC":
        line = next(line for line in table.splitlines() if line.split()[:1] == [race])
        names = ("selection_rate", "impact_ratio", "fpr", "fnr", "ecce", "ecce_noise")
        values = [
            metrics[f"race={race}", name].value * (100 if "r" in name[-4:] and name != "impact_ratio" else 1)
            for name in names
        ]
        assert_shows(line, [metrics[f"race={race}", "selection_rate"].n, *values])


def test_a_reason_quotes_the_figure_beside_it_and_the_two_rates_that_give_it(result):
    compared = result.checks[result.checks.reason.str.contains("of the time, against")]
    assert set(compared.check_name) == {"independence", "separation", "four_fifths"}
    for row in compared.itertuples():
        own, theirs, figure = NUMBER.findall(row.reason)[:3]
        is_ratio = CHECKS[row.check_name].is_ratio
        assert is_rounded(figure, row.observed, 1 if is_ratio else 100)
        from_rates = float(own) / float(theirs) if is_ratio else abs(float(own) - float(theirs)) / 100
        assert from_rates == pytest.approx(abs(row.observed), abs=0.01 if is_ratio else 0.00101)


@pytest.fixture(scope="module")
def monitored(rows, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("figures") / "project", **NAMES)
    project.write("all.parquet", rows)
    project.refresh()
    return project


@pytest.mark.slow
def test_a_monitors_page(monitored, rows, result):
    report, stored = report_of(monitored), monitored.sql("FROM check_results ORDER BY window_start")
    assert_tables_match(report, result, is_pooled=True)
    assert_scores_match(report, rows)
    assert_compliance_matches(report, result)
    stored["group"] = list(map(group_name, map(list, stored.attributes), map(list, stored.group_values)))
    for (group, check), windows in stored.groupby(["group", "check_name"]):
        (series,) = report.chart("One group over time", group, CHECKS[check].title)["series"]
        for drawn, column in (("y", "observed"), ("low", "ci_low"), ("high", "ci_high")):
            assert series[drawn] == pytest.approx(list(windows[column]), abs=2e-4)
        assert [label.rpartition(": ")[2] for label in series["labels"]] == list(windows.status)

    told = {
        card.text.partition("Incident ")[2][:10]: card.p.text for card in report.section("Incidents").select(".finding")
    }
    incidents = monitored.sql("FROM incidents")
    assert set(told) == set(incidents.incident_id) and set(incidents.kind) == {"scores", "parity"}
    for row in incidents.itertuples():
        scale = 100 if "points" in told[row.incident_id] else 1
        sizes = [scale * value for value in (row.observed, row.observed_low, row.observed_high, row.tolerance)]
        text = told[row.incident_id].partition("Lately")[2].replace("99% interval", "")
        assert_shows(text, [100 * row.group_rate, 100 * row.compared_rate, *sizes])
    for own, theirs in re.findall(r"Lately, \D*([\d.]+)%\D*([\d.]+)%", report.first_screen):
        pairs = zip(incidents.group_rate, incidents.compared_rate, strict=True)
        assert any(is_rounded(own, a, 100) and is_rounded(theirs, b, 100) for a, b in pairs)


def test_a_report_of_one_window_is_that_windows_stored_verdicts(monitored):
    class Window:
        checks, metrics = (
            monitored.sql(f"FROM {table} WHERE window_start = '2025-01-08'")
            for table in ("check_results", "group_metrics")
        )

    assert_tables_match(report_of(monitored, "--from", "2025-01-08", "--to", "2025-01-08"), Window)


def assessed_report(project):
    with open_run(load_project(project.config), "m", None) as run:
        with run.store.transaction():
            run.load_logs()
            store_assessment(run.store, run.monitor, run.now)
        run.publish()
    return report_of(project)


def test_the_latest_verdicts_are_the_stored_ones(monitored):
    report, stored = assessed_report(monitored), by_group(monitored.sql("FROM recent_verdicts"), "check_name")
    table = report.section("Latest verdicts").table
    header = [CHECK_OF_TITLE[cell.text.strip()] for cell in table.select("thead th")[1:]]
    shown = {}
    for row in table.select("tbody tr"):
        group, *cells = (cell.get_text(" ", strip=True) for cell in row.select("td"))
        shown |= {(group, check): text for check, text in zip(header, cells, strict=True) if text}
    assert {key for key, row in stored.items() if row.status == "fail"} <= shown.keys()
    for key, text in shown.items():
        row = stored[key]
        assert text.lower() == f"{row.cause if row.status == 'inconclusive' else row.status} {row.n_windows} days"


def test_the_latest_verdicts_do_not_tell_that_a_few_people_all_had_one_outcome(project):
    rows = simulated_log(900, days=3)
    rows.loc[::300, ["race", "label"]] = "few", 0
    project.write("all.parquet", rows)
    project.refresh()
    report = assessed_report(project)
    assert "no rows" in set(project.sql("FROM recent_verdicts").cause)
    assert report.row(report.section("Latest verdicts"), "race=few")[1:] == ["Too few people 3 days"] * 4


def test_data_quality_counts_what_the_rows_lack(project, tmp_path):
    rows = simulated_log(3000, days=3)
    is_young = rows.ts >= "2025-01-08"
    rows.loc[:19, "score"], rows.loc[is_young, "label"], rows.loc[200:349, "race"] = None, None, "Declined"
    project.configure(max_rejected_share=0.05, **NAMES)
    project.write("all.parquet", rows)
    project.refresh()
    fairmon.audit(rows, **COLUMNS, **NAMES).write_report(tmp_path / "a.html")
    for report in (Report(tmp_path / "a.html"), report_of(project)):
        audited, rejected, unlabelled, race, sex, *_ = facts(report.section("Data quality")).values()
        assert (audited, rejected.partition(",")[0], sex) == ("2,980 rows", "20 rows", "none")
        assert_shows(race, [150, 100 * 150 / 2980])
        assert_shows(unlabelled, [is_young.sum(), 100 * is_young.sum() / 2980])

    rows.loc[400:403, "race"] = "few"
    fairmon.audit(rows, **COLUMNS, groups="race").write_report(tmp_path / "a.html")
    shown = facts(Report(tmp_path / "a.html").section("Data quality"))
    assert [shown[name] for name in ("Audited", "Without a label", "Unknown race")] == [
        "about 3,000 rows",
        "not shown",
        "150 rows",
    ]


def test_each_model_version_has_its_own_audits_figures(project, rows):
    rows = rows.assign(v=np.where(rows.ts < "2025-01-09", "old", "new"))
    project.configure(model_version="v", checks=["independence"], **NAMES)
    project.write("all.parquet", rows)
    project.refresh()
    report = report_of(project)
    drawn = report.chart("Models", "Independence", "The latest two versions")["series"]
    for version, series in zip(("old", "new"), drawn, strict=True):
        audit = fairmon.audit(rows[rows.v == version], checks=["independence"], **COLUMNS, **NAMES)
        accuracy, checks = (
            by_group(audit.metrics, "metric")["everyone", "accuracy"],
            by_group(audit.checks, "check_name"),
        )
        counts = [(audit.checks.status == status).sum() for status in ("fail", "inconclusive", "pass")]
        cells = report.row(report.section("Models"), version)[3:]
        assert_shows(" ".join(cells), [accuracy.n, 100 * accuracy.value, *counts])
        for key, column in (("x", "observed"), ("low", "ci_low"), ("high", "ci_high")):
            stored = [getattr(checks[group, "independence"], column) for group in series["y"]]
            assert series[key] == pytest.approx(stored, abs=1e-4)


@pytest.mark.slow
def test_a_retrained_models_card_has_its_stored_figures_and_the_users_words(project):
    names = {"outcome_name": "defaulted", "decision_names": ["flagged", "cleared"], "favorable": 0}
    retraining.drifted(project, retraining.CALIBRATOR, **names)
    retraining.run(project)
    report, model = report_of(project), project.sql("FROM models").iloc[0]
    section, card = report.section("Models"), json.loads(model.card)
    keys = {"labelled rows": "n_labelled", "rows": "n_rows", "gain it": "gain", "lose it": "lose"}
    tables = section.select("details table")
    assert len(tables) == 3
    for table in tables:
        _, *headings = (cell.text for cell in table.select("th"))
        for stored in card["groups"]:
            for heading, text in zip(headings, report.row(table, stored["group"])[1:], strict=True):
                key = keys.get(heading) or heading.lower().replace("cleared", "favourable").replace(" ", "_")
                assert_shows(text, [stored[key]], 100 if "%" in text else 1)
    accuracy = next(p.text for p in section.select("p") if p.text.startswith("Accuracy"))
    before, after = model.accuracy_before, model.accuracy_after
    assert_shows(accuracy, [before, after, after - before, card["accuracy"]["margin"], card["accuracy"]["limit"]])
    for words in (
        f"Judged on {model.n_judged:,} later rows",
        "People with score > 0.5 are flagged. To be cleared is favourable.",
        "among those who had not defaulted, the share who are flagged",
    ):
        assert words in section.text


def test_the_explain_page(tmp_path):
    rows = pd.concat([simulated_log(4000, days=2), simulated_log(6000, day=2, days=3, shift=-1.2)], ignore_index=True)
    options = {"checks": {"calibration": 0.02}, "time": "ts", "since": "2025-01-08", "features": ["x", "segment"]}
    found = explain.explain(rows, only=["slices", "qpd"], **options, **COLUMNS, **NAMES | {"groups": "race"})
    found.write_report(tmp_path / "e.html")
    report, (problem,) = Report(tmp_path / "e.html"), found.problems
    own = members(rows, "race=C")
    errors, is_later, is_new = own.label - own.score, own.ts >= "2025-01-08", own.segment == "new"
    chosen = {"before": ~is_later, "with": is_later, "only": is_later & is_new, "without": is_later & ~is_new}
    assert [each.role for each in problem.trace.contrasts] == list(chosen)
    for each in problem.trace.contrasts:
        figures = [errors[chosen[each.role]].mean(), each.ci_low, each.ci_high]
        assert_shows(report.row(report.soup.select_one(".comparison"), each.name)[-1], figures, 100)
    assert_shows(
        report.soup.select_one(".finding h3").text, [errors[chosen[k]].mean() for k in ("without", "with")], 100
    )

    share, gap, quantiles, *_ = (chart["series"][0] for chart in report.charts)
    assert share["y"] == pytest.approx(list(is_new.groupby(own.ts.dt.date).mean()), abs=1e-4)
    assert gap["y"] == pytest.approx(list(errors.groupby(own.ts.dt.date).mean()), abs=1e-4)
    assert quantiles["y"] == pytest.approx(list(found["qpd"]["quantiles"].qpd), abs=1e-4)
    tables = [table for each in found.findings.values() for table in each.tables.values() if table.shown]
    for shown, table in zip(report.soup.select(".table table"), tables, strict=True):
        for row, stored in zip(shown.select("tbody tr"), table.frame.to_dict("records"), strict=True):
            for cell, (column, (heading, _)) in zip(row.select("td"), table.shown.items(), strict=True):
                if not isinstance(stored[column], str):
                    assert_shows(cell.text, [stored[column]], 1 if heading in ("quantile", "mean score") else 100)
