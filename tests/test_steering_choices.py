"""The vector, the layers and the id that `steer` and `calibrate` choose for what was asked."""

import json
import shutil

import pytest
from fixture_store import FIXTURE, cached_model
from scripted import PLAIN_TEMPLATE
from standins import reference_model

import lmlang
from lmlang.steps.steer.cost import output_count

FREE = {"prompt": "Où est ma commande ?", "max_new_tokens": 6}
FIXED = FREE | {"layers": 1, "strength": 4}
TASK = {"task": "translate", "limit": 2, "max_new_tokens": 3}
QUICK = {"to": "fra", "limit": 2, "max_new_tokens": 2}


@pytest.fixture(scope="module")
def chatty(study, tmp_path_factory):
    """Vectors of the study's model, with a chat template."""
    folder = shutil.copytree(study.model, tmp_path_factory.mktemp("chatty") / "model")
    (folder / "chat_template.jinja").write_text(PLAIN_TEMPLATE)
    return lmlang.langvec(lmlang.cache_acts(study.text, model=folder, rows=4, lazy=True))


def column(made, name, **equal_to):
    return made[0].table("generations", **equal_to)[name].to_pylist()


@pytest.mark.parametrize(("lang", "origin"), [("fra", "eng_Latn"), ("eng", "rest")])
def test_a_prompt_in_the_target_language_is_still_steered(study, lang, origin):
    options = FIXED | {"to": lang, "prompt_langs": lang, "controls": "unsteered"}
    made = lmlang.steer(study.vec, **options)
    assert column(made, "from_lang", condition="steered") == [origin]
    assert len(set(column(made, "output"))) == 2
    assert lmlang.steer(study.vec, from_=origin, **options)[0].id == made[0].id
    found, explicit = (
        lmlang.calibrate(study.vec, **QUICK | {"to": lang}, prompt_langs=lang, layers=1, from_=one)
        for one in (None, origin)
    )
    assert found[0].id == explicit[0].id


def test_each_pair_of_a_sweep_has_its_own_origin(study):
    options = TASK | {"prompt_langs": "fra,rus", "to": "fra,rus", "layers": 1}
    for origin, expected in [
        (None, ["eng_Latn", "fra_Latn", "rus_Cyrl", "eng_Latn"]),
        ("rest", ["rest"] * 4),
    ]:
        made = lmlang.steer(study.vec, from_=origin, **options)
        assert column(made, "from_lang")[::2] == expected
        assert min(column(made, "relative_length")) > 0


def test_without_english_the_origin_is_the_rest(study):
    vec = lmlang.langvec(study.acts, langs="fra,rus")
    assert column(lmlang.steer(vec, to="fra", prompt_langs="fra", **FIXED), "from_lang") == ["rest"]


def test_a_zero_vector_is_never_called_steered(study):
    for step, options in [(lmlang.steer, FIXED), (lmlang.calibrate, {})]:
        with pytest.raises(lmlang.LmlangError, match="fra_Latn to fra_Latn is zero"):
            step(study.vec, from_="fra", to="fra,rus", **options)
    by_default = lmlang.steer(study.vec, from_="fra", layers=1, strength=1, **TASK)
    assert set(column(by_default, "steer_lang")) == {"rus_Cyrl", "zho_Hans"}
    with pytest.raises(lmlang.LmlangError, match="raise --max-new-tokens"):
        lmlang.steer(study.vec, positions="generated", **FIXED | {"max_new_tokens": 1})


def test_strength_zero_is_the_unsteered_control(study):
    alone, among = (
        lmlang.steer(study.vec, to="fra", **FIXED | {"strength": s}) for s in (0, "0,4")
    )
    assert column(alone, "condition") == ["unsteered"]
    assert among[0].id == lmlang.steer(study.vec, to="fra", controls="unsteered", **FIXED)[0].id


@pytest.fixture(scope="module")
def uncrossed(study):
    """A selection on layers that are not adjacent, between which nothing can cross."""
    (chosen,) = lmlang.select_layers(lmlang.langvec(study.acts, layers="0,2"))
    assert not any(chosen.table("layer_scores")["crossing"].to_pylist())
    return chosen


def test_without_a_crossing_the_layers_are_searched(uncrossed):
    made = lmlang.steer(uncrossed, to="fra", **FREE)
    searched = lmlang.steer(uncrossed.input("langvec"), to="fra", positions="all", **FREE)
    trials = made[0].input("calibration").table("calibration")
    assert set(map(tuple, trials["layers"].to_pylist())) == {(0,), (2,), (0, 2)}
    for name in ("layer", "strength", "output"):
        assert column(made, name) == column(searched, name)
    pooled = lmlang.score(made, metrics="langid").table("pooled_scores")
    assert set(pooled["layer"].to_pylist()) == {None}  # as each language has its own


def test_without_a_crossing_a_fixed_strength_is_tried_across_the_layers(uncrossed):
    options = FREE | {"to": "fra", "strength": 1}
    assert column(lmlang.steer(uncrossed, **options), "layer") == [0, 2]
    nearest = uncrossed.table("layer_scores", selected=True)["layer"].to_pylist()
    assert column(lmlang.steer(uncrossed, with_selected=True, **options), "layer") == nearest


@pytest.mark.parametrize("options", [{"strength": 1}, {"strength": "1,2", "with_selected": True}])
def test_a_plan_counts_the_layers_that_a_finished_selection_leads_to(uncrossed, options):
    (made,) = lmlang.steer(uncrossed, to="fra", **FREE, **options)
    assert output_count(None, made) == len(made.table("generations")) == 2


