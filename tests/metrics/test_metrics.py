import runpy

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn
from sklearn.calibration import calibration_curve

import fairmon
from fairmon.metrics.arrays import order_of
from fairmon.metrics.groups import Groups
from fairmon.metrics.intervals import range_quantile
from fairmon.metrics.kernel import measure
from fairmon.metrics.people import person_sums
from fairmon.metrics.rows import NOBODY, STATES, Rows
from fairmon.metrics.totals import BIN_EDGES, score_bin
from tests import oracles
from tests.support import COLUMNS, assert_same, pick, simulated_log

CURVES = ("ecce", "ecce_mad", "kce", "msce")
scores = st.sampled_from([0.0, 0.1, 0.5, 1.0]) | st.floats(0, 1)
rows = st.tuples(st.integers(0, 1), scores, st.sampled_from([0.0, 0.5, 1.0, 7.0]), st.sampled_from("ab"))


def groups_of(frame, attributes):
    yield [], frame
    for family in [*([name] for name in attributes), attributes]:
        yield from ((list(values), part) for values, part in frame.groupby(family))


def test_a_case_worked_by_hand():
    # Residuals by score: -0.2, then 1 - 0.5 + 0 - 0.5 = 0 for the tie, then +0.1. The path is 0, -0.2, -0.2, -0.1.
    y, s = [0, 1, 0, 1], [0.2, 0.5, 0.5, 0.9]
    assert fairmon.metrics.ecce(y, s) == pytest.approx(0.2 / 4)
    assert fairmon.metrics.kce(y, s) == pytest.approx(np.sqrt(0.04 + 0.01 - 0.04 * np.exp(-0.7)) / 4)


@pytest.mark.slow
@given(st.lists(rows, min_size=1, max_size=12).filter(lambda found: any(row[2] for row in found)))
def test_functions_and_audits_follow_the_definitions(found):
    frame = pd.DataFrame(found, columns=["label", "score", "w", "race"])
    metrics = fairmon.audit(frame, groups="race", weight="w", **COLUMNS).metrics
    for values, part in [([], frame), *(([race], part) for race, part in frame.groupby("race"))]:
        y, s, w = part[["label", "score", "w"]].to_numpy().T
        for name in CURVES:
            value = pick(metrics, values, metric=name).value
            if not w.any():
                assert np.isnan(value)
                continue
            expected = getattr(oracles, name)(y, s, w)
            # A square root turns rounding at zero into 1e-8.
            assert value**2 == pytest.approx(expected**2, abs=1e-10)
            assert getattr(fairmon.metrics, name)(y, s, w) ** 2 == pytest.approx(expected**2, abs=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("n", "digits"), [(40, 1), (3000, 17), (150_000, 3), (150_000, 0), (150_000, 17)])
def test_calibration_metrics_equal_the_reference(shared, n, digits, weight):
    reference = runpy.run_path(shared / "tools" / "reference.py")
    frame = simulated_log(n, shift=0.3)
    frame = frame.assign(
        score=frame.score.round(digits).clip(0.001, 0.999), w=np.exp(frame.x.sample(frac=1, random_state=0).values)
    )
    metrics = fairmon.audit(frame, groups=["race", "sex"], weight=weight, **COLUMNS).metrics
    # The reference's KCE is quadratic in the distinct scores.
    names = [name for name in (*CURVES, "ecce_pvalue") if name != "kce" or frame.score.nunique() <= 3000]
    for values, part in groups_of(frame, ["race", "sex"]):
        arrays = part.label, part.score, part[weight] if weight else None
        for name in names:
            expected = pytest.approx(reference[name](*arrays), abs=1e-9)
            assert pick(metrics, values, metric=name).value == expected
            assert getattr(fairmon.metrics, name)(*arrays) == expected


def test_a_group_walked_in_many_blocks_equals_its_pooled_rows():
    frame = simulated_log(200_000, shift=0.3).round({"score": 2})
    pooled = frame.groupby(["label", "score"]).size().reset_index(name="w")
    for name in CURVES:
        expected = getattr(oracles, name)(*pooled[["label", "score", "w"]].to_numpy().T)
        assert getattr(fairmon.metrics, name)(frame.label, frame.score) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("weight", [None, "w"])
