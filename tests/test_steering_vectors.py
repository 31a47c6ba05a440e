"""The readers that give users the vectors of `steer`, and the choices of `calibrate`."""

import shutil
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest
import torch
from fixture_store import FIXTURE

import lmlang
from lmlang.artifacts.calibration import Calibration
from lmlang.artifacts.facts import ModelFacts
from lmlang.artifacts.vectors import Vectors
from lmlang.models.load import load_model

QUICK = {"limit": 2, "max_new_tokens": 2}


@contextmanager
def watching(study):
    """What hooks see added to the blocks of the study's model, as (layer, output, addition)."""
    blocks = load_model(ModelFacts.of(study.vec[0]).ref, "float32", torch.device("cpu")).blocks
    seen, own_output = [], {}

    def before(module, _args, output):  # a global hook runs before all of a module's own
        own_output[module] = output

    def after(layer, block, _args, output):
        hidden = own_output[block]
        if output is not hidden:
            seen.append((layer, hidden.flatten(0, 1), (output - hidden).flatten(0, 1)))

    with ExitStack() as hooks:
        hooks.enter_context(torch.nn.modules.module.register_module_forward_hook(before))
        for layer, block in enumerate(blocks):
            hooks.enter_context(block.register_forward_hook(partial(after, layer)))
        yield seen


@pytest.mark.parametrize("suite", ["dense", "sae", "per_token"])
@pytest.mark.parametrize(
    "options",
    [
        {"to": "French"},
        {"to": "en"},
        {"to": "zh", "from_": "rest", "length": "unit"},
        {"to": "eng_Latn", "from_": "ru", "length": "dense"},
    ],
)
def test_the_vector_is_what_steer_adds_at_strength_1(study, suite, options):
    saes = {"dense": [], "sae": study.saes[0], "per_token": study.per_token}
    (vec,) = lmlang.langvec(study.acts, saes[suite])
    with watching(study) as additions:
        lmlang.steer(vec, prompt="Watch this", layers=2, strength=1, max_new_tokens=3, **options)
    vectors = Vectors(vec)
    vector = vectors.vector(layer=2, **options)
    assert vectors.scale_by_norm == (suite == "per_token")
    assert [layer for layer, *_ in additions] == [2, 2, 2] and vector.norm() > 1e-3
    for _, hidden, added in additions:
        scale = hidden.norm(dim=-1, keepdim=True) / len(vector) ** 0.5
        expected = vector * scale if vectors.scale_by_norm else vector.expand_as(added)
        torch.testing.assert_close(added, expected)


def test_the_only_layer_may_be_left_out_and_each_vector_is_the_callers_own(study):
    vectors = Vectors(lmlang.langvec(study.acts, layers=1)[0])
    vectors.vector("fra").zero_()
    torch.testing.assert_close(vectors.vector("fra"), Vectors(study.vec[0]).vector("fra", layer=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": None}, "several layers; set layer to one of 0, 1, 2, 3"),
        ({"layer": 9}, "has no layer 9"),
        ({"to": "German"}, "has no deu_Latn; choose from eng_Latn"),
        ({"to": "Frenchish"}, "unknown language"),
        ({"from_": "de"}, "has no deu_Latn"),
        ({"from_": "fr"}, "would steer nothing"),
        ({"length": "long"}, "no length 'long'"),
    ],
)
def test_a_vector_that_is_not_there_is_explained(study, options, message):
    with pytest.raises(lmlang.LmlangError, match=message):
        Vectors(study.vec[0]).vector(**{"to": "fra", "layer": 1} | options)


def test_without_english_the_origin_must_be_given(study):
    vectors = Vectors(lmlang.langvec(study.acts, langs="fra,rus", layers=1)[0])
    with pytest.raises(lmlang.LmlangError, match="no English to steer away from"):
        vectors.vector("fra")
    torch.testing.assert_close(vectors.vector("fra", from_="rus"), -vectors.vector("ru", 1, "rest"))


@pytest.mark.parametrize("refine", [0, 3])
def test_a_calibrations_vector_and_strength_are_what_steer_adds_with_it(study, refine):
    options = {"from_": "rus", "length": "unit", "layers": "1,2", "at_once": True, **QUICK}
    (made,) = lmlang.calibrate(study.vec, to="fra", refine=refine, **options)
    with watching(study) as additions:
        lmlang.steer(made, prompt="Watch this", max_new_tokens=3)
    calibration = Calibration(made)
    assert {layer for layer, *_ in additions} == {1, 2}
    for layer, _, added in additions:
        vector = calibration.strength("French") * calibration.vector("fr", layer)
        torch.testing.assert_close(added, vector.expand_as(added))
        torch.testing.assert_close(calibration.steering("fr").vectors[layer], vector)
        plain = calibration.vectors.vector("fr", layer, "rus", "unit")
        assert torch.allclose(calibration.vector("fr", layer), plain) == (refine == 0)
    with pytest.raises(
        lmlang.LmlangError, match=r"chose layers 1 x .* \+ 2 x .* and not one layer"
    ):
        calibration.layer("fr")


def test_a_calibration_of_several_layers_or_origins_asks_which(study):
    options = {"task": "translate", "to": "zho", "prompt_langs": "fra,rus", "layers": "0,3"}
    calibration = Calibration(lmlang.calibrate(study.vec, **options, **QUICK)[0])
    assert calibration.strength("zh", layer=3) == calibration.methods("zh")[1].strength
    with pytest.raises(lmlang.LmlangError, match="choose one of fra_Latn, rus_Cyrl"):
        calibration.vector("zh", layer=3)
    with pytest.raises(lmlang.LmlangError, match="set layer to one of 0, 3"):
        calibration.vector("zh", from_="fra")
    with pytest.raises(lmlang.LmlangError, match="has no fra_Latn"):
        calibration.strength("fra")


def test_format_1_is_read_and_a_damaged_file_is_named(store):
    shutil.copytree(FIXTURE, store.path)
    (made,) = (found for found in store.artifacts() if found.kind == "calibration")
    langvec = made.input("langvec")
    assert torch.equal(Calibration(made).vector("fr"), Vectors(langvec).vector("fr", layer=1))
    with pytest.raises(lmlang.LmlangError, match="give one of kind langvec"):
        Vectors(made)
    (langvec.path / "means.safetensors").unlink()
    with pytest.raises(lmlang.LmlangError, match=r"means\.safetensors is missing"):
        Vectors(langvec).vector("fr", layer=1)
