"""Capture and intervention, against each model's own forward pass on unpadded sequences."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from standins import (
    CAUSAL,
    DEPTH,
    ENCODERS,
    VOCABULARY,
    WITH_DECODER,
    blocks_of,
    reference_model,
    run_with_hook,
)

from lmlang.errors import LmlangError
from lmlang.models.batches import batches, without_outliers
from lmlang.models.capture import capture_kept
from lmlang.models.load import load_model, load_tokenizer
from lmlang.models.locate import locate_model
from lmlang.models.tokens import Row

CPU = torch.device("cpu")
SEQUENCES = [np.random.default_rng(n).integers(3, VOCABULARY, n) for n in (5, 17, 2, 11, 17)]
KEPT = [np.arange(len(sequence)) > 0 for sequence in SEQUENCES]


def loaded(folder):
    return load_model(locate_model(folder), "float32", CPU)


def close(ours, theirs):
    torch.testing.assert_close(ours.double(), theirs, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("family", [*CAUSAL, *ENCODERS, *WITH_DECODER])
@pytest.mark.parametrize("batch_size", [1, 5])
def test_capture_equals_the_models_own_pass(standin, family, batch_size):
    model, reference = loaded(standin(family)), reference_model(standin(family))
    values, _ = capture_kept(model, SEQUENCES, KEPT, range(DEPTH), "resid", batch_size)
    for layer in range(DEPTH):
        close(
            values[layer], torch.cat([run_with_hook(reference, s, layer)[0][1:] for s in SEQUENCES])
        )
    states = reference(torch.tensor(SEQUENCES[0])[None], output_hidden_states=True).hidden_states
    close(values[1][:4], states[2][0, 1:])


@pytest.mark.parametrize(
    ("family", "projection"),
    [
        ("llama", "mlp.gate_proj"),
        ("phi", "mlp.fc1"),
        ("gpt2", "mlp.c_fc"),
        ("xlmr", "intermediate.dense"),
        ("mt5", "layer.1.DenseReluDense.wi_0"),
    ],
)
def test_a_neuron_fires_where_its_input_is_positive(standin, family, projection):
    reference, seen = reference_model(standin(family)), []
    target = blocks_of(reference)[2].get_submodule(projection)
    with target.register_forward_hook(lambda _module, _args, output: seen.append(output[0, 1:])):
        for sequence in SEQUENCES:
            reference(torch.tensor(sequence)[None])
    values, _ = capture_kept(loaded(standin(family)), SEQUENCES, KEPT, [2], "mlp", None)
    assert torch.equal(values[2] > 0, torch.cat(seen) > 0)


def test_capture_stops_at_the_deepest_layer(standin):
    model, ran = loaded(standin("llama")), []
    with model.blocks[2].register_forward_hook(lambda *_: ran.append(True)):
        capture_kept(model, SEQUENCES, KEPT, [1], "resid", None)
        assert not ran
        capture_kept(model, SEQUENCES, KEPT, [3], "resid", None)
        assert ran


@pytest.mark.parametrize("family", CAUSAL)
def test_starting_from_a_layer_skips_the_blocks_below(standin, family):
    model, ran = loaded(standin(family)), []
    (batch,) = batches(SEQUENCES[:1], CPU)
    expected, hidden = model.head_input(batch), model.capture(batch, [1])[1]
    with (
        model.starting_from(1, hidden),
        model.blocks[1].mlp.register_forward_hook(lambda *_: ran.append(True)),
    ):
        assert torch.equal(model.head_input(batch), expected)
    assert bool(ran) == (family == "bloom")  # its blocks hand on more than the hidden state


def test_outliers_are_judged_within_their_own_sequence():
    norms = torch.tensor([[900.0, 1, 1, 11, 9, 1], [900, 50, 60, 70, 0, 0]])
    kept = torch.tensor([[0, 1, 1, 1, 1, 1], [0, 1, 1, 1, 0, 0]], dtype=torch.bool)
    assert without_outliers(norms[..., None], kept).tolist() == [
        [False, True, True, False, True, True],
        [False, True, True, True, False, False],
    ]


@pytest.mark.parametrize("family", ["llama", "gpt2", "xlmr"])
@pytest.mark.parametrize("pack", [False, True])
def test_windows_hold_every_token_once(standin, family, pack):
    tokenizer = load_tokenizer(locate_model(standin(family)))
    rows = [Row(n, str(n), sequence.tolist()) for n, sequence in enumerate(SEQUENCES)]
    windows = list(tokenizer.windows(rows, 8, pack, keep_all=False))
    pairs = [pair for w in windows for pair in zip(w.rows, w.tokens, strict=True) if pair[1] > 2]
    assert pairs == [(row.number, token) for row in rows for token in row.tokens]
    assert max(len(window.tokens) for window in windows) == 8
    assert all(len(window.tokens) == 8 for window in windows[:-1]) == pack
    for window in windows:
        assert window.kept == [at > 0 and token > 2 for at, token in enumerate(window.tokens)]
        assert (window.tokens[0] == 0) == (family != "gpt2")


def test_text_that_spells_a_special_token_stays_text(standin):
    tokenizer = load_tokenizer(locate_model(standin("llama")))
    (tokens,) = tokenizer.encode(["ends with </s> here"])
    assert not tokenizer.special & set(tokens)
    assert tokenizer.decode(tokens) == "ends with </s> here"


def test_a_checkpoint_that_lacks_weights_is_refused(standin, tmp_path):
    reference = reference_model(standin("llama"))
    weights = {k: v for k, v in reference.state_dict().items() if "layers.1.mlp" not in k}
    reference.save_pretrained(tmp_path / "partial", state_dict=weights)
    with pytest.raises(LmlangError, match="lacks the weights"):
        loaded(str(tmp_path / "partial"))


@pytest.mark.parametrize(
    ("cuda", "bfloat16", "mps", "expected"),
    [
        (True, True, False, ("cuda", "bfloat16")),
        (True, False, False, ("cuda", "float32")),
        (False, True, True, ("mps", "bfloat16")),
        (False, True, False, ("cpu", "float32")),
    ],
)
def test_the_device_and_its_dtype_are_chosen(monkeypatch, cuda, bfloat16, mps, expected):
    monkeypatch.delenv("LMLANG_DEVICE", raising=False)
    from lmlang.hardware import choose_device, choose_dtype

    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: bfloat16)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *_: bfloat16)
    device = choose_device()
    assert (device.type, choose_dtype("auto", device)) == expected


@pytest.mark.parametrize(
    ("build", "platform", "name", "expected"),
    [
        ("2.13.0+cpu", "linux", "auto", True),
        ("2.13.0+cpu", "linux", "cuda", False),
        ("2.13.0+cpu", "darwin", "auto", False),
        ("2.13.0+cu130", "linux", "auto", False),
        ("2.13.0", "linux", "auto", False),
        ("2.13.0", "linux", "cpu", True),
    ],
)
def test_torch_is_asked_wherever_a_gpu_is_possible(monkeypatch, build, platform, name, expected):
    from lmlang import devices

    monkeypatch.delenv("LMLANG_DEVICE", raising=False)
    monkeypatch.setattr(devices, "metadata", SimpleNamespace(version=lambda _: build))
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform=platform))
    assert devices.is_surely_cpu(name) == expected
    with devices.planning_for("cuda"):
        assert devices.is_surely_cpu(name) == (name == "cpu")