def test_rates_equal_fairlearn_and_scikit_learn(weight):
    frame = simulated_log(4000, shift=0.5).round({"score": 2}).assign(w=np.linspace(0.1, 5, 4000))
    metrics = fairmon.audit(frame, groups=["race", "sex"], weight=weight, threshold=0.4, **COLUMNS).metrics
    for values, part in groups_of(frame, ["race", "sex"]):
        y, s, decided = part.label, part.score, (part.score > 0.4).astype(int)
        w = {"sample_weight": part[weight] if weight else None}
        expected = {
            "selection_rate": fairlearn.selection_rate(y, decided, **w),
            "tpr": fairlearn.true_positive_rate(y, decided, **w),
            "fpr": fairlearn.false_positive_rate(y, decided, **w),
            "fnr": fairlearn.false_negative_rate(y, decided, **w),
            "base_rate": fairlearn.mean_prediction(y, y, **w),
            "mean_score": fairlearn.mean_prediction(y, s, **w),
            "ppv": sklearn.precision_score(y, decided, **w),
            "fdr": 1 - sklearn.precision_score(y, decided, **w),
            "npv": sklearn.precision_score(y, decided, pos_label=0, **w),
            "accuracy": sklearn.accuracy_score(y, decided, **w),
            "auc": sklearn.roc_auc_score(y, s, **w),
            "brier": sklearn.brier_score_loss(y, s, **w),
            "log_loss": sklearn.log_loss(y, s.clip(1e-15, 1 - 1e-15), **w),
        }
        for name, value in expected.items():
            assert pick(metrics, values, metric=name).value == pytest.approx(value, abs=1e-9), name


def test_ece_bins_as_scikit_learn_does_with_scores_on_the_edges():
    frame = simulated_log(2000)
    frame["score"] = (frame.score * 20).round() / 20
    observed, expected = calibration_curve(frame.label, frame.score, n_bins=10, strategy="uniform")
    sizes = np.bincount(np.searchsorted(np.arange(1, 10) / 10, frame.score))
    ece = pick(fairmon.audit(frame, groups="race", **COLUMNS).metrics, [], metric="ece").value
    assert ece == pytest.approx(np.abs(observed - expected) @ sizes / 2000, abs=1e-12)


def test_the_bin_lookup_is_exact_beside_every_edge():
    near = np.concatenate([[0.0], BIN_EDGES, np.nextafter(BIN_EDGES, 0), np.nextafter(BIN_EDGES[:-1], 1)])
    assert (score_bin(near) == np.searchsorted(BIN_EDGES, near)).all()


def test_log_loss_clips_certain_mistakes():
    frame = pd.DataFrame({"score": [0.0, 1.0], "label": [1, 0], "race": "A"})
    value = pick(fairmon.audit(frame, groups="race", **COLUMNS).metrics, [], metric="log_loss").value
    assert value == pytest.approx(-np.log(1e-15))


def test_row_order_and_the_scale_of_weights_change_nothing():
    frame = simulated_log(5000).round({"score": 1}).assign(w=np.linspace(0.1, 5, 5000))
    untouched = frame.copy()
    first = fairmon.audit(frame, groups=["race", "sex"], weight="w", **COLUMNS)
    other = frame.sample(frac=1, random_state=1).eval("w = w * 1e6")
    second = fairmon.audit(other, groups=["race", "sex"], weight="w", **COLUMNS)
    assert_same(first.metrics, second.metrics)
    assert_same(first.checks, second.checks)
    assert frame.equals(untouched)


def test_two_columns_crossed_equal_one_merged_column():
    frame = simulated_log().assign(both=lambda rows: rows.race + rows.sex)
    crossed = fairmon.audit(frame, groups=["race", "sex"], **COLUMNS).metrics
    merged = fairmon.audit(frame, groups="both", **COLUMNS).metrics
    figures = ["metric", "value", "ci_low", "ci_high", "n"]
    assert_same(*(table[figures].tail(6 * 21).reset_index(drop=True) for table in (crossed, merged)))


def test_each_group_appears_once_and_other_crossings_can_be_asked_for():
    frame = simulated_log()
    metrics = fairmon.audit(frame, groups=["sex", "race", "segment"], crossings=[["race", "sex"]], **COLUMNS).metrics
    families = metrics.query("metric == 'base_rate'").groupby(metrics.attributes.map(tuple)).n.sum()
    assert set(families.index) == {(), ("sex",), ("race",), ("segment",), ("sex", "race"), ("sex", "race", "segment")}
    assert (families == len(frame)).all()


def test_what_one_class_leaves_undefined_is_null():
    metrics = fairmon.audit(simulated_log(200).assign(label=0), groups="race", **COLUMNS).metrics
    undefined = set(metrics[metrics.value.isna() & metrics.attributes.map(bool)].metric)
    assert undefined == {"tpr", "fnr", "auc"}


