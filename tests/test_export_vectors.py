"""Steering vectors as .gguf and .safetensors files, and what `export` refuses."""

import json
import re
import resource
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from export_helpers import FRENCH, calibration_of, choose, random_steering, vectors_of
from gguf import GGUFReader
from safetensors import safe_open
from test_examples import blocks
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import lmlang
from lmlang import LmlangError
from lmlang.artifacts.export_limits import LLAMA_CPP_FAMILIES
from lmlang.models.load import load_model, load_tokenizer
from lmlang.models.locate import locate_model
from lmlang.plugins import Decoding, Request, generate
from lmlang.steps.sharing.vector_files import write_safetensors

TARGETS = [("fix.gguf", False), ("fix.safetensors", False), ("fix", True)]


def read(path):
    """A file's vectors by layer, and its header."""
    if Path(path).suffix == ".gguf":
        file = GGUFReader(path)
        tensors = {tensor.name: torch.tensor(tensor.data) for tensor in file.tensors}
        header = {key.removeprefix("lmlang."): one.contents() for key, one in file.fields.items()}
    else:
        with safe_open(path, "pt") as file:
            names, header = file.keys(), file.metadata()
            tensors = {name: file.get_tensor(name) for name in names}
    return {int(name.split(".")[-1]): tensor for name, tensor in tensors.items()}, header


def assert_same_vectors(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["new/fix.gguf", "fix.safetensors"])
def test_a_file_holds_the_vector_at_its_strength_and_says_what_it_is(study, cli, name):
    setting = [
        "--to",
        "French",
        "--from",
        "ru",
        "--layers",
        2,
        "--strength",
        -2,
        "--length",
        "unit",
    ]
    outcome = cli("export", name, *setting, "--store", study.store.path, stdin=study.vec[0].id)
    assert outcome.out == f"{name}\n"
    vectors, header = read(name)
    assert_same_vectors(vectors, {2: -2 * lmlang.load(study.vec).vector("fra", 2, "rus", "unit")})
    expected = {
        "model": study.model, "revision": study.vec[0].facts["revision"], "layers": "[2]",
        "positions": "all", "scale_by_norm": "false", "to": "fra_Latn", "from": "rus_Cyrl",
        "asks": "false",
    }  # fmt: skip
    assert expected.items() <= header.items()
    assert "note" not in header and "whole fix" not in outcome.err
    Path("usual").touch()
    assert Path(name).stat().st_mode == Path("usual").stat().st_mode


def test_a_control_vector_has_the_keys_that_repeng_reads(study):
    _, header = read(lmlang.export(study.vec, "fix.gguf", layers=1, **FRENCH))
    assert header["general.architecture"] == "controlvector"
    assert (header["controlvector.model_hint"], header["controlvector.layer_count"]) == ("llama", 1)


def test_a_calibration_gives_its_own_steering(study):
    calibration = calibration_of(study.vec, "fra,rus", layers=2)
    vectors, header = read(lmlang.export(calibration, "fix.safetensors", to="ru", from_="en"))
    assert_same_vectors(vectors, lmlang.load(calibration).steering("rus").vectors)
    assert header["to"] == "rus_Cyrl"
    for options, message in [
        ({}, "set --to to one of fra_Latn, rus_Cyrl"),
        ({"to": "zho"}, "zho_Hans"),
        ({"to": "fra", "from_": "zho"}, "did not steer away from zho_Hans"),
        ({"to": "fra", "layers": 3}, "layer 3"),
        ({"to": "fra", "strength": 1}, "decides --strength"),
        ({"to": "fra", "positions": "prompt"}, "decides --positions"),
    ]:
        with pytest.raises(LmlangError, match=message):
            lmlang.export(calibration, "other.safetensors", **options)


@pytest.mark.parametrize(("name", "bake"), TARGETS)
def test_several_layers_that_also_need_a_request(study, monkeypatch, capsys, name, bake):
    calibration, steering = calibration_of(study.vec), random_steering([3, 1], asks=True)
    choose(monkeypatch, steering)
    path = lmlang.export(calibration, name, bake=bake)
    assert re.search("not the whole fix.*Answer in French", capsys.readouterr().err)
    if bake:
        header = json.loads((path / "steering.json").read_text())
        assert (header["layers"], header["asks"]) == ([1, 3], True)
    else:
        vectors, header = read(path)
        assert_same_vectors(vectors, steering.vectors)
        assert (header["layers"], header["asks"]) == ("[1, 3]", "true")
    assert "Answer in French" in header["note"]


