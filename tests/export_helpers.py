"""What the tests of exported steering vectors share."""

from contextlib import ExitStack

import torch
from standins import WIDTH, blocks_of

import lmlang
from lmlang.artifacts.calibration import Calibration
from lmlang.artifacts.steering import Steering

TOKENS = [0, 17, 333, 5, 98, 412, 77, 250, 31]
FRENCH = {"to": "fra", "from_": "eng", "strength": 1.5}


def vectors_of(model):
    text = lmlang.corpus("sample", langs="eng,fra")
    return lmlang.langvec(lmlang.cache_acts(text, model=str(model), rows=4, lazy=True))[0]


def random_steering(layers, **fields):
    rows = torch.randn(len(layers), WIDTH, generator=torch.Generator().manual_seed(0))
    return Steering("fra_Latn", "eng_Latn", dict(zip(layers, rows, strict=True)), **fields)


def calibration_of(vectors, to="fra", **options):
    return lmlang.calibrate(vectors, to=to, limit=2, max_new_tokens=2, **options)[0]


def choose(monkeypatch, steering):
    """Makes every calibration choose this, since a random model gives no reason to."""
    monkeypatch.setattr(Calibration, "steering", lambda *_args, **_options: steering)


@torch.no_grad()
def log_probabilities(model, vectors=None):
    """(tokens, vocabulary), with vectors added by plain hooks that have nothing of lmlang's."""

    def adding(vector):
        def hook(_module, _args, output):
            if isinstance(output, torch.Tensor):
                return output + vector
            return (output[0] + vector, *output[1:])

        return hook

    with ExitStack() as hooks:
        for layer, vector in (vectors or {}).items():
            hooks.enter_context(blocks_of(model)[layer].register_forward_hook(adding(vector)))
        return model(torch.tensor([TOKENS])).logits[0].double().log_softmax(-1)


def gap(one, other):
    return (one - other).abs().max().item()
