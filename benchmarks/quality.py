"""Held-out explained variance at equal L0, width and tokens: lmlang's defaults, sae-lens tuned."""

from itertools import cycle

import lmlang
from benchmarks.common import Bench, D, header, held_out, row
from benchmarks.peers import lens_sae, lens_trainer
from lmlang.sae.files import layer_file, load_sae

LAYER, WIDTH, STEPS, BATCH, TOKENS = 14, 4608, 600, 512, 310_000
LENS = {  # the learning rate, and the SAE's options
    "topk": (3e-3, {"k": 64}),
    "relu": (3e-3, {"l1_coefficient": 1.5}),
    "jumprelu": (
        3e-3,
        {"l0_coefficient": 0.3, "decoder_init_norm": 0.7}
        | {"jumprelu_init_threshold": 0.7, "jumprelu_bandwidth": 0.3},
    ),
}


def run(bench: Bench) -> None:
    train, test = bench.activations(LAYER, TOKENS)
    acts = bench.acts(langs="eng", layers=LAYER, tokens=TOKENS, test_share=0.35)
    print(f"{STEPS} steps of {BATCH} tokens, {WIDTH} features, {len(test):,} held-out tokens\n")
    header("arch", "trainer", "explained variance", "L0", "silent share")
    for arch, (lr, options) in LENS.items():
        theirs = lens_sae(
            arch, D, WIDTH, normalize_activations="expected_average_only_in", **options
        )
        batches = cycle(train[: len(train) // BATCH * BATCH].split(BATCH))
        lens_trainer(theirs, batches, STEPS, BATCH, lr).fit()
        peer = held_out(lambda x, sae=theirs: (z := sae.encode(x), sae.decode(z)), test)
        row(arch, "sae-lens", *peer)
        (suite,) = lmlang.train(
            acts, arch=arch, l0=round(peer[1]), width=WIDTH, steps=STEPS, batch_tokens=BATCH
        )
        ours = load_sae(layer_file(suite.path, LAYER))
        code = lambda x, sae=ours: ((z := sae.encode(x)).matrix(), sae.reconstruct(x, z))  # noqa: E731
        row(arch, "lmlang", *held_out(code, test))
