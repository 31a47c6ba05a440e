"""The rules of both papers, on simulated runs whose truth is known."""

from collections import Counter
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
import yaml
from simulated import AR, EN, MODEL, ZH, Result, Results, intrinsic_run, steering_run, table

from lmlang.artifacts.estimates import Summary
from lmlang.stats import ENOUGH_UNITS, wilson_interval
from lmlang.steps.claims import intrinsic, steering
from lmlang.steps.claims.intrinsic_results import IntrinsicResults, _best_features
from lmlang.steps.claims.layer_curves import crossings_are_stable, curves_cross
from lmlang.steps.claims.rules import Figure, weigh
from lmlang.steps.lape.rules import tang_rule
from lmlang.steps.substitute.curves import Curve, find_dip
from lmlang.steps.substitute.dips import leaves_no_gap, stage_dip

U, HUMP, FLAT = [0.9, 0.9, 0.1, 0.1, 0.9, 0.9], [0.1, 0.1, 0.9, 0.9, 0.1, 0.1], [0.5] * 6


def curve(values, reach=0.02):
    values = np.array(values)
    return Curve(np.arange(len(values)) * 2, values, values - reach, values + reach)


@pytest.mark.parametrize(
    ("planted", "shape"),
    [
        (curve(U), "U"),
        (curve([0.9, 0.3, 0.9, 0.8, -0.5]), "U"),  # the last layer often drops
        (curve(HUMP), "no U"),
        (curve(FLAT), "no U"),
        (curve([0.9, 0.7, 0.5, 0.3, 0.1]), "no U"),
        (curve([0.9, 0.87, 0.86, 0.9]), "no U"),
        (curve(U, reach=0.4), "unclear"),
        (curve(FLAT, reach=0.2), "unclear"),
        (curve(U, reach=np.nan), "unclear"),
        (curve([0.9, 0.1, 0.9]), "unclear"),
    ],
)
def test_shapes(planted, shape):
    assert find_dip(planted, 0.1).shape == shape


def test_the_stages_begin_half_way_down_and_half_way_up():
    dip = find_dip(curve([0.9, 0.9, 0.1, 0.2, 0.3, 0.7]), 0.1)
    assert (dip.bottom, dip.depth, dip.falls_at, dip.rises_at) == pytest.approx((4, 0.6, 3, 8.5))


def test_wilsons_interval():
    low, high = wilson_interval(np.array([0, 50]), np.array([20, 100]))
    assert [*low, *high] == pytest.approx([0, 0.4038, 0.1611, 0.5962], abs=1e-3)


def test_one_low_layer_is_no_stage_and_a_gap_could_hide_one():
    assert stage_dip(curve(U)) == pytest.approx((0.8, 0.76, 0.84))
    assert stage_dip(curve([0.9, 0.9, 0.1, 0.9, 0.9])).high < 0.1
    assert leaves_no_gap(np.array([0, 2, 4, 7, 9, 11]), 12)
    assert leaves_no_gap(np.array([1, 7, 13, 19, 25, 31]), 32)
    assert not leaves_no_gap(np.arange(6), 12)


def test_the_minimum_is_enough_to_see_a_tenth_of_the_text():
    assert 0.9**ENOUGH_UNITS < 0.05 < 0.9 ** (ENOUGH_UNITS - 2)


def test_tangs_ties_do_not_all_go_to_the_first_layer():
    probability = np.zeros((4, 500, 2))
    probability[:, :40, 0] = np.random.default_rng(0).uniform(0.1, 0.2, (4, 40))
    assigned = tang_rule(probability, np.ones((4, 500), bool), percentile=95, top_share=0.02)
    assert assigned.sum() == 40
    assert assigned.sum((1, 2)).min() >= 5


