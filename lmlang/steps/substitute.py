from __future__ import annotations

from collections import defaultdict
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from lmlang.console import note, progress
from lmlang.errors import LmlangError
from lmlang.models.locate import ModelRef
from lmlang.steps.base import Facts, Inputs
from lmlang.steps.checks import (
    SEQUENCE_FACTS,
    SUITE_FACTS,
    inherit,
    pick_languages,
    pick_layers,
    require_intervenable,
    require_split,
)
from lmlang.steps.params import Count, Dtype, Languages, Layers, OnDevice, Seed, Split
from lmlang.store import Artifact, Draft

if TYPE_CHECKING:
    from lmlang.models.model import LanguageModel
    from lmlang.models.tokens import Window


class Substitute(OnDevice):
    """Swap an SAE's reconstruction into the model, and measure the loss on each language."""

    command = "substitute"
    makes = "substitution"
    takes = ("sae", "corpus")
    each = ("sae",)
    example = "lmlang substitute my-saes --tokens 2000"

    tokens: Count = 4096
    """Sample whole rows until each language has this many tokens, or has no more."""
    langs: Languages | None = None
    """By default, all of the corpus's."""
    layers: Layers = None
    """By default, all of the SAE's."""
    split: Split = "test"
    """The text that is measured on."""
    dtype: Dtype = "auto"
    """The model's precision."""
    seed: Seed = 0
    """Decides the sample."""

    def requires(self) -> tuple[str, ...]:
        return ("corpus",)

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        return [(self.model_copy(update={"dtype": self.resolved_dtype(self.dtype)}), inputs)]

    def describe(self, id_: str, inputs: Inputs) -> Facts:
        sae, corpus = inputs["sae"], inputs["corpus"]
        require_intervenable(sae, self.command, "needs next-token predictions")
        langs = pick_languages(self.langs, corpus)
        require_split(self.split, langs, corpus)
        chosen = {"langs": langs, "layers": pick_layers(self.layers, sae)}
        return inherit(sae, SUITE_FACTS + SEQUENCE_FACTS) | chosen

    @classmethod
    def run_all(cls, jobs: list[tuple[Self, Artifact]]) -> None:
        """SAEs of one model share its clean pass, its ablation, and the blocks below each layer."""
        groups: dict[tuple[Any, ...], list[Artifact]] = defaultdict(list)
        for _, planned in jobs:
            groups[tuple(inherit(planned, ("revision", *SEQUENCE_FACTS)).values())].append(planned)
        for group in groups.values():
            with ExitStack() as stack:
                jobs[0][0]._measure([stack.enter_context(Draft(planned)) for planned in group])

    def _measure(self, drafts: list[Draft]) -> None:
        import torch

        from lmlang.hardware import choose_device
        from lmlang.models.load import load_model
        from lmlang.sae.files import layer_file, load_sae
        from lmlang.steps.walk import layer_groups

        facts = drafts[0].facts
        ref = ModelRef(facts["model"], facts["revision"])
        texts = {lang: self._windows(drafts[0], ref, lang) for lang in facts["langs"]}
        model = load_model(ref, self.dtype, choose_device(self.device))
        layers = sorted({layer for draft in drafts for layer in draft.facts["layers"]})
        suites = [draft.input("sae") for draft in drafts]
        size = sum(suite.bytes // len(suite.facts["layers"]) for suite in suites)
        groups = layer_groups(layers, size, model.device)
        total = sum(len(window.tokens) for windows in texts.values() for window in windows)
        note(f"substituting at {len(layers)} layers, on {total:,} tokens in {len(texts)} languages")
        rows: dict[Draft, list[dict[str, Any]]] = defaultdict(list)
        with progress("substituting", total * len(groups)) as advance:
            for group in groups:
                present = {k: [d for d in drafts if k in d.facts["layers"]] for k in group}
                replacements: dict[int, list[Any]] = {layer: [torch.zeros_like] for layer in group}
                for layer, some in present.items():
                    files = (layer_file(draft.input("sae").path, layer) for draft in some)
                    replacements[layer] += [load_sae(f, model.device).reconstruct for f in files]
                for lang, windows in texts.items():
                    sums = self._sums(model, windows, replacements, facts["keep_all"], advance)
                    for layer, some in present.items():
                        for at, draft in enumerate(some, 1):
                            row = _summarise(sums[layer, at], [window.doc for window in windows])
                            rows[draft].append({"layer": layer, "text_lang": lang, **row})
        for draft in drafts:
            draft.write("substitution", sorted(rows[draft], key=lambda row: row["layer"]))

    def _windows(self, draft: Draft, ref: ModelRef, lang: str) -> list[Window]:
        from lmlang.models.load import load_tokenizer
        from lmlang.steps.sampling import sample_rows

        tokenizer, corpus = load_tokenizer(ref), draft.input("corpus")
        rows = sample_rows(corpus, tokenizer, lang, self.split, self.seed, self.tokens)
        windows = tokenizer.windows(rows, **inherit(draft.artifact, SEQUENCE_FACTS))
        usable = [window for window in windows if len(window.tokens) > 1]
        if not any(any(window.kept[:-1]) for window in usable):
            raise LmlangError(f"the rows in {lang} are too short to measure on; give longer ones")
        return usable

    def _sums(
        self,
        model: LanguageModel,
        windows: list[Window],
        replacements: dict[int, list[Any]],
        keep_all: bool,
        advance: Any,
    ) -> dict[tuple[int, int], Any]:
        """By layer and replacement, a row of sums per sequence, as `_summarise` reads them."""
        import numpy as np

        from lmlang.models.batches import batches, pad
        from lmlang.models.substitution import substitution_losses

        sums: dict[tuple[int, int], Any] = defaultdict(lambda: np.zeros((len(windows), 6)))
        for batch in batches([window.tokens for window in windows], model.device, self.batch_size):
            kept = pad([windows[index].kept for index in batch.members], bool, model.device)
            losses = substitution_losses(model, batch, kept, replacements, keep_all)
            for layer, replaced in losses.replaced.items():
                for at in range(1, len(replaced)):
                    columns = [losses.original, replaced[at], replaced[0], losses.kl[layer][at]]
                    columns += [losses.tokens, losses.unchanged[layer]]
                    sums[layer, at][batch.members] = np.stack(columns, axis=1)
            advance(int(batch.real.sum()))
        return sums


def _summarise(sums: Any, docs: list[str]) -> dict[str, Any]:
    import numpy as np

    from lmlang.analysis.bootstrap import bootstrap_interval
    from lmlang.analysis.reconstruction import ce_ratio

    if not np.isfinite(sums).all():
        raise LmlangError("a loss is not finite; use --dtype float32")
    names, places = np.unique(docs, return_inverse=True)
    by_doc = np.zeros((len(names), 3))
    np.add.at(by_doc, places, sums[:, :3])
    low, high = bootstrap_interval(by_doc, lambda total: ce_ratio(*total))
    tokens, unchanged = sums[:, 4:].sum(0)
    original, substituted, ablated, kl = sums[:, :4].sum(0) / tokens
    return {
        "ce_original": original,
        "ce_substituted": substituted,
        "ce_ablated": ablated,
        "ce_ratio": ce_ratio(original, substituted, ablated),
        "ce_ratio_low": low,
        "ce_ratio_high": high,
        "ce_change": substituted - original,
        "kl": kl,
        "tokens": int(tokens),
        "unchanged": int(unchanged),
        "docs": len(names),
    }
