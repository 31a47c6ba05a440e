from collections import defaultdict
from typing import Any, Literal

from lmlang.errors import LmlangError
from lmlang.steps.base import Facts, Inputs
from lmlang.steps.checks import describe_comparison
from lmlang.steps.params import Languages, Layers, OnDevice, Split
from lmlang.store import Draft

MEANS_FILE = "means.safetensors"


class Langvec(OnDevice):
    """Build a DiffMean vector per language and layer, in the model's space or an SAE's."""

    command = "langvec"
    makes = "langvec"
    takes = each = ("sae", "acts")
    example = "lmlang langvec my-acts --name vec"

    pooling: Literal["language", "token"] = "language"
    """How the other languages are averaged: each one equally, or by tokens, as in the paper."""
    langs: Languages | None = None
    """By default, all of the activations'."""
    layers: Layers = None
    """By default, all of the activations'."""
    split: Split = "train"
    """The text that the vectors are built from."""

    def requires(self) -> tuple[str, ...]:
        return ("acts",)

    def describe(self, id_: str, inputs: Inputs) -> Facts:
        facts = describe_comparison(inputs, self.langs, self.layers, self.split)
        return facts | {"per_token": "sae" in inputs and inputs["sae"].facts["per_token"]}

    def run(self, draft: Draft) -> None:
        import numpy as np
        from safetensors.numpy import save_file

        from lmlang.analysis.vectors import diff_mean
        from lmlang.steps.walk import FeatureWalk

        walk = FeatureWalk(draft, self.split, self.device, self.batch_size)
        sums: dict[tuple[str, int, int], Any] = defaultdict(np.float64)
        for piece in walk:
            parts = {"dense": piece.x.sum(0), "norm": piece.x.norm(dim=-1).sum()}
            if walk.suite:
                parts["codes"] = piece.codes.entries.feature_sums(piece.codes.values)
            for name, part in parts.items():
                sums[name, piece.layer, piece.lang] += part.cpu().double().numpy()

        def means(name: str, layer: int) -> np.ndarray:
            counts = enumerate(walk.tokens[layer])
            return np.array([sums[name, layer, lang] / count for lang, count in counts])

        saved: dict[str, np.ndarray] = {}
        with draft.writer("langvecs") as append, draft.writer("correlations") as correlate:
            for layer, tokens in walk.tokens.items():
                dense, sae = means("dense", layer), walk.sae(layer)
                own = means("codes", layer) if sae else dense
                decoded = own @ sae.W_dec.cpu().double().numpy() if sae else dense
                weights = (tokens if self.pooling == "token" else np.ones(len(tokens))).astype(
                    float
                )
                vectors = diff_mean(own, weights)
                if (vectors.std(1) == 0).any():
                    raise LmlangError(
                        f"at layer {layer} a language does not differ from the others; "
                        "check that the corpus's languages have different text"
                    )
                norm = np.average(means("norm", layer), weights=weights)
                arrays = {"own": own, "decoded": decoded, "dense": dense, "weights": weights}
                saved |= {
                    f"{layer}.{name}": a for name, a in (arrays | {"norm": norm[None]}).items()
                }
                unit = dense.shape[1] ** 0.5 if draft.facts["per_token"] else norm
                append(
                    {
                        "layer": [layer] * len(tokens),
                        "lang": walk.langs,
                        "vector": list(vectors.astype(np.float32)),
                        "relative_length": np.linalg.norm(diff_mean(decoded, weights), axis=1)
                        / unit,
                        "tokens": tokens,
                        "outliers": walk.offered - tokens,
                    }
                )
                correlate(
                    {
                        "layer": [layer] * len(tokens) ** 2,
                        "lang": np.repeat(walk.langs, len(tokens)),
                        "other_lang": walk.langs * len(tokens),
                        "correlation": np.corrcoef(vectors).ravel(),
                    }
                )
        save_file(saved, draft.path / MEANS_FILE)