@pytest.mark.parametrize(("name", "bake"), TARGETS)
@pytest.mark.parametrize(("asks", "remedy"), [(True, "Answer in French"), (False, "as it is")])
def test_no_vector_is_no_export(study, monkeypatch, name, bake, asks, remedy):
    calibration = calibration_of(study.vec)
    choose(monkeypatch, random_steering([], asks=asks))
    with pytest.raises(LmlangError, match=f"nothing to export; .*{remedy}"):
        lmlang.export(calibration, name, bake=bake)
    assert not Path(name).exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("vec x.gguf --layers 0 --strength 1", "cannot steer layer 0; set --layers to one from 1"),
        ("vec x.gguf --layers 1 --strength 1 --positions prompt", "only the prompt tokens"),
        ("vec x --bake --layers 1 --strength 1 --positions generated", "--format bake"),
        ("vec x.gguf --layers 1,2 --strength 1", "give one"),
        ("vec x.gguf --layers 1 --layers 2 --strength 1", "given twice"),
        ("vec x.gguf --layers 4 --strength 1", "has no layer 4"),
        ("vec x.gguf --layers 1", "give --to, --layers and --strength"),
        ("vec x.gguf --strength 1", "give --to, --layers and --strength"),
        ("vec x.gguf --layers 1 --strength 0", "zero or infinite"),
        ("vec x.gguf --layers 1 --strength 1e60", "zero or infinite"),
        ("vec x.gguf --layers 1 --strength nan", "--strength: .*finite"),
        ("vec x.gguf --layers 1 --strength 1 --from fra", "would steer nothing"),
        ("vec x.bin --layers 1 --strength 1", "names no format"),
        ("vec x.GGUF --bake --layers 1 --strength 1", "leave out --bake"),
        ("vec saes x.gguf --layers 1 --strength 1", "by itself"),
        ("acts x.gguf", "takes sae, langvec or calibration"),
        ("saes x", "--to is for a langvec or a calibration"),
    ],
)
def test_refusals_leave_nothing(study, cli, line, message):
    before = set(Path().iterdir())
    outcome = cli("export", *line.split(), "--to", "fra", "--store", study.store.path)
    assert re.search(message, outcome.error)
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("steering", [([0, 2], "all"), ([2], "prompt")])
def test_a_calibration_that_does_not_fit_is_sent_back_with_the_format(study, monkeypatch, steering):
    calibration, (layers, positions) = calibration_of(study.vec), steering
    choose(monkeypatch, random_steering(layers, positions=positions))
    remedy = f"lmlang calibrate {study.vec[0].id} --to fra_Latn --format gguf"
    with pytest.raises(LmlangError, match=remedy):
        lmlang.export(calibration, "fix.gguf")
    assert read(lmlang.export(calibration, "fix.safetensors"))[1]["positions"] == positions


def test_only_safetensors_can_scale_by_norm(study):
    vectors = lmlang.langvec(study.acts, study.per_token)
    for name, bake in [("fix.gguf", False), ("fix", True)]:
        with pytest.raises(LmlangError, match="cannot scale a vector by each token's norm"):
            lmlang.export(vectors, name, layers=1, bake=bake, **FRENCH)
    _, header = read(lmlang.export(vectors, "fix.safetensors", layers=1, **FRENCH))
    assert header["scale_by_norm"] == "true"


def test_models_that_cannot_be_served_are_refused(standin):
    assert MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.keys() >= LLAMA_CPP_FAMILIES
    with pytest.raises(LmlangError, match=r"gptj model, for which llama\.cpp is not known"):
        lmlang.export(vectors_of(standin("gptj")), "fix.gguf", layers=1, **FRENCH)
    with pytest.raises(LmlangError, match="encoder"):
        lmlang.export(vectors_of(standin("xlmr")), "fix.safetensors", layers=1, **FRENCH)


