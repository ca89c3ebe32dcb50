"""Each analysis, on a planted cause and on rows with none."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import fairmon
from fairmon import explain, interventions
from fairmon.explain.quantiles import quantile_means
from tests.simulation.applicants import FEATURES, OPTIONS, applicants, scored
from tests.support import pick

ROWS = applicants(12_000)
IS_B = ROWS.race == "B"
POORER = scored(ROWS.assign(income=ROWS.income - 10 * IS_B))
B = {"focus": {"race": "B"}}
LATER = ROWS.ts >= "2026-01-31"
PERIODS = {"time": "ts", "since": "2026-01-31"}


def trained(rows, columns, **options):
    inputs = rows[columns].astype({name: "category" for name in columns if rows[name].dtype.kind not in "fib"})
    model = xgb.XGBClassifier(n_estimators=15, max_depth=3, enable_categorical=True, **options).fit(inputs, rows.label)
    return model, inputs


def assert_adds_up(found, gap):
    by_quantile = found["quantile_attributions"].groupby("quantile").attribution.sum()
    assert by_quantile.to_numpy() == pytest.approx(found["quantiles"][gap].to_numpy(), abs=1e-12)
    for table in ("attributions", "largest_attributions"):
        assert found[table].attribution.sum() == pytest.approx(found.figures[gap], abs=1e-12)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 3)), min_size=1, max_size=20), st.integers(1, 5))
def test_quantile_means_equal_those_of_repeated_rows(pairs, bins):
    score, weight = np.array(pairs, float).T
    repeated = np.sort(np.repeat(score, weight.astype(int) * bins)).reshape(bins, -1)
    assert quantile_means(score, weight, score[:, None], bins)[:, 0] == pytest.approx(repeated.mean(axis=1))


def test_qdd_from_the_models_own_shap_values_leaves_nothing_over():
    rows = POORER[:4000]
    model, inputs = trained(rows, FEATURES)
    found = explain.qdd(rows, groups="race", model=model, weight="weight", **B)
    scores = model.predict_proba(inputs)[:, 1]
    means = [np.average(scores[rows.race == race], weights=rows.weight[rows.race == race]) for race in "BA"]
    assert found.figures["qdd"] == pytest.approx(means[0] - means[1])
    assert_adds_up(found, "qdd")
    assert found["quantile_attributions"].query("feature == '(not attributed)'").attribution.abs().max() < 1e-5
    assert "comes mostly from income" in found.cause and "model's own SHAP" in str(found)


def test_a_surrogate_finds_the_feature_and_says_what_it_cannot_show():
    found = explain.qdd(POORER, **OPTIONS, **B)
    assert_adds_up(found, "qdd")
    assert found["attributions"].iloc[0][["feature", "explained"]].tolist() == ["income", pytest.approx(1, abs=0.1)]
    assert "cannot show which ones the model uses" in " ".join(found.summary)


def test_a_model_that_did_not_give_the_scores_is_not_credited_with_them():
    model, _ = trained(POORER[:2000], ["debt", "income"])
    text = " ".join(explain.qdd(POORER.assign(score=POORER.score**3), **OPTIONS, **B, model=model).summary)
    assert "not the model that scored these rows" in text and "surrogate" in text


def test_qpd_recommends_the_candidate_behind_the_gap_and_not_the_most_predictive():
    random = np.random.default_rng(1)
    rows = ROWS.assign(gig=random.random(len(ROWS)) < np.where(IS_B, 0.6, 0.05), tenure=random.normal(size=len(ROWS)))
    rows = scored(rows, missed=-1.2 * rows.gig + rows.tenure)
    found = explain.qpd(rows, **OPTIONS, **B, candidates=["tenure", "gig"])
    assert found.figures["recommended"] == "gig" and "Add gig" in found.cause
    assert found.figures["qpd"] == pytest.approx(-0.11, abs=0.03)
    assert_adds_up(found, "qpd")


def test_qpd_recommends_nothing_when_no_candidate_accounts_for_the_gap():
    found = explain.qpd(scored(ROWS, missed=-0.7 * IS_B), **OPTIONS | {"features": "income"}, **B, candidates="noise")
    assert found.figures["recommended"] is None and "None of the features" in found.cause


@pytest.mark.parametrize("options", [{}, {"raw_score": True, "score": "points"}])
def test_different_scores_with_the_same_outcomes_are_no_qpd(options):
    rows = scored(ROWS.assign(income=ROWS.income - 25 * IS_B)).eval("points = 300 - 500 * score")
    found = explain.qpd(rows, **OPTIONS | options | {"features": ()}, **B, quantiles=2)
    assert not found.found and rows.label[IS_B].mean() < rows.label[~IS_B].mean() - 0.25


def test_nothing_is_found_where_nothing_is_planted():
    result = explain.explain(ROWS, **OPTIONS, **PERIODS)
    assert set(result.findings) == {"changes", "slices", "qpd", "qdd", "proxies", "thresholds"}
    assert not result.problems and not any(finding.found for finding in result.findings.values())
    assert str(result).startswith("No check fails")


@pytest.mark.parametrize("form", ["text", "coded", "one-hot", "renamed"])
def test_a_swap_changes_the_decisions_that_it_should_however_the_attribute_is_coded(form):
    rows = scored(ROWS[:3000], missed=-1.5 * IS_B[:3000])

    def coded(frame):
        is_b = (frame.race == "B").astype(int)
        return frame.assign(race_A=1 - is_b, race_B=is_b, RAC1P=is_b + 1, race=is_b if form == "coded" else frame.race)

    columns = ["income", *{"one-hot": ["race_A", "race_B"], "renamed": ["RAC1P"]}.get(form, ["race"])]
    model, inputs = trained(coded(rows), columns)
    flipped = coded(rows.assign(race=rows.race.map({"A": "B", "B": "A"})))[columns].astype(inputs.dtypes)
    expected = (model.predict(inputs) != model.predict(flipped)).mean()
    found = explain.anti_classification(coded(rows), model=model, groups="race")
    assert found.figures["changed"] == pytest.approx(expected) and expected > 0.2


def test_a_blind_model_changes_no_decision_and_one_that_takes_groups_does(tmp_path):
    rows = scored(ROWS[:2000], missed=-1.5 * IS_B[:2000])
    base = interventions.PlainXGBClassifier(n_estimators=10)
    models = {"blind": interventions.CalibratedClassifier(base), "aware": interventions.GroupCalibrator(base)}
    changed = {}
    for name, model in models.items():
        model.set_params(random_state=0).fit(rows[FEATURES], rows.label, sensitive_features=rows[["race"]])
        interventions.save_model(model, tmp_path / f"{name}.json")
        result = explain.explain(
            rows, model=tmp_path / f"{name}.json", groups="race", only=["anti_classification", "qdd"]
        )
        changed[name] = result["anti_classification"].figures["changed"]
        assert_adds_up(result["qdd"], "qdd")
    assert changed["blind"] == 0 and changed["aware"] > 0.2


def test_proxies_are_ranked_on_held_out_rows():
    random = np.random.default_rng(2)
    rows = POORER.assign(
        postcode=np.where(random.random(len(ROWS)) < np.where(IS_B, 0.8, 0.1), "E1", "W1"),
        agent=random.integers(0, 50, len(ROWS)).astype(str),
    ).assign(agent=lambda frame: "agent " + frame.agent)
    found = explain.proxies(rows, groups="race", features=[*FEATURES, "postcode", "agent"])["features"]
    assert found[found.is_proxy].feature.tolist() == ["(all together)", "postcode", "income"]
    auc = found.set_index("feature").auc
    assert auc["postcode"] == pytest.approx(roc_auc_score(IS_B, rows.postcode == "E1"), abs=0.015)
    assert auc["income"] == pytest.approx(roc_auc_score(IS_B, -rows.income), abs=0.02)
    assert auc["agent"] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("missed", "words"),
    [
        (-1.5 * ((ROWS.region == "islands") & (ROWS.channel == "broker")), "region = islands and channel = broker"),
        (1.2 * ROWS.noise.isna(), "noise is missing"),
        (-1.0 * ROWS.region.isin(["east", "west"]), "region in (east, west)"),
    ],
)
def test_a_planted_slice_is_named(missed, words):
    rows = scored(ROWS, missed=missed)
    (found,) = explain.hidden_slices(rows, **OPTIONS)["slices"].itertuples()
    assert found.slice.replace("west, east", "east, west") == words
    assert found.ci_low < (rows.label - rows.score)[missed != 0].mean() < found.ci_high


@pytest.mark.parametrize(
    ("world", "options"),
    [({}, {}), ({"intercept": -5}, {}), ({}, {"weight": "weight"}), ({"repeats": 10}, {"person": "person"})],
)
def test_a_calibrated_model_has_no_slices(world, options):
    runs = (explain.hidden_slices(applicants(4000, seed, **world), **OPTIONS, **options) for seed in range(4))
    assert not any(found.found for found in runs)


def test_a_model_that_is_off_everywhere_has_no_slices():
    rows = ROWS.assign(score=ROWS.score * 0.8)
    assert not explain.hidden_slices(rows.assign(label=(rows.luck < rows.score + 0.1) * 1), **OPTIONS).found


BROKER = ROWS.assign(channel=ROWS.channel.mask(LATER & (ROWS.index % 3 > 0), "broker"))
CHANGES = {
    "outcomes": (scored(ROWS, missed=-0.6 * LATER), {}, "Outcomes changed"),
    "applicants": (scored(ROWS.assign(income=ROWS.income - 8 * LATER)), {}, "the median income went from"),
    "mix": (scored(BROKER, missed=-1.5 * (BROKER.channel == "broker")), {}, "channel = broker went from"),
    "scores": (scored(ROWS, intercept=0.6 * LATER), {}, "though no feature moved"),
    "decisions": (ROWS.assign(made=ROWS.score > 0.5 + 0.1 * LATER), {"decision": "made"}, "decision rule changed"),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_what_changed_tells_the_kinds_of_change_apart(kind):
    rows, options, words = CHANGES[kind]
    found = explain.what_changed(rows, **OPTIONS, **PERIODS, **options)
    assert list(found.figures["kinds"]) == [kind] and words in found.cause
    outcome = found["rates"].iloc[0]
    assert outcome.from_scores + outcome.at_same_score == pytest.approx(
        rows.label[LATER].mean() - rows.label[~LATER].mean()
    )
    moved = {"applicants": ["income"], "mix": ["channel"]}.get(kind, [])
    assert found["features"].query("moved").feature.tolist() == moved


def test_causes_are_ranked_by_what_they_explain():
    def kinds(rows):
        return list(explain.what_changed(rows, **OPTIONS, **PERIODS).figures["kinds"])

    def with_lost_income(rows):
        return rows.assign(
            score=scored(rows.assign(income=rows.income.mask(LATER, 30))).score, income=rows.income.mask(LATER)
        )

    assert kinds(with_lost_income(ROWS)) == ["input"]
    assert kinds(with_lost_income(scored(ROWS, missed=0.6 * LATER))) == ["input", "outcomes"]
    # No score depends on this one.
    assert kinds(scored(ROWS.assign(noise=ROWS.noise.mask(LATER)), missed=0.6 * LATER)) == ["outcomes", "input"]
    rescored = ROWS.assign(score=scored(ROWS, intercept=0.6 * LATER).score)
    assert kinds(rescored) == ["scores"]


@pytest.mark.parametrize("columns", [["label"], [*FEATURES, "score"]])
def test_a_misaligned_join_is_found_though_no_mean_moves(columns):
    rows, misjoined = ROWS.copy(), LATER & IS_B
    rows.loc[misjoined, columns] = (
        rows.loc[misjoined, columns].sample(frac=1, random_state=0).set_axis(rows.index[misjoined])
    )
    found = explain.what_changed(rows, **OPTIONS, **PERIODS, **B)
    assert list(found.figures["kinds"]) == ["outcomes"] and "joined to their own" in found.cause
    later = rows[misjoined]
    assert found.figures["explained"]["outcomes"]["calibration"] == pytest.approx(
        fairmon.metrics.ecce(later.label, later.score), abs=0.02
    )


def test_scores_that_gained_in_power_are_not_put_down_to_a_join():
    rows = scored(ROWS, missed=LATER * (ROWS.income - 50) / 15)
    found = explain.what_changed(rows, **OPTIONS, **PERIODS)
    assert "at scores around" in found.cause and "joined" not in found.cause


def test_a_change_in_the_mix_of_groups_is_named():
    rows = ROWS.assign(race=ROWS.race.mask(LATER & (ROWS.index % 2 == 0), "B"))
    assert "race = B went from" in explain.what_changed(rows, **OPTIONS, **PERIODS).cause


def test_a_feature_that_went_missing_is_named():
    rows = ROWS.assign(debt=ROWS.debt.mask(LATER & IS_B))
    assert "debt is missing went from 0.0% to 100.0%" in explain.what_changed(rows, **OPTIONS, **PERIODS, **B).cause


@pytest.mark.parametrize("options", [{}, {"purpose": "punitive", "weight": "weight"}])
def test_each_threshold_gives_the_audits_verdicts(options):
    options = {"score": "score", "label": "label", "groups": "race", **options}
    found = explain.thresholds(POORER, at=[0.2, 0.6], **options)
    for threshold, rows in found["checks"].groupby("threshold"):
        audit = fairmon.audit(POORER, threshold=threshold, **options)
        accuracy = found["thresholds"].set_index("threshold").accuracy[threshold]
        assert accuracy == pytest.approx(pick(audit.metrics, [], metric="accuracy").value)
        for row in rows.itertuples():
            same = pick(audit.checks, [row.group.removeprefix("race=")], check_name=row.check_name)
            assert (row.observed, row.ci_low, row.status) == (
                pytest.approx(same.observed),
                pytest.approx(same.ci_low),
                same.status,
            )


def test_the_threshold_that_is_offered_fails_nothing():
    options = {"score": "score", "label": "label", "groups": "race", "checks": ["four_fifths"]}
    offered = explain.thresholds(POORER, **options).figures["nearest_clear"]
    assert fairmon.audit(POORER, **options).failed and not fairmon.audit(POORER, threshold=offered, **options).failed


@pytest.mark.parametrize(("rows", "at"), [(ROWS[:150], None), (ROWS[:150], [0.3]), (POORER[:500], None)])
def test_an_inconclusive_check_is_not_within_its_tolerance(rows, at):
    found = explain.thresholds(rows, score="score", groups="race", checks={"independence": 0.05}, at=at)
    checks = found["checks"]
    assert (checks.within == (checks.status == "pass")).all() and (checks.status == "inconclusive").any()
    assert "passes at" not in found.summary[0] and found.figures["nearest_clear"] is None
    assert "is inconclusive" in found.summary[0] or "None of these" in found.summary[0]


@pytest.mark.parametrize("name", ["explain", "qdd", "qpd", "proxies", "hidden_slices", "thresholds"])
def test_columns_whose_indexes_are_in_different_orders_are_refused(name):
    columns = {"score": ROWS.score, "label": ROWS.label[::-1], "race": ROWS.race}
    with pytest.raises(fairmon.InputError, match="different indexes"):
        getattr(explain, name)(columns, score="score", label="label", groups="race")


def test_the_likely_cause_comes_first():
    rows = ROWS.assign(channel=ROWS.channel.mask(ROWS.index % 3 > 0, np.where(IS_B, "broker", "web")))
    result = explain.explain(scored(rows, missed=-1.0 * (rows.channel == "broker")), **OPTIONS, only="slices")
    assert result.problems[0].statement.startswith("calibration fails for race=B")
    assert result.problems[0].causes[0].startswith("Where channel = broker")
    assert result["slices"].figures["explains_group"]


def test_a_slice_that_is_off_in_one_small_group_alone_is_found_within_it():
    rows = applicants(30_000).assign(race=lambda frame: np.where(frame.index % 12, "A", "B"))
    rows = scored(rows, missed=-2.5 * ((rows.race == "B") & (rows.channel == "web")))
    result = explain.explain(rows, **OPTIONS, checks={"calibration": 0.03}, only="slices")
    assert not result["slices"].found
    assert result.problems[0].causes[0].startswith("Within race=B: Where channel = web")


def test_a_change_in_outcomes_is_no_cause_of_unequal_selection():
    result = explain.explain(scored(POORER, missed=-1.0 * (IS_B & LATER)), **OPTIONS, **PERIODS, only="changes")
    calibration, independence = result.problems
    assert "Outcomes changed" in calibration.causes[0] and not independence.causes


def test_late_labels_are_not_taken_for_a_cause():
    rows = ROWS.assign(label=ROWS.label.mask((ROWS.label == 0) & (ROWS.channel == "web")))
    result = explain.explain(rows, **OPTIONS, only=["slices", "qpd"])
    assert not result.findings and "late labels would mislead" in " ".join(result.notes)


def test_no_figure_is_about_a_few_people():
    rows = pd.concat(
        [ROWS[:3000], ROWS[:300].assign(race="tiny", person=lambda frame: -(frame.index % 5) - 1, score=0.01)]
    )
    result = explain.explain(rows, **OPTIONS, person="person", focus={"race": "tiny"}, only=["qdd", "qpd", "proxies"])
    assert not result.findings and not any("%" in problem.statement for problem in result.problems)
    found = explain.qdd(ROWS[:1000], **OPTIONS | {"features": ()}, **B, min_cell=100)
    assert len(found["quantiles"]) == IS_B[:1000].sum() // 100


def test_fourteen_people_get_no_figure_in_any_analysis():
    few = ROWS[:14].assign(race="few", score=0.01, label=1)
    model, _ = trained(ROWS[:500], ["income", "debt"])
    among_many = explain.explain(pd.concat([ROWS[:2000], few]), **OPTIONS, only="thresholds")
    assert among_many.problems and not any("%" in problem.statement for problem in among_many.problems)
    assert among_many["thresholds"]["checks"].query("group == 'race=few'").observed.isna().all()
    alone = explain.explain(ROWS[:14], **OPTIONS, model=model)
    assert not alone.findings and "%" not in str(alone)


def test_a_quantile_that_a_few_people_fill_is_joined_to_others():
    regulars = ROWS[IS_B][:10].assign(score=0.999)
    rows = pd.concat([ROWS[:2000], *[regulars] * 20])
    found = explain.qdd(rows, **OPTIONS | {"features": ()}, **B, person="person")
    assert 1 < len(found["quantiles"]) <= 3
