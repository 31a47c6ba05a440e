"""Exported vectors in the real llama.cpp, against a hook in transformers."""

import shlex
from pathlib import Path

import pytest
import torch
from export_helpers import (
    FRENCH,
    TOKENS,
    calibration_of,
    choose,
    gap,
    log_probabilities,
    random_steering,
    vectors_of,
)
from llama_cpp import needs_llama_cpp, next_log_probabilities, serving, write_model
from standins import DEPTH, VOCABULARY, reference_model

import lmlang
from lmlang.artifacts.export_limits import export_limits
from lmlang.models.locate import locate_model
from lmlang.steps.sharing.vector_files import write_gguf

pytestmark = needs_llama_cpp


def assert_served_as_hooked(arguments, model, vectors, tolerance=1e-4):
    reference = reference_model(model)
    reference.set_attn_implementation("eager")  # the only one that caps Gemma 2's scores
    expected, unsteered = log_probabilities(reference, vectors), log_probabilities(reference)
    with serving(*arguments) as request:
        # Later calls go on from the server's KV cache: the last by one token, as in generating.
        ends = [1, len(TOKENS) - 1, len(TOKENS)]
        served = [next_log_probabilities(request, TOKENS[:end], VOCABULARY) for end in ends]
    assert gap(torch.stack(served), expected[[end - 1 for end in ends]]) < tolerance
    assert gap(expected, unsteered) > 50 * tolerance


@pytest.mark.parametrize("layer", range(1, DEPTH))
def test_the_printed_command_serves_what_steer_adds(study, cli, layer):
    assert export_limits("gguf", locate_model(study.model)).layers == range(1, DEPTH)
    name = 'it\'s "French", $HOME.gguf'
    setting = ["--to", "fra", "--from", "eng", "--layers", layer, "--strength", 1.5]
    outcome = cli("export", "vec", name, *setting, "--store", study.store.path)
    program, *arguments = shlex.split(outcome.err.splitlines()[-1])
    assert program == "llama-server"
    write_model(study.model, "MODEL.gguf")
    vector = 1.5 * lmlang.load(study.vec).vector("fra", layer, "eng")
    assert_served_as_hooked(arguments, study.model, {layer: vector})


def test_a_calibration_of_several_layers(study, monkeypatch):
    calibration, steering = calibration_of(study.vec), random_steering([3, 1])
    choose(monkeypatch, steering)
    arguments = ["-m", write_model(study.model, "model.gguf"), "--control-vector", "fix.gguf"]
    lmlang.export(calibration, "fix.gguf")
    assert_served_as_hooked(arguments, study.model, steering.vectors)


# llama.cpp looks GELU up in a table of half-precision numbers.
@pytest.mark.parametrize(
    ("family", "tolerance"),
    [("qwen2", 1e-4), ("qwen3", 1e-4), ("smollm3", 1e-4), ("granite", 1e-4), ("olmo2", 1e-4),
     ("gemma2", 5e-3), ("gpt2", 5e-3)],
)  # fmt: skip
def test_other_families(standin, family, tolerance):
    model, steering = standin(family), random_steering(range(1, DEPTH))
    write_gguf(steering, locate_model(model), Path("fix.gguf"))
    arguments = ["-m", write_model(model, "model.gguf"), "--control-vector", "fix.gguf"]
    assert_served_as_hooked(arguments, model, steering.vectors, tolerance)


def test_a_baked_llama_carries_layer_0_to_llama_cpp(standin):
    vectors = vectors_of(standin("llama"))
    baked = lmlang.export(vectors, "baked", layers=0, bake=True, **FRENCH)
    vector = 1.5 * lmlang.load(vectors).vector("fra", 0)
    assert_served_as_hooked(["-m", write_model(baked, "baked.gguf")], standin("llama"), {0: vector})