def test_figures_become_a_verdict():
    over, across, barely_under, under = (
        Figure("x", Summary(value, value - 1, value + 1)) for value in (2, 0, -1.1, -2)
    )
    doubted = Figure("y", under.summary, doubt="why")
    spare = Figure("y", under.summary, doubt="why", dispensable=True)
    cases = {
        "supported": [[over, over], [over, spare]],
        "contradicted": [[barely_under], [over, under], [under, doubted]],
        "inconclusive": [[over, across], [over, barely_under], [over, doubted], [spare]],
    }
    for verdict, all_figures in cases.items():
        assert {weigh(figures).verdict for figures in all_figures} == {verdict}
    assert weigh([over, spare]).evidence == "x: 2.00 (1.00 to 3.00); set aside, y: why"
    assert weigh([over, doubted]).reason == "why"


def judged(run, kind=lambda claim: claim.about):
    """Each claim's row, by its number."""
    claims = intrinsic.CLAIMS if isinstance(run, IntrinsicResults) else steering.CLAIMS
    return {number: claim.judge(run, kind(claim)) for number, claim in enumerate(claims, 1)}


def numbers(run, verdict, **options):
    return {number for number, row in judged(run, **options).items() if row["verdict"] == verdict}


ALL_INTRINSIC, NO_U = set(range(1, 17)), 16
ALL_STEERING, CROSS = set(range(1, 22)), 16
DECIDED = ("supported", "contradicted")


def test_every_intrinsic_claim_can_be_supported_and_contradicted():
    for effect, verdict, opposite in (
        (1, "supported", "contradicted"),
        (-1, "contradicted", "supported"),
    ):
        run = intrinsic_run(effect)
        assert (numbers(run, verdict), numbers(run, opposite)) == (ALL_INTRINSIC - {NO_U}, {NO_U})


def test_every_steering_claim_can_be_supported_and_contradicted():
    assert numbers(steering_run(1), "supported") == ALL_STEERING
    assert numbers(steering_run(-1), "contradicted") == ALL_STEERING - {CROSS}
    assert CROSS in numbers(steering_run(1, crosses=False), "contradicted")


@pytest.mark.parametrize("effect", [1, -1])
def test_too_little_evidence_decides_nothing_however_clear(effect):
    few = {"documents": ENOUGH_UNITS - 1}
    decoders = 10  # which rests on no text but the SAEs' own
    assert numbers(intrinsic_run(effect, **few), "inconclusive") == ALL_INTRINSIC - {decoders}
    assert numbers(intrinsic_run(effect, tokens_per_feature=9), "inconclusive") == ALL_INTRINSIC
    assert numbers(steering_run(effect, **few), "inconclusive") == ALL_STEERING
    on_dense_alone = {16, 17, 18, 20, 21}
    undertrained = steering_run(effect, tokens_per_feature=9)
    assert numbers(undertrained, "inconclusive") == ALL_STEERING - on_dense_alone


def test_a_claim_is_not_tested_on_the_wrong_kind_of_model_or_without_its_results():
    run = intrinsic_run(1)
    assert numbers(run, "not tested", kind=lambda _: "dominated") == {*range(3, 11), 15}
    assert numbers(run, "not tested", kind=lambda _: None) == ALL_INTRINSIC - {1, 2}
    assert "dip of" in judged(run, lambda _: None)[3]["evidence"]
    only_mix = IntrinsicResults(run.results[1:2], EN, ZH, AR)
    assert numbers(only_mix, "not tested") == ALL_INTRINSIC - {1}
    steered = steering_run(1)
    vars(steered).update(results=[], sweeps={})
    assert numbers(steered, "not tested") == ALL_STEERING


def test_with_no_effect_claims_are_seldom_decided_wrongly():
    wrong, seeds = [], range(4)
    for seed in seeds:
        wrong += numbers(intrinsic_run(0, seed), "supported") - {NO_U}
        # Steering beats the controls here, or every claim on quality would be at the floor.
        rows = judged(steering_run(0, seed, of_controls=-2))
        wrong += [n for n, row in rows.items() if n > 4 and row["verdict"] in DECIDED]
    assert len(wrong) <= 0.025 * len(seeds) * (len(ALL_INTRINSIC) + len(ALL_STEERING)), wrong


