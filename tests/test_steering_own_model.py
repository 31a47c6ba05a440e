"""The setting that `lmlang.steering` picks, which must be the one that `steer` would use."""

import pytest
from standins import reference_model
from transformers import AutoTokenizer

import lmlang

QUICK = {"limit": 2, "max_new_tokens": 2}


@pytest.fixture(scope="module")
def model(study):
    return reference_model(study.model)


@pytest.fixture(scope="module")
def narrow(study):
    """Vectors of one layer and little text, with which a whole calibration is quick."""
    text = lmlang.corpus("sample", langs="eng,fra,rus", limit=8, store=study.store)
    return lmlang.langvec(lmlang.cache_acts(text, model=study.model, layers=1))


def setting_of(model, *references, **options):
    with lmlang.steering(model, *references, **options) as setting:
        return setting


def assert_as_steer(model, references, layer=None, **options):
    """Returns what `steer` made."""
    setting = setting_of(model, references, layer=layer, **options)
    (made,) = lmlang.steer(references, prompt="Hello", layers=layer, **options)
    assert made.table("generations", list(setting)).to_pylist() == [setting]
    assert len(setting) == 9
    return made


@pytest.mark.parametrize(
    "options",
    [
        {"to": "French", "strength": 2},
        {"to": "en", "strength": "-1.5"},
        {"to": "zho", "from_": "rus", "length": "unit", "strength": 1},
        {"to": "zho", "from_": "rest", "strength": 0},
    ],
)
def test_a_fixed_strength_gives_the_setting_of_steer(study, model, options):
    assert_as_steer(model, study.vec, layer=0, **options)


@pytest.mark.parametrize(
    "options",
    [{"to": "fr"}, {"to": "en", "layer": 1}, {"to": "ru", "from_": "fr", "length": "unit"}],
)
def test_it_makes_the_very_calibration_that_steer_would(narrow, model, options):
    def calibrations():
        return {made.id for made in narrow[0].store.artifacts() if made.kind == "calibration"}

    before = calibrations()
    made = assert_as_steer(model, narrow, **options)
    assert calibrations() - before == {made.inputs["calibration"]}


def test_a_calibration_gives_its_own_options_and_refuses_others(study, model):
    options = {"to": "fra", "from_": "rus", "length": "dense", "layers": 2, **QUICK}
    calibration = lmlang.calibrate(study.vec, **options)
    assert_as_steer(model, calibration, to="fra")
    for other, message in [
        ({"from_": "eng"}, "did not steer away from eng_Latn"),
        ({"length": "natural"}, "another --length"),
        ({"strength": 1}, "another --strength"),
        ({"layer": 1}, "at layer 1; set --layers to some of 2"),
        ({"to": "zho"}, "has no zho_Hans"),
    ]:
        with pytest.raises(lmlang.LmlangError, match=message):
            setting_of(model, calibration, **{"to": "fra"} | other)
    with pytest.raises(lmlang.LmlangError, match="another langvec"):
        setting_of(model, calibration, lmlang.langvec(study.acts, layers=2), to="fra")


@pytest.mark.parametrize("positions", ["all", "prompt", "generated"])
def test_generate_gives_the_output_of_steer_at_any_positions(study, model, positions):
    options = {"layers": "0,1", "at_once": True, "positions": positions, "refine": 2, **QUICK}
    calibration = lmlang.calibrate(study.vec, to="rus", **options)
    made = lmlang.steer(calibration, prompt="My favourite city is", max_new_tokens=12)
    tokenizer = AutoTokenizer.from_pretrained(study.model)
    tokens = tokenizer("My favourite city is", return_tensors="pt")["input_ids"]

    def continued(**options):
        output = model.generate(tokens, max_new_tokens=12, repetition_penalty=1.1, **options)
        return tokenizer.decode(output[0, tokens.shape[1] :], skip_special_tokens=True)

    with lmlang.steering(model, calibration, to="rus"):
        outputs = [continued(), continued()]
        if positions != "all":
            with pytest.raises(lmlang.LmlangError, match="leave out use_cache=False"):
                continued(use_cache=False)
    assert outputs == 2 * made.table("generations")["output"].to_pylist()
    assert continued() != outputs[0]


def test_a_crossing_is_the_layer_unless_there_are_several(study, model, monkeypatch):
    def selection(curve, tolerance):
        scores = iter(curve)
        monkeypatch.setattr(
            "lmlang.steps.vectors.selection.multilinguality", lambda _: next(scores)
        )
        return lmlang.select_layers(study.vec, tolerance=tolerance)

    one, two = selection([0.7, 0.6, 0.49, 0.3], 0.012), selection([0.49, 0.7, 0.7, 0.49], 0.013)
    assert setting_of(model, one, to="fra", strength=1)["layer"] == 2
    with pytest.raises(lmlang.LmlangError, match="set layer to one of 0, 3"):
        setting_of(model, two, to="fra", strength=1)
    assert setting_of(model, two, to="fra", strength=1, layer=1)["layer"] == 1


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (["vec"], {"layer": None}, "several layers; set layer"),
        (["vec"], {"strength": "strong"}, "--strength"),
        (["vec"], {"strength": float("nan")}, "--strength"),
        (["vec"], {"from_": "fra"}, "would steer nothing"),
        (["acts"], {}, "steering takes calibration or langvec"),
        (["text"], {}, "needs an input of kind langvec"),
    ],
)
def test_what_is_not_one_setting_is_refused(study, model, inputs, options, message):
    options = {"to": "fra", "layer": 1, "strength": 1} | options
    with pytest.raises(lmlang.LmlangError, match=message):
        setting_of(model, *inputs, store=study.store, **options)