def test_ten_identical_rows_a_person_are_worth_one():
    once = simulated_log(800)
    alone = fairmon.audit(once, groups="race", **COLUMNS).metrics
    repeated = fairmon.audit(pd.concat([once] * 10), groups="race", person="id", **COLUMNS).metrics
    assert_same(alone.drop(columns="n"), repeated.drop(columns="n"))


@pytest.mark.parametrize("weight", [None, "w"])
def test_intervals_cover_the_truth(weight):
    # 400 groups drawn from one population, whose own figures stand in for the truth.
    frame = simulated_log(160_000).eval("score = score ** 1.2").assign(sample=np.arange(160_000) % 400)
    frame["w"] = np.random.default_rng(1).lognormal(0, 0.7, len(frame))
    metrics = fairmon.audit(frame, groups="sample", weight=weight, **COLUMNS).metrics
    truth = metrics[~metrics.attributes.map(bool)].set_index("metric").value
    samples = metrics[metrics.attributes.map(bool) & metrics.ci_low.notna() & (metrics.metric != "impact_ratio")]
    target = samples.metric.map(truth)
    coverage = ((samples.ci_low <= target) & (target <= samples.ci_high)).groupby(samples.metric).mean()
    assert len(coverage) == 18
    assert coverage.min() >= 0.91, coverage