def test_steering_without_meaning_can_lose_to_a_control_but_not_win():
    for of_controls, verdict in ((3, "contradicted"), (-7, "inconclusive")):
        run = steering_run(0, of_controls=of_controls, of_chance=0)
        assert judged(run)[4]["verdict"] == verdict


def test_counts_of_features_do_not_saturate_on_much_text():
    little, much = (judged(intrinsic_run(1, tokens=tokens)) for tokens in (20_000, 20_000_000))
    for number in (13, 14):
        assert little[number]["verdict"] == much[number]["verdict"] == "supported"
    assert "cannot show the rarer" in judged(intrinsic_run(1, tokens=500))[14]["reason"]


def test_decoders_are_dissimilar_only_beside_seeds_that_are_alike():
    assert judged(intrinsic_run(1, seeds_match=0.32))[10]["verdict"] == "inconclusive"
    run = intrinsic_run(1)
    run.results.pop()
    assert "two seeds" in judged(run)[10]["reason"]


def test_a_u_that_the_texts_own_sae_has_too_is_not_of_language():
    found = judged(intrinsic_run(1, own_dips=True))
    assert (found[3]["verdict"], found[15]["verdict"]) == ("supported", "contradicted")


def test_a_model_that_fails_the_cloze_test_contradicts_nothing():
    assert "5 of the 30 solved" in judged(intrinsic_run(-1, solved=5))[5]["reason"]


def test_a_lead_that_another_seed_lacks_is_inconclusive():
    alone, both = (judged(steering_run(1, poor_seed=poor))[5] for poor in (False, True))
    assert (alone["verdict"], both["verdict"]) == ("supported", "inconclusive")
    assert "one seed" in alone["evidence"]
    assert "one seed" not in both["evidence"]


def test_a_mark_counts_once_however_many_tokens_it_has():
    spans = {"sentence": [0, 0, 0, 0, 1], "marked": [True, True, True, False, False]}
    labels = {"topic": "festivals", "layer": 0, "feature": 7}
    tables = {"feature_spans": table(**labels, **spans, activation=[0, 0, 2.0, 1.0, 0])}
    measured = _best_features(Result(Results(), "features", MODEL, tables), table(**labels))
    assert measured.data["festivals"][0].tolist() == [[1, 1, 2, 3], [0, 0, 0, 0]]
    assert "1 of the 30 marked sentences" in measured.doubt


def test_the_bundled_sentences_are_enough_for_a_verdict():
    probes = yaml.safe_load((files("lmlang.corpora.items") / "probes.yaml").read_bytes())
    marked = Counter(
        "festivals" in topic for topic in probes for text in probes[topic] if "[[" in text
    )
    assert min(marked[True], marked[False]) >= ENOUGH_UNITS


def test_a_curve_of_some_layers_can_show_a_crossing_but_not_its_absence():
    for crosses, verdict in ((True, "supported"), (False, "inconclusive")):
        run = steering_run(1, crosses=crosses)
        curve = run.dense_curves()[0]
        curve.facts = curve.facts | {"depth": 30}
        scores = curve.tables["layer_scores"].drop_columns("crossing")
        curve.tables["layer_scores"] = scores.append_column("crossing", [[False] * len(scores)])
        assert weigh(curves_cross(run)).verdict == verdict


@pytest.mark.parametrize(
    ("unlike", "figures"), [({}, 2), ({"layers": [0, 4]}, 1), ({"basis": {"rows": 3}}, 1)]
)
def test_only_the_same_curve_with_its_first_token_tests_a_crossing(unlike, figures):
    run = steering_run(1)
    curve = run.dense_curves()[0]
    other = replace(curve, facts=curve.facts | {"first_token": True} | unlike)
    vars(run)["dense_curves"] = lambda: [curve, other]
    assert len(crossings_are_stable(run)) == figures
