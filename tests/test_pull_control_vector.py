# ruff: noqa: F811
"""Other people's GGUF control vectors, and lmlang's own exported files, as sources of `pull`."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from export_helpers import random_steering, vectors_of
from gguf import GGUFWriter
from hub_server import hub  # noqa: F401
from standins import DEPTH, WIDTH, blocks_of
from transformers import AutoModelForCausalLM, AutoTokenizer

import lmlang
from lmlang import LmlangError
from lmlang.models.load import load_tokenizer
from lmlang.models.locate import ModelRef, locate_model
from lmlang.steps.sharing.vector_files import write_safetensors

ROWS = np.random.default_rng(0).standard_normal((DEPTH, WIDTH)).astype(np.float32)
DIRECTIONS = {f"direction.{layer}": ROWS[layer] for layer in range(1, DEPTH)}
PROMPT = "My favourite city is"


def write(tensors, path="theirs.gguf"):
    """A file with the keys that repeng writes."""
    with closing(GGUFWriter(path, "controlvector")) as writer:
        writer.add_string("controlvector.model_hint", "llama")
        writer.add_uint32("controlvector.layer_count", len(tensors))
        for name, array in tensors.items():
            writer.add_tensor(name, array)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    return path


def hooked_answer(folder, strength):
    model = AutoModelForCausalLM.from_pretrained(folder)
    for layer in range(1, DEPTH):
        vector = strength * torch.from_numpy(ROWS[layer])
        blocks_of(model)[layer].register_forward_hook(lambda _m, _a, out, add=vector: out + add)
    ours = load_tokenizer(locate_model(str(folder)))
    tokens = torch.tensor([ours.prefix + ours.encode([PROMPT])[0]])
    answer = model.generate(tokens, max_new_tokens=8, do_sample=False, repetition_penalty=1.1)
    return AutoTokenizer.from_pretrained(folder).decode(answer[0, tokens.shape[1] :])


@pytest.mark.parametrize("languages", [{"to": "fra"}, {"to": "eng"}, {"to": "fra", "from_": "deu"}])
def test_steering_with_a_control_vector_equals_plain_hooks(standin, cli, languages):
    model = standin("llama")
    (pulled,) = lmlang.pull(write(DIRECTIONS), model=model, strength=0.5, **languages)
    added = lmlang.load(pulled).steering(languages["to"]).vectors
    torch.testing.assert_close(added, {at: 0.5 * torch.tensor(ROWS[at]) for at in range(1, DEPTH)})
    options = {"max_new_tokens": 8, "controls": "unsteered,random"}
    (generations,) = lmlang.steer(pulled, prompt=PROMPT, chat=False, **options)
    rows = generations.table("generations").to_pylist()
    answers = {row["condition"]: row["output"].strip() for row in rows}
    assert answers["steered"] == hooked_answer(model, 0.5).strip() != answers["unsteered"]
    scored = cli("score", generations.id)
    assert scored.status == 0
    for shown in (pulled.id, pulled.inputs["langvec"]):
        assert cli("show", shown).status == 0
    assert cli("report", scored.out.strip(), "--out", "report.html").status == 0


def test_a_control_vector_takes_any_prompts_but_no_calibration(standin):
    model = standin("llama")
    (pulled,) = lmlang.pull(write(DIRECTIONS), model=model, to="fra")
    Path("prompts.txt").write_text("Wo wohnt das Zebra im Winter?\nOù habite le zèbre ?", "utf-8")
    text = lmlang.corpus("sample", langs="eng,fra", limit=30)
    for inputs, options in [
        ([], {"prompt_file": "prompts.txt"}),
        ([], {"prompt": PROMPT}),
        ([text], {"task": "translate", "limit": 2}),
    ]:
        rows = lmlang.steer(pulled, *inputs, **options, max_new_tokens=2).table("generations")
        assert set(rows["method"].to_pylist()) == {"layers 1 x 1 + 2 x 1 + 3 x 1"}
    with pytest.raises(LmlangError, match="cannot be calibrated"):
        lmlang.calibrate(pulled.input("langvec"), text)


@pytest.mark.parametrize("name", ["fix.gguf", "fix.safetensors"])
@pytest.mark.parametrize("origin", ["eng", "rest"])
def test_export_then_pull_round_trips(standin, name, origin):
    setting = {"to": "fra", "from_": origin, "layers": "1,3", "at_once": True, "strength": 1.5}
    vectors = vectors_of(standin("llama"))
    exported = lmlang.export(vectors, name, **setting)
    pulled = lmlang.pull(exported, store="empty")
    options = {"prompt": PROMPT, "max_new_tokens": 4}
    here, there = lmlang.steer(pulled, **options), lmlang.steer(vectors, **options, **setting)
    columns = ["output", "from_lang", "steer_lang"]
    assert here.table("generations", columns) == there.table("generations", columns)
    if name.endswith(".gguf"):
        assert lmlang.export(pulled, "again.gguf").read_bytes() == exported.read_bytes()
    with pytest.raises(LmlangError, match="leave out --from and --to"):
        lmlang.pull(exported, to="deu")


def test_a_safetensors_file_keeps_all_of_its_setting(standin):
    ref = locate_model(str(standin("llama")))
    steering = random_steering([0, 2], positions="prompt", scale_by_norm=True, asks=True)
    write_safetensors(steering, ModelRef(ref.name, ref.revision, False), Path("fix.safetensors"))
    (pulled,) = lmlang.pull("fix.safetensors")
    back = lmlang.load(pulled).steering("fra")
    assert (back.positions, back.scale_by_norm, back.asks) == ("prompt", True, True)
    assert pulled.facts["prepend_bos"] is False
    torch.testing.assert_close(back.vectors, steering.vectors, rtol=0, atol=0)


def test_a_file_on_the_hub_is_the_same_file(standin, hub):
    options = {"model": standin("llama"), "to": "fra"}
    (local,) = lmlang.pull(write(DIRECTIONS | {"direction.2": 0 * ROWS[2]}), **options)
    assert local.input("langvec").facts["layers"] == [1, 3]
    hub.publish("someone/vectors", {"fr/theirs.gguf": Path("theirs.gguf").read_bytes()})
    (remote,) = lmlang.pull("someone/vectors/fr/theirs.gguf", **options, store="empty")
    assert remote.id == local.id
    assert remote.params["revision"] == hub.repos["someone/vectors"].head


@pytest.mark.parametrize(
    ("tensors", "options", "message"),
    [
        (DIRECTIONS | {"direction.0": ROWS[0]}, "", "llama.cpp would skip"),
        ({"direction.1": ROWS[1].astype(np.float16)}, "", "llama.cpp would skip"),
        ({f"direction.{DEPTH}": ROWS[1]}, "", "the last layer"),
        ({"direction.1": ROWS[1, 1:]}, "", f"width {WIDTH}"),
        ({"direction.1": ROWS[:1]}, "", f"width {WIDTH}"),
        ({"direction.1": ROWS[1] * np.inf}, "", "not finite"),
        ({"token_embd.weight": ROWS}, "", "no control vector"),
        ({}, "", "no vector"),
        (DIRECTIONS, "--strength 0", "zero or infinite"),
        (DIRECTIONS, "--from fra", "to itself"),
        (DIRECTIONS, "--layers 1", "only for pulling SAEs"),
    ],
)
def test_what_would_be_misapplied_is_refused(standin, cli, store, tensors, options, message):
    given = ["--model", standin("llama"), "--to", "fra", *options.split()]
    assert message in cli("pull", write(tensors), *given).error
    assert not store.ids()


def test_a_missing_cut_or_unlabelled_file_is_refused(standin, cli):
    assert "there is no file" in cli("pull", "theirs.gguf").error
    assert "give --model and --to" in cli("pull", write(DIRECTIONS)).error
    whole = Path("theirs.gguf").read_bytes()
    for length in (0, 30, len(whole) - WIDTH):
        Path("cut.gguf").write_bytes(whole[:length])
        assert (
            "whole .gguf"
            in cli("pull", "cut.gguf", "--model", standin("llama"), "--to", "fra").error
        )
