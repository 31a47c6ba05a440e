"""Three suites at six layers, against sae-lens's get_recons_loss on the same SAEs and tokens."""

import shutil
from functools import partial

import torch
from sae_lens.evals import get_recons_loss
from sae_lens.load_model import load_model
from sae_lens.training.activation_scaler import ActivationScaler

from benchmarks.common import CONTEXT, LAYERS, MODEL, Bench, agree, header, row, seconds, timed
from benchmarks.onednn import with_onednn
from benchmarks.passes import suites
from benchmarks.peers import lens_copy
from lmlang.artifacts.corpus import Sampler
from lmlang.engine.runner import run_step
from lmlang.models.load import load_model as load_ours
from lmlang.models.load import load_tokenizer
from lmlang.models.locate import locate_model
from lmlang.sae.files import layer_file, load_sae
from lmlang.steps.substitute import Substitute

TOKENS = 1000


def run(bench: Bench) -> None:
    saes, (corpus,), ref = suites(bench), bench.corpus, locate_model(MODEL)
    tokenizer = load_tokenizer(ref)
    sampler = Sampler(corpus, tokenizer, "eng_Latn", "test", 0)
    rows = sampler.rows(TOKENS, longest=CONTEXT, window=CONTEXT)
    lengths: dict[int, list[list[int]]] = {}
    for window in tokenizer.windows(rows, CONTEXT, pack=True, keep_all=True):
        lengths.setdefault(len(window.tokens), []).append(window.tokens)
    batches = [torch.tensor(group) for length, group in lengths.items() if length > 1]

    # Both models are loaded before the clock starts.
    load_ours(ref, "float32", torch.device("cpu"))
    model = load_model("AutoModelForCausalLM", MODEL, "cpu", {"dtype": "float32"})
    step, made = Substitute.build({"tokens": TOKENS, "langs": "eng", "device": "cpu"}), []
    ours = seconds(lambda: made.extend(run_step(step, saes, corpus.store)))
    our_ratios = [
        r["ce_ratio"] for result in made for r in result.table("substitution").to_pylist()
    ]
    for result in made:
        shutil.rmtree(result.path)  # or a later run would time nothing

    their_ratios, peer = [], 0.0
    for suite in saes:
        for layer in LAYERS:
            sae, losses = lens_copy(load_sae(layer_file(suite.path, layer))), []
            options = {
                "compute_kl": True,
                "compute_ce_loss": True,
                "hook_name": f"model.layers.{layer}",
            }
            with with_onednn():
                for batch in batches:
                    measure = partial(get_recons_loss, sae, model, ActivationScaler(), batch)
                    elapsed, loss = timed(partial(measure, **options))
                    peer += elapsed
                    losses.append(loss)
            original, substituted, ablated = (
                sum(float(loss[f"ce_loss_{name}"].sum()) for loss in losses)
                for name in ("without_sae", "with_sae", "with_ablation")
            )
            their_ratios.append((substituted - ablated) / (original - ablated))
    agree("CE ratios", torch.tensor(our_ratios), torch.tensor(their_ratios))
    worst = max(abs(a - b) for a, b in zip(our_ratios, their_ratios, strict=True))
    header("lmlang, seconds", "sae-lens, seconds", "speed-up", "largest difference in CE ratio")
    row(ours, peer, peer / ours, worst)
