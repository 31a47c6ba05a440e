"""What the tests of export, push and pull share."""

import torch

from lmlang.sae.files import layer_file, load_sae


def sae_at(suite, layer):
    return load_sae(layer_file(suite.path, layer))


def activations(d=32):
    return 3 * torch.randn(64, d, generator=torch.Generator().manual_seed(0)) + 1


@torch.no_grad()
def assert_same_function(ours, theirs, prepare=lambda x: x):
    """`theirs` is sae-lens's SAE, and reads `prepare(x)`."""
    x = activations(ours.config.d)
    features = theirs.encode(prepare(x))
    assert 0 < (features > 0).float().mean() < 1
    close = {"atol": 1e-4, "rtol": 1e-4}
    torch.testing.assert_close(ours.encode(x).matrix().to_dense(), features, **close)
    torch.testing.assert_close(ours.reconstruct(x), theirs(prepare(x)), **close)


def assert_same_suite(pulled, original):
    assert pulled.facts == original.facts | {"sae": pulled.id}
    assert pulled.measured == original.measured
    for layer in original.facts["layers"]:
        name = layer_file(original.path, layer).name
        assert pulled.files[name] == original.files[name]
    for table in original.tables:
        ours, theirs = (
            s.table(table).drop_columns(["artifact", "sae"]) for s in (pulled, original)
        )
        assert repr(ours.to_pylist()) == repr(theirs.to_pylist())  # NaN equals NaN
