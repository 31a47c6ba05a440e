"""The model's loss under substitution, and the stages that its curve over the layers shows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from lmlang.models.interventions import Intervention
from lmlang.models.load import load_objective
from lmlang.models.losses import measure_losses
from lmlang.models.model import LanguageModel
from lmlang.sae.reconstruction import ce_ratio
from lmlang.stats import bootstrap_interval, group_sums
from lmlang.steps.substitute.curves import Curve, find_dip
from lmlang.steps.substitute.dips import U_DEPTH
from lmlang.steps.substitute.measure import Measure, Results, Row, Swaps


class _Sums(NamedTuple):
    """Sums over the predicted tokens of some text. Losses are in nats."""

    original: float
    substituted: float
    ablated: float  # with the layer's activations set to zero
    kl: float
    tokens: float
    unchanged: float  # the tokens that were not replaced, such as the first and outliers

    def ce_ratio(self) -> float:
        return ce_ratio(self.original, self.substituted, self.ablated)

    def ce_change(self) -> float:
        return (self.substituted - self.original) / self.tokens

    def mean_kl(self) -> float:
        return self.kl / self.tokens


class Loss(Measure):
    """Sets the loss under each SAE against the original loss, and the loss under ablation."""

    name = "loss"
    tables = ("substitution", "stages")

    def measure(
        self, model: LanguageModel, lang: str, swaps: Swaps, advance: Callable[[int], None]
    ) -> Results:
        windows, objective = self.texts[lang], load_objective(self.facts.ref)
        substitutions = [(layer, swap) for layer, at_layer in swaps.items() for swap in at_layer]
        # Last come the ablations, one for each layer, which all suites share.
        conditions = [[Intervention(layer, swap.sae.reconstruct)] for layer, swap in substitutions]
        conditions += [[Intervention(layer, torch.zeros_like)] for layer in swaps]
        losses = measure_losses(
            model,
            [objective.example(one.tokens, one.kept, self.options.seed) for one in windows],
            conditions,
            keep_outliers=self.facts.keep_all,
            with_kl=True,
            batch_size=self.options.batch_size,
            advance=lambda tokens: advance(tokens * len(substitutions)),
        )
        ablated = dict(zip(swaps, losses.changed[len(substitutions) :], strict=True))
        for at, (layer, swap) in enumerate(substitutions):
            sums = losses.original, losses.changed[at], ablated[layer], losses.kl[at]
            by_sequence = np.stack([*sums, losses.tokens, losses.passed[at]], axis=1)  # as in _Sums
            row = _summarise(group_sums(by_sequence, [window.doc for window in windows]))
            yield swap.draft, "substitution", {"layer": layer, "text_lang": lang, **row}

    def conclude(self, tables: dict[str, list[Row]]) -> None:
        for lang in self.texts:
            rows = [row for row in tables["substitution"] if row["text_lang"] == lang]
            curve = Curve.of(rows, "ce_ratio", "ce_ratio_low", "ce_ratio_high")
            tables["stages"].append({"text_lang": lang, **vars(find_dip(curve, U_DEPTH))})


def _summarise(by_doc: np.ndarray) -> Row:
    """The numbers of a row of `substitution`, from the `_Sums` of each document."""
    total = _Sums(*by_doc.sum(0))

    def with_interval(name: str, value_of: Callable[[_Sums], float]) -> Row:
        low, high = bootstrap_interval(by_doc, lambda resampled: value_of(_Sums(*resampled)))
        return {name: value_of(total), f"{name}_low": low, f"{name}_high": high}

    return {
        "ce_original": total.original / total.tokens,
        "ce_substituted": total.substituted / total.tokens,
        "ce_ablated": total.ablated / total.tokens,
        **with_interval("ce_ratio", _Sums.ce_ratio),
        **with_interval("ce_change", _Sums.ce_change),
        **with_interval("kl", _Sums.mean_kl),
        "tokens": int(total.tokens),
        "unchanged": int(total.unchanged),
        "docs": len(by_doc),
    }