@pytest.mark.parametrize(("name", "bake"), TARGETS)
def test_a_users_file_is_left_alone(study, name, bake):
    Path(name).write_text("mine")
    with pytest.raises(LmlangError, match="already"):
        lmlang.export(study.vec, name, layers=1, bake=bake, **FRENCH)
    assert Path(name).read_text() == "mine"


@pytest.mark.parametrize(("name", "bake"), TARGETS)
def test_a_disk_that_fills_at_the_last_byte_leaves_nothing(study, name, bake):
    whole = lmlang.export(study.vec, f"whole/{name}", layers=1, bake=bake, **FRENCH)
    size = (whole / "model.safetensors" if bake else whole).stat().st_size
    before, limits = set(Path().rglob("*")), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(LmlangError, match="cannot write"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size - 1, limits[1]))
        try:
            lmlang.export(study.vec, name, layers=1, bake=bake, **FRENCH)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert set(Path().rglob("*")) == before


def test_a_baked_folder_is_quoted_for_the_shell(study, capsys):
    lmlang.export(study.vec, "it's; $(French)", layers=1, bake=True, **FRENCH)
    command = capsys.readouterr().err.splitlines()[-1]
    assert shlex.split(command) == ["vllm", "serve", "it's; $(French)"]


EACH_FILE = """
import json, sys
outputs = []
for name, path in json.loads(sys.argv[1]):
    shutil.copy(path, "french.safetensors")
    exec(sys.argv[2].replace("MODEL", name))
    outputs.append(tokens[0].tolist())
assert "lmlang" not in sys.modules
print(json.dumps(outputs))
"""


def test_the_docs_lines_generate_what_lmlang_does_with_no_lmlang(standin):
    cases = [
        ("llama", random_steering([0, 2])),
        ("llama", random_steering([0, 2], positions="prompt")),
        ("llama", random_steering([0, 2], positions="generated")),
        ("llama", random_steering([0, 2], scale_by_norm=True)),
        ("bloom", random_steering([1])),
        ("gemma2", random_steering([3], positions="generated", scale_by_norm=True)),
    ]
    files, expected = [], []
    for number, (family, steering) in enumerate(cases):
        ref, path = locate_model(standin(family)), Path(f"{number}.safetensors")
        write_safetensors(steering, ref, path)
        files.append((ref.name, str(path)))
        model, tokenizer = load_model(ref, "float32", torch.device("cpu")), load_tokenizer(ref)
        prompt = tokenizer.prefix + tokenizer.encode(["My favourite city is"])[0]
        requests = [Request(prompt, steering.interventions()), Request(prompt)]
        decoding = Decoding(max_new_tokens=20, repetition_penalty=1.1)
        steered, unsteered = (
            next(iter(generate(model, tokenizer, [request], decoding)))[0].text
            for request in requests
        )
        assert steered != unsteered
        expected.append((tokenizer, len(prompt), steered))
    assert len({text for *_, text in expected}) == len(cases)

    definitions, usage = blocks("docs/serving.md", "python")
    plain = 'inputs = tokenizer("My favourite city is", return_tensors="pt")'
    usage = re.sub("inputs = .*", plain, usage)  # the stand-ins have no chat template
    script = "import shutil\n" + definitions + EACH_FILE
    printed = subprocess.check_output([sys.executable, "-c", script, json.dumps(files), usage])
    outputs = json.loads(printed.splitlines()[-1])
    for tokens, (tokenizer, start, text) in zip(outputs, expected, strict=True):
        assert tokenizer.decode(tokens[start:]) == text


def test_layers_at_once_are_each_exported_at_the_strength(study, cli):
    setting = ["--to", "fra", "--layers", "1,3", "--strength", 2, "--store", study.store.path]
    assert "add --at-once" in cli("export", "vec", "both.gguf", *setting).error
    assert cli("export", "vec", "both.gguf", *setting, "--at-once").status == 0
    vectors = lmlang.load(study.vec)
    assert_same_vectors(read("both.gguf")[0], {at: 2 * vectors.vector("fra", at) for at in (1, 3)})