def test_range_quantile_matches_simulated_brownian_motion():
    paths = np.random.default_rng(0).normal(size=(4000, 2000)).cumsum(axis=1) / np.sqrt(2000)
    assert np.mean(np.ptp(paths, axis=1) > range_quantile(0.05)) == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [0.5, 1.2]), "y_prob: 1 of 2 values"),
        (([0, 1], [0.5, np.nan]), "y_prob: 1 of 2 values"),
        (([0, 2], [0.5, 0.5]), "y_true: 1 of 2 values"),
        (([0, 1], [0.5]), "numbers of rows differ"),
        (([], []), "at least one row"),
        (([0, 1], [0.5, 0.5], [1, -1]), "sample_weight"),
        (([0, 1], [0.5, 0.5], [0, 0]), "every weight is zero"),
        ((pd.Series([0, 1]), pd.Series([0.1, 0.9], index=[1, 0])), "different indexes"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(fairmon.InputError, match=message):
        fairmon.metrics.ecce(*arguments)


@pytest.mark.parametrize("scale", [1e200, 1e-200, 1e307, 1e-310])
def test_weights_at_the_ends_of_the_float_range_change_nothing(scale):
    frame = simulated_log(500).assign(w=np.arange(500) % 8, person=np.arange(500) // 3)
    options = {"groups": "race", "weight": "w", "person": "person", **COLUMNS}
    first, second = (fairmon.audit(rows, **options) for rows in (frame, frame.assign(w=frame.w * scale)))
    assert_same(first.metrics, second.metrics)
    assert_same(first.checks, second.checks)
    assert fairmon.metrics.kce(frame.label, frame.score, frame.w * scale) == pytest.approx(
        pick(first.metrics, [], metric="kce").value
    )


@pytest.mark.parametrize("spread", [1, 2**20, 2**63])
def test_order_of_sorts_keys_that_differ_only_in_their_last_bits(spread):
    random = np.random.default_rng(0)
    keys = random.choice(random.integers(0, spread, 3000, np.uint64), 9000) + random.integers(0, 9, 9000, np.uint64)
    order = order_of(keys)
    assert (np.sort(order) == np.arange(9000)).all()
    assert (keys[order] == np.sort(keys)).all()


@pytest.mark.slow
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("digits", [17, 7])
def test_a_group_too_large_to_keep_its_whole_path_is_still_exact(weight, digits):
    random = np.random.default_rng(0)
    s, w = random.random(1_500_000).round(digits), random.lognormal(size=1_500_000)
    y = (random.random(len(s)) < s**1.1).astype(int)
    frame = pd.DataFrame({"score": s, "label": y, "w": w, "g": 0})
    metrics = fairmon.audit(frame, groups="g", weight=weight, **COLUMNS).metrics
    w = w if weight else np.ones(len(s))
    sums = pd.DataFrame({"mass": w, "outcome": w * y, "residual": w * (y - s)}).groupby(s).sum() / w.sum()
    mass, outcome, residual = np.insert(sums.cumsum().to_numpy(), 0, 0, axis=0).T.copy()

    def binned(path, bins):
        return np.diff(np.interp(np.linspace(0, 1, bins + 1), mass, path)) * bins

    bins = next(bins for bins in range(1, 1000) if (np.diff(binned(outcome, bins + 1)) < -1e-9).any())
    assert bins > 50
    for name, expected in {"ecce": np.ptp(residual), "msce": np.sqrt(np.mean(binned(residual, bins) ** 2))}.items():
        assert pick(metrics, [], metric=name).value == pytest.approx(expected, abs=1e-11)


def random_rows(n, n_parts, random, weighted=True):
    """Rows of people who move between cells and parts, with the groups that they form and the same as a frame."""
    cells = np.array([(part, a, b) for part in range(n_parts) for a in range(3) for b in range(2)])
    groups = Groups.of_cells(("a", "b"), [], [(), (0,), (1,), (0, 1)], cells[:, 0], cells[:, 1:])
    slot, score = random.integers(0, len(cells) * STATES, n), random.random(n).round(5)
    weight = random.integers(0, 4, n) * 1.0 if weighted else None
    person = np.where(random.random(n) < 0.1, NOBODY, random.integers(0, n // 5, n, np.uint64))
    frame = pd.DataFrame({"cell": slot // STATES, "label": slot % STATES // 2, "decision": slot % 2, "score": score})
    frame = frame.assign(
        w=1.0 if weight is None else weight, person=np.where(person == NOBODY, -1 - np.arange(n), person)
    )
    return Rows.in_strata(slot, score, weight, person), groups, frame


@pytest.mark.parametrize(("n", "n_parts", "weighted"), [(900, 3, True), (80_000, 1, False), (80_000, 3, True)])
def test_sums_over_people_follow_their_definition(n, n_parts, weighted):
    rows, groups, frame = random_rows(n, n_parts, np.random.default_rng(0), weighted)
    means = measure(rows, groups, np.zeros(6 * n_parts, int), probabilities=True).means
    sums = dict(zip(means, person_sums(rows, groups, means, probabilities=True), strict=True))
    cases = {
        "mean_score": frame.eval("x = score"),
        "fpr": frame.query("label == 0").eval("x = decision"),
        "residual": frame.query("label < 2").eval("x = label - score"),
    }
    for name, chosen in cases.items():
        every = pd.concat(chosen.assign(group=of_cell[chosen.cell]) for of_cell in groups.of_cell)
        every["deviation"] = every.w * (every.x - means[name].value[every.group])
        people = every.groupby(["group", "person"])[["w", "deviation"]].sum()
        expected = (people**2).assign(n=people.w > 0).groupby("group").sum()
        np.testing.assert_allclose(sums[name].T, expected.to_numpy(), rtol=1e-10)


def test_parts_measured_together_equal_each_alone():
    rows, groups, frame = random_rows(70_000, 40, np.random.default_rng(1))
    curves = measure(rows, groups, np.zeros(240, int), probabilities=True).calibration.curves
    for group in range(0, len(groups), 37):
        part = frame[(groups.of_cell[groups.family[group]][frame.cell] == group) & (frame.label < 2)]
        for name in CURVES:
            expected = getattr(fairmon.metrics, name)(part.label, part.score, part.w)
            assert getattr(curves, name)[group] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(("n", "stretch"), [(3000, 1), (90_000, 1), (3000, 300)])
def test_raw_scores_count_only_by_their_order(n, stretch):
    frame = simulated_log(n, shift=0.5).assign(w=np.linspace(0.1, 5, n))
    points = np.sign(frame.x.round(3)) * 10 ** (stretch * np.tanh(frame.x.round(3).abs()) - stretch / 2)
    result = fairmon.audit(frame.assign(score=points), groups="race", weight="w", raw_score=True, **COLUMNS)
    counts = points.map(points.value_counts())
    levels = min(n // 100, 100)
    level = ((points.rank(method="max") - counts / 2) * levels / n).astype(int)
    pooled = (frame.w * frame.label).groupby(level).transform("sum") / frame.w.groupby(level).transform("sum")
    for race, part in frame.groupby("race"):
        auc = sklearn.roc_auc_score(part.label, points[part.index], sample_weight=part.w)
        assert pick(result.metrics, [race], metric="auc").value == pytest.approx(auc, abs=1e-10)
        gap = fairmon.metrics.ecce(part.label, pooled[part.index], part.w)
        assert pick(result.checks, [race], check_name="predictive_parity").observed == pytest.approx(gap, abs=1e-10)