def test_a_crossing_is_steered(study, monkeypatch):
    curve = iter([0.7, 0.6, 0.49, 0.3])
    monkeypatch.setattr(
        "lmlang.steps.vectors.selection.multilinguality", lambda _: next(curve, 0.3)
    )
    chosen = lmlang.select_layers(study.vec, tolerance=0.011)
    for strength in (1, "auto"):
        assert column(lmlang.steer(chosen, to="fra", strength=strength, **FREE), "layer") == [2]


def test_the_shell_takes_a_calibrations_switches_as_python_does(chatty, cli):
    (calibration,) = lmlang.calibrate(chatty, chat=True, layers=1, **QUICK)
    store = ("--store", calibration.store.path)
    done = cli("steer", calibration.id, "--prompt", "hi", "--max-new-tokens", 2, *store)
    assert done.out.split() == [lmlang.steer(calibration, prompt="hi", max_new_tokens=2)[0].id]
    refused = cli("steer", calibration.id, "--prompt", "hi", "--no-chat", *store)
    assert "made with another --chat" in refused.error


def test_one_of_a_calibrations_layers_can_be_picked(study, uncrossed):
    (calibration,) = lmlang.calibrate(study.vec, layers="1,3", **QUICK)
    (chosen,) = calibration.table("calibration", chosen=True, layer=3)["strength"].to_pylist()
    made = lmlang.steer(calibration, layers=3, **FREE)
    assert (column(made, "layer"), column(made, "strength")) == ([3], [chosen])
    with lmlang.steering(reference_model(study.model), calibration, to="fra", layer=3) as setting:
        assert (setting["layer"], setting["strength"]) == (3, chosen)
    with pytest.raises(lmlang.LmlangError, match="at layer 2; set --layers to some of 1, 3"):
        lmlang.steer(calibration, layers=2, **FREE)
    (both,) = lmlang.calibrate(uncrossed, layers="0,2", with_selected=True, **QUICK)
    for layer in (0, 2):
        assert column(lmlang.steer(both, layers=layer, **FREE), "layer") == [layer]


def test_steering_needs_no_activations(standin):
    text = lmlang.corpus("sample", langs="eng,fra")
    acts = lmlang.cache_acts(text, model=standin("llama"), rows=4, layers=1)
    vec = lmlang.langvec(acts)
    lmlang.rm(acts, keep_dependants=True)
    for options, rows in [(FREE, 1), (TASK, 2)]:
        made = lmlang.steer(vec, **options)
        assert len(column(made, "output")) == rows
        assert lmlang.steer(vec, text, **options)[0].id == made[0].id


@pytest.mark.parametrize(
    "idle",
    [
        {"limit": 3}, {"split": "train"}, {"seed": 7}, {"source_lang": "rus"},
        {"max_source_tokens": 5}, {"chat": False}, {"from_": "eng"}, {"to": "zho,rus,fra"},
    ],
)  # fmt: skip
def test_an_option_that_cannot_change_a_free_prompts_output_keeps_the_id(study, idle):
    plain, other = (lmlang.steer(study.vec, **FIXED, **more)[0] for more in ({}, idle))
    assert other.id == plain.id


def test_idle_inputs_and_options_keep_the_id(study, uncrossed):
    def same(*results):
        return len({made[0].id for made in results}) == 1

    vec, options = uncrossed.input("langvec"), FIXED | {"layers": 2}
    assert same(*(lmlang.steer(vec, more, **options) for more in ([], study.text, uncrossed)))
    whole = {"task": "summarize", "to": "fra", "layers": 2, "strength": 1, "max_new_tokens": 1}
    whole |= {"max_source_tokens": 5}
    assert same(*(lmlang.steer(vec, seed=seed, **whole) for seed in (0, 1)))
    assert not same(*(lmlang.steer(vec, seed=seed, controls="random", **whole) for seed in (0, 1)))
    idle = ({}, {"source_lang": "rus"}, {"max_source_tokens": 5})
    assert same(*(lmlang.calibrate(vec, layers=2, **QUICK, **more) for more in idle))
    assert same(lmlang.select_layers(vec, tolerance=0.1), [uncrossed])


def test_fewer_sources_than_the_limit_are_reported(study, cli):
    options = ["--task", "summarize", "--to", "fra", "--layers", 1, "--strength", 1]
    options += ["--max-source-tokens", 5, "--max-new-tokens", 1, "--store", study.store.path]
    done = cli("steer", "vec", "--limit", 500, *options)
    count = len(study.store.get(done.out.strip()).table("generations"))
    assert "--limit is 500, but the test split" in done.err and f"only {count} usable" in done.err
    assert "--limit is" not in cli("steer", "vec", "--limit", count, *options).err


def test_a_calibration_of_format_1_still_steers(store, tmp_path):
    shutil.copytree(FIXTURE, store.path)
    (calibration,) = (found for found in store.artifacts() if found.kind == "calibration")
    with cached_model(tmp_path / "cache"):
        assert column(lmlang.steer(calibration, **TASK), "layer") == [1, 1]


def test_an_old_calibration_of_a_zero_vector_is_refused_as_such(store):
    shutil.copytree(FIXTURE, store.path)
    (path,) = store.path.glob("artifacts/calibration-*/manifest.json")
    manifest = json.loads(path.read_bytes())
    manifest["params"] |= {"to": ["fra_Latn"], "from_": "fra_Latn"}
    path.write_text(json.dumps(manifest))
    with pytest.raises(lmlang.LmlangError, match=r"to itself.*run calibrate again"):
        lmlang.steer(path.parent.name, **TASK)
