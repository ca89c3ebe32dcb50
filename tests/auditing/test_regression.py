"""Audits of regression models: figures against oracles, verdicts, controls, reading and disclosure."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

import fairmon
from fairmon.auditing.disclosure.policy import disclose
from fairmon.auditing.verdicts.judge import judge
from fairmon.auditing.verdicts.reasons import reasons_of, rows_to_settle
from fairmon.auditing.verdicts.verdict import Cause
from fairmon.cli.main import dispatch
from fairmon.config.options import spec_from
from fairmon.errors import InputError
from fairmon.metrics.amounts.measurement import from_amount_sums
from fairmon.metrics.amounts.scale import AmountScale
from fairmon.metrics.amounts.totals import amount_totals
from fairmon.metrics.rows import Rows
from fairmon.report.findings.doubts import doubt_lines
from tests.simulation.amounts import SHAPES, World, deviation, draw, verdicts
from tests.simulation.audits import audits_that_fail

OPTIONS = {"task": "regression", "score": "score", "label": "label", "groups": "group"}


def simulated(n=3000, seed=0):
    """Group a gets lower amounts, and the scores of b are too low."""
    random = np.random.default_rng(seed)
    group = random.choice(list("abc"), n)
    score = (random.lognormal(8, 0.5, n) * np.where(group == "a", 0.6, 1)).round(-1)
    label = score * random.lognormal(-0.045, 0.3, n) * np.where(group == "b", 1.4, 1)
    others = {"sex": random.choice(list("fm"), n), "weight": random.uniform(0, 3, n).round(1)}
    return pd.DataFrame({"group": group, "score": score, "label": label.round(2), **others})


def audit(rows, **options):
    return fairmon.audit(rows, **OPTIONS | options)


def by_group(table, kind, column="value"):
    chosen = table[table["metric" if "metric" in table else "check_name"] == kind]
    return dict(zip(map("/".join, chosen.group_values), chosen[column], strict=True))


def ecce(rows, weight):
    path = ((rows.label - rows.score) * weight).groupby(rows.score).sum().cumsum()
    return np.ptp([0, *path]) / weight.sum()


@pytest.mark.parametrize(
    ("n", "shift", "factor", "is_weighted"),
    [
        (3000, 0, 1, False),
        (3000, 1e9, 1e-3, True),
        (3000, 0, -1e-12, True),
        pytest.param(200_000, -4000, 1, False, marks=pytest.mark.slow),
        pytest.param(200_000, 1e9, 1e-3, True, marks=pytest.mark.slow),
    ],
)
def test_figures_equal_the_oracles(n, shift, factor, is_weighted):
    rows = simulated(n)
    rows["score"] += np.random.default_rng(1).random(n) * (rows.sex == "f")
    rows[["score", "label"]] = rows[["score", "label"]] * factor + shift
    rows.loc[::50, "label"] = np.nan
    rows["weight"] = rows.weight if is_weighted else 1.0
    metrics = audit(rows, groups=["group", "sex"], weight="weight" if is_weighted else None).metrics
    centred = rows.score - shift
    spread = np.sqrt(np.cov(centred, aweights=rows.weight, ddof=0))
    means = {name: np.average(centred[part.index], weights=part.weight) for name, part in rows.groupby("group")}
    for name, smd in means.items():
        assert by_group(metrics, "smd")[name] == pytest.approx((max(means.values()) - smd) / spread, abs=1e-9)
    for name, part in {
        "": rows,
        "b": rows[rows.group == "b"],
        "a/f": rows.query("group == 'a' and sex == 'f'"),
    }.items():
        known = part.dropna()
        expected = {
            "mean_score": np.average(part.score, weights=part.weight),
            "mean_label": np.average(known.label, weights=known.weight),
            "bias": np.average(known.score - known.label, weights=known.weight),
            "mae": mean_absolute_error(known.label, known.score, sample_weight=known.weight),
            "rmse": root_mean_squared_error(known.label, known.score, sample_weight=known.weight),
            "ecce": ecce(known, known.weight),
        }
        assert {metric: by_group(metrics, metric)[name] for metric in expected} == pytest.approx(
            expected, rel=1e-9, abs=0
        )


def test_each_check_finds_its_own_group_and_says_so_in_amounts():
    rows = simulated(9000)
    checks = audit(rows).checks
    assert by_group(checks, "mean_gap", "status") == {"a": "fail", "b": "pass", "c": "pass"}
    assert by_group(checks, "calibration", "status") == {"": "fail", "a": "pass", "b": "fail", "c": "pass"}
    assert by_group(checks, "error_ratio", "status") == {"a": "pass", "b": "fail", "c": "fail"}
    assert by_group(checks, "calibration", "tolerance")["a"] == pytest.approx(0.05 * rows.label.std(ddof=0))
    assert (
        f"the mean score is {rows.score[rows.group == 'a'].mean():,.0f}" in by_group(checks, "mean_gap", "reason")["a"]
    )


def test_harm_follows_favorable_and_the_reference():
    rows = simulated()
    less_is_better = by_group(audit(rows, label=None, favorable=0).checks, "mean_gap", "status")
    assert less_is_better == {"a": "pass", "b": "fail", "c": "fail"}
    against_a = audit(rows, label=None, reference={"group": "a"})
    assert not against_a.failed
    assert by_group(against_a.checks, "mean_gap", "observed")["b"] < -0.5


def test_a_threshold_gives_the_rates_of_a_binary_audit():
    rows = simulated()
    flags = rows.assign(label=(rows.label > 3000) * 1)
    binary = fairmon.audit(flags, score="score", label="label", groups="group", raw_score=True, threshold=3000)
    found = audit(rows, threshold=3000)
    for metric in ("selection_rate", "base_rate", "tpr", "fpr", "impact_ratio"):
        assert by_group(found.metrics, metric) == pytest.approx(by_group(binary.metrics, metric), nan_ok=True)
    assert by_group(found.metrics, "ecce")[""] == pytest.approx(ecce(rows, rows.weight * 0 + 1))
    assert "had label" in by_group(found.checks, "separation", "reason")["a"]


def test_repeated_rows_of_one_person_add_no_evidence():
    rows = simulated(600).assign(person=range(600))
    once, repeated = audit(rows).metrics, audit(pd.concat([rows] * 6), person="person").metrics
    for metric in ("mean_score", "mean_label", "bias", "mae", "smd", "ecce"):
        assert by_group(repeated, metric, "ci_high") == pytest.approx(
            by_group(once, metric, "ci_high"), rel=0.01, nan_ok=True
        )


def test_a_segment_of_small_amounts_keeps_its_digits():
    rows = simulated()
    rows.loc[rows.sex == "f", ["score", "label"]] *= 1e6
    within, alone = audit(rows, segments="sex").metrics, audit(rows[rows.sex == "m"]).metrics
    for metric in ("smd", "ecce", "mean_label"):
        found = by_group(within[within.segment == "sex=m"], metric)
        assert found == pytest.approx(by_group(alone, metric), rel=1e-9, nan_ok=True)


def test_sums_add_up_and_give_the_same_means_on_any_scale():
    rows = simulated()
    exact = audit(rows).measured
    groups, scale = exact.groups, AmountScale.of(rows.score.to_numpy()[:50] * 3)

    def sums(part):
        slot = 6 * part.group.map("abc".index).to_numpy()
        return amount_totals(Rows.in_strata(slot, part.score.to_numpy(), amount=part.label.to_numpy()), 3, scale)

    total = (sums(rows[:1000]) + sums(rows[1000:])).map(groups.total)
    pooled = from_amount_sums(groups, exact.means, exact.totals, exact.rejected, total, scale)
    for name in ("mean_score", "mean_label", "residual", "mae"):
        assert pooled.means[name].value == pytest.approx(exact.means[name].value, rel=1e-9)
    assert (pooled.calibration.curves.ecce <= exact.calibration.curves.ecce * (1 + 1e-9)).all()


def pay(n, penalty, seed=0, *, is_graded):
    random = np.random.default_rng(seed)
    is_woman = random.random(n) < 0.5
    level = random.normal(-0.8 * is_woman)
    level = level.round().clip(-2, 2) if is_graded else level
    score = 40_000 * np.exp(0.3 * level + random.normal(0, 0.1, n)) - penalty * is_woman
    return pd.DataFrame({"group": np.where(is_woman, "f", "m"), "level": level, "score": score})


@pytest.mark.parametrize("is_graded", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("penalty", "status"), [(0, "pass"), (7000, "fail")])
def test_with_controls_the_gap_is_that_among_comparable_people(is_graded, penalty, status):
    rows = pay(6000, penalty, is_graded=is_graded)
    result = audit(rows, label=None, controls="level")
    assert by_group(result.metrics, "smd")["f"] > 0.6
    assert by_group(result.checks, "mean_gap", "status")["f"] == status
    gap = by_group(result.checks, "mean_gap", "observed")["f"]
    assert gap == pytest.approx(penalty / rows.score.std(), abs=0.03)
    if is_graded:
        expected = rows.level[rows.group == "f"].map(rows[rows.group == "m"].groupby("level").score.mean()).mean()
        assert gap == pytest.approx(
            (expected - rows.score[rows.group == "f"].mean()) / rows.score.std(ddof=0), abs=1e-9
        )


@pytest.mark.slow
def test_controls_give_the_same_in_any_order_and_direction_and_beside_a_threshold():
    rows = pay(3000, 5000, is_graded=False)
    plain = audit(rows, label=None, controls="level")
    turned = audit(rows.assign(score=1e9 - rows.score)[::-1], label=None, controls="level", favorable=0)
    shuffled = audit(rows.sample(frac=1, random_state=0), label=None, controls="level", threshold=35_000)
    gap = by_group(plain.metrics, "adjusted_smd")["f"]
    assert by_group(shuffled.metrics, "adjusted_smd")["f"] == pytest.approx(gap, abs=1e-9)
    assert by_group(turned.metrics, "adjusted_smd")["f"] == pytest.approx(gap, abs=0.01)
    assert by_group(shuffled.checks, "conditional_independence", "status")["f"] == "fail"
    assert plain.controls.accounts_for[0] == pytest.approx(by_group(plain.metrics, "smd")["f"] - gap, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    "write",
    [
        "{:,.2f}".format,
        lambda x: f"{'-' * (x < 0)}${abs(x):,.2f}",
        lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,")),
        lambda x: f"({-x:,.2f})" if x < 0 else f"{x:,.2f} ",
        lambda x: f" $ ({-x:,.2f})" if x < 0 else f" $ {x:,.2f} ",
        lambda x: f"{abs(x):,.2f}{'-' * (x < 0)}".translate(str.maketrans(",.", ".,")),
        lambda x: f"₹ {x:,.2f}".replace(",", "\N{NARROW NO-BREAK SPACE}"),
    ],
)
def test_amounts_are_read_as_people_save_them(tmp_path, write):
    rows = simulated(400)
    rows["label"] = (rows.label - 2000).round(2).mask(rows.index % 40 == 0)
    written = rows.assign(score=rows.score.map(write), label=rows.label.map(write, na_action="ignore"))
    written.to_csv(path := tmp_path / "amounts.csv", index=False, sep=";")
    np.testing.assert_allclose(audit(path).metrics.value, audit(rows).metrics.value, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "options", "amounts"),
    [
        (["(1,234)", "2,000", "5"], {"decimal": "."}, [-1234, 2000, 5]),
        (["($1,234)", " $ -   ", "$2,000.00"], {}, [-1234, 0, 2000]),
        (["1,23,456", "12,345", "(1,00,00,000.50)"], {}, [123_456, 12_345, -10_000_000.5]),
        (["-999", "20", "300"], {"known": "-999"}, [-999, 20, 300]),
        (["-999", "-20", "300"], {}, [-999, -20, 300]),
        (["-1", "2", "3"], {}, [-1, 2, 3]),
    ],
)
def test_amounts_are_read_as_ledgers_write_them(written, options, amounts):
    metrics = audit(pd.DataFrame({"group": list("abc"), "score": written}), label=None, **options).metrics
    assert [by_group(metrics, "mean_score")[name] for name in "abc"] == pytest.approx(amounts)


def test_a_blank_label_is_missing_unless_it_is_said_to_be_zero():
    rows = simulated(600)
    rows.loc[::3, "label"] = np.nan
    assert "missing_label = 0" in by_group(audit(rows).checks, "calibration", "reason")["a"]
    assert by_group(audit(rows, missing_label=0).metrics, "mean_label")[""] == pytest.approx(
        rows.label.fillna(0).mean()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        (lambda y: (y > 3000) * 1, {}, "only 0 and 1.*leave --task out"),
        (lambda y: y > 3000, {}, "leave --task out"),
        (lambda y: np.where(y > 3000, "yes", "no"), {}, "not a number.*leave --task out"),
        (lambda y: y, {"task": "binary", "label": None}, "--task regression"),
        (lambda y: y, {"task": "binary"}, "--task regression"),
        (lambda y: y, {"task": "binary", "raw_score": True}, "--task regression"),
        (lambda y: y, {"task": "binary", "threshold": 3000}, "--task regression"),
        (lambda y: y.mask(y > 9000, -999), {}, "below 0 where no other label is"),
        (lambda y: y.mask(y > 9000, -1), {}, "below 0 where no other label is"),
        (lambda y: y.map(lambda x: f"{'€' if x > 9000 else '$'}{x}"), {}, r"another currency than the usual \$"),
        (lambda y: y.map("(-{})".format), {}, "not a number"),
        (lambda y: y, {"checks": {"mean_gap": 500}}, "in standard deviations"),
        (lambda y: y.mask(y > 9000, np.inf), {}, "infinite"),
        (lambda y: y.mask(y > 9000, 9_999_999), {}, 'code for "no label"'),
    ],
)
def test_the_wrong_task_or_a_bad_amount_is_named(label, options, message):
    rows = simulated(600)
    with pytest.raises(InputError, match=message):
        audit(rows.assign(label=label(rows.label)), **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "check", "reason"),
    [
        ({"score": 5.5}, "mean_gap", "Everyone gets the same amount"),
        ({"label": 0.0}, "calibration", "Every outcome is the same amount"),
        ({"label": lambda rows: rows.score}, "error_ratio", "have no error"),
        ({"score": lambda rows: 100 - 1e-13 * (rows.group == "a")}, "mean_gap", "Everyone gets the same amount"),
        ({"label": lambda rows: rows.score * (1 + 3e-16 * (rows.group == "a"))}, "error_ratio", "have no error"),
        ({"label": lambda rows: rows.label * (rows.index < 3)}, "calibration", "how far amounts can stray"),
        ({"label": np.nan}, "calibration", "Labels may be incomplete"),
        ({"group": "a"}, "mean_gap", "no other group"),
    ],
)
def test_what_shows_nothing_is_inconclusive(change, check, reason):
    checks = audit(simulated(300).assign(**change)).checks
    assert by_group(checks, check, "status")["a"] == "inconclusive"
    assert reason in by_group(checks, check, "reason")["a"]


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "size"), [("98% zeros", 30), ("98% zeros", 100), ("log-normal, sigma 2", 30)])
def test_an_audit_too_small_to_show_its_tail_seldom_fails(shape, size):
    random, sizes = np.random.default_rng(0), (size, size)
    limits = {"calibration": 0.05 * deviation(shape), "mean_gap": 0.3, "error_ratio": 1.25}
    for world, checks in (
        (World(shape, sizes, (True, True), ecce=-0.05), {"calibration": "auto"}),
        (World(shape, sizes, (False, True), gap=0.3), {"mean_gap": 0.3}),
        (World(shape, sizes, (False, True), -0.05, 0.3, 1.25), limits),
    ):
        assert audits_that_fail(verdicts(draw(world, 600, random), checks)) <= 30


@pytest.mark.slow
def test_plain_harm_still_fails_in_a_small_audit_or_with_one_amount_for_each_group():
    rows = simulated(600)
    tariff = audit(rows.assign(score=np.where(rows.group == "a", 100, 200)), label=None)
    assert by_group(tariff.checks, "mean_gap", "status") == {"a": "fail", "b": "pass", "c": "pass"}
    assert "mean_gap 0.3 (a gap of 1" in " ".join(str(tariff).split())
    random, is_a = np.random.default_rng(0), rows.group[:120] == "a"
    label = random.normal(0, 1, 120)
    centred = audit(rows[:120].assign(label=label, score=label + random.normal(0, 0.5, 120) - 4 * is_a)).checks
    assert [by_group(centred, name, "status")["a"] for name in ("calibration", "mean_gap")] == ["fail", "fail"]


def test_a_check_whose_controls_were_not_measured_is_refused():
    with pytest.raises(InputError, match="mean_gap compares people who are alike"):
        judge(audit(simulated(100)).measured, spec_from(**OPTIONS, controls="sex"))


@pytest.mark.slow
def test_no_count_of_rows_is_given_for_a_figure_on_its_tolerance():
    rows = simulated(900)
    ecce = by_group(audit(rows).metrics, "ecce")["b"]
    near = audit(rows[rows.group == "b"], checks={"calibration": 0.995 * ecce}).judgement
    assert not rows_to_settle(near.checks["calibration"]).any()
    assert all("is on the tolerance" in each for each in reasons_of(near, near.checks["calibration"]))
    found = near.checks["calibration"]
    few = replace(near, checks={"calibration": found.undecided(found.group >= 0, Cause.TOO_FEW)})
    assert "the figure is on the tolerance" in doubt_lines(few, few)[-1]


def test_two_errors_that_happen_to_be_alike_pass_nobody():
    rows = pd.DataFrame({"group": ["a", "b"], "score": [10, 20], "label": [12, 22.01]})
    assert set(by_group(audit(rows).checks, "error_ratio", "status").values()) == {"inconclusive"}


def test_compliance_tables_need_a_threshold():
    with pytest.raises(InputError, match="Without a threshold, the compliance tables"):
        audit(simulated(300)).adverse_impact()
    assert audit(simulated(300), threshold=3000).adverse_impact().rows


@pytest.mark.slow
def test_the_compliance_command_takes_a_threshold_on_an_amount(tmp_path, capsys):
    rows = simulated(300)
    rows.to_csv(file := tmp_path / "rows.csv", index=False)
    command = ["compliance", str(file), "--task", "regression", "--score", "score", "--group", "group"]
    assert dispatch([*command, "--threshold", "3000", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out) == json.loads(
        json.dumps(audit(rows, threshold=3000).adverse_impact().rows)
    )
    assert dispatch(command) == 2 and "Without a threshold" in capsys.readouterr().err


def test_few_people_or_one_who_holds_the_total_are_withheld():
    rows = simulated(900)
    few = rows[:4].assign(group="few", score=9000.0)
    one_claim = rows[:40].assign(group="one claim", label=[80_000.0, *[0.0] * 39])
    result = audit(pd.concat([rows, few, one_claim]))
    safe = disclose(result.measured, result.judgement, 11).redact(result.judgement)
    few, one_claim = (safe.groups.names.index(f"group={name}") for name in ("few", "one claim"))
    for metric in ("mean_score", "smd", "mean_label", "bias", "mae", "rmse", "ecce"):
        assert np.isnan(safe.metrics[metric].value[few])
        assert np.isnan(safe.metrics[metric].value[one_claim]) or metric in ("mean_score", "smd")
    assert np.isfinite(safe.metrics["mae"].value).any()


@pytest.mark.slow
def test_one_score_that_could_be_read_from_the_spread_is_withheld():
    rows = simulated()
    rows.loc[rows.group.eq("a").idxmax(), "score"] = 3_141_592
    result = audit(rows, label=None)
    safe = disclose(result.measured, result.judgement, 11).redact(result.judgement)
    assert np.isfinite(safe.metrics["mean_score"].value).all() and np.isnan(safe.metrics["mean_score"].high).all()
    # Any gap in standard deviations, beside the two means, gives everyone's standard deviation.
    assert np.isnan(safe.metrics["smd"].value).all() and np.isnan(safe.checks["mean_gap"].observed).all()


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_groups_at_the_tolerance_seldom_fail_or_pass(shape):
    random, sizes, behind = np.random.default_rng(0), (600, 30, 30, 30), (False, True, True, True)
    limits = {"calibration": 0.4 * deviation(shape), "mean_gap": 0.3, "error_ratio": 2.0}
    for world in (World(shape, sizes, behind, ecce=-0.4), World(shape, sizes, behind, 0.4, 0.3, 2.0)):
        checks = limits if world.gap else {"calibration": limits["calibration"]}
        judgement = verdicts(draw(world, 300, random), checks)
        assert audits_that_fail(judgement) <= 15
        for found in judgement.checks.values():
            assert np.mean(found.status[judgement.groups.codes[found.group, 0] > 0] == "pass") <= 0.05


@pytest.mark.slow
def test_expectations_give_the_verdicts_of_an_audit():
    import great_expectations as gx

    from fairmon.checks.expectations import expectation_for

    rows = simulated()
    source = gx.get_context(mode="ephemeral").data_sources.add_pandas("rows").add_dataframe_asset("rows")
    batch = source.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": rows})
    for check in spec_from(**OPTIONS).tolerances:
        assert not batch.validate(expectation_for(check, tolerance="auto", **OPTIONS)).success
        assert batch.validate(
            expectation_for(check, tolerance=3000 if check == "calibration" else 9, **OPTIONS)
        ).success


@pytest.mark.parametrize("seed", range(4))
def test_long_walks_skip_no_block_that_matters(seed, monkeypatch):
    monkeypatch.setattr("fairmon.metrics.amounts.curves.BLOCK", 100)
    random, n = np.random.default_rng(seed), 4000
    rows = pd.DataFrame(
        {"group": random.choice(list("abc"), n, p=[0.7, 0.29, 0.01]), "sex": random.choice(list("fm"), n)}
    )
    rows["score"] = (random.normal(0, 1, n) + 3 * (rows.sex == "f")).round(seed + 1)
    rows["label"] = rows.score + random.standard_t(2, n)
    found = by_group(audit(rows, groups=["group", "sex"]).metrics, "ecce")
    for name, part in [("", rows), *rows.groupby("group"), *rows.groupby("sex")]:
        assert found[name] == pytest.approx(ecce(part, np.ones(len(part))), rel=1e-9)
