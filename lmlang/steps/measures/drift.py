"""Original against substituted activations, at every later layer."""

from collections.abc import Callable

import numpy as np
import torch

from lmlang.analysis.drift import probe_accuracy, relative_distance, tsne
from lmlang.models.batches import usual_tokens
from lmlang.models.model import LanguageModel
from lmlang.models.substitution import replace_tokens
from lmlang.steps.measures.base import Measure, Results, Swaps

_NUMBERS = (
    "distance", "distance_low", "distance_high", "probe_accuracy", "probe_low", "probe_high",
    "tokens",
)  # fmt: skip


class Drift(Measure):
    tables = ("drift", "drift_points")

    @torch.no_grad()
    def run(
        self, model: LanguageModel, lang: str, swaps: Swaps, advance: Callable[[int], None]
    ) -> Results:
        last, windows = self.facts["depth"] - 1, self.texts[lang]
        # All layers compare the same tokens: those of usual norm in every one.
        clean, owners = [], []
        for batch, kept in self.batches(model, lang):
            states = model.capture(batch, range(min(self.facts["layers"]), last + 1))
            where = {
                k: kept if self.facts["keep_all"] else usual_tokens(h, kept)
                for k, h in states.items()
            }
            compared = torch.stack(list(where.values())).all(0)
            clean.append((batch, states, where, compared))
            owners += [windows[batch.members[row]].doc for row in compared.nonzero()[:, 0].tolist()]
        docs = np.array(owners)
        drawn = self._drawn(clean, len(windows))
        for layer, some in swaps.items():
            later = range(layer, last + 1)
            for draft, sae in some:
                changed = []
                for batch, states, where, compared in clean:
                    edited = replace_tokens(states[layer], where[layer], sae.reconstruct)
                    with model.starting_from(layer, edited):
                        seen = model.capture(batch, later)
                    changed.append({k: hidden[compared] for k, hidden in seen.items()})
                for at in later:
                    original = _joined([states[at][compared] for _, states, _, compared in clean])
                    substituted = _joined([part[at] for part in changed])
                    place = {"layer": layer, "at_layer": at, "text_lang": lang}
                    pair = (original, substituted, docs)
                    numbers = (*relative_distance(*pair), *probe_accuracy(*pair), len(docs))
                    yield draft, "drift", place | dict(zip(_NUMBERS, numbers, strict=True))
                    if len(drawn) > 1 and (at == last or self._is_traced(layer, at)):
                        points = tsne(original[drawn], substituted[drawn], self.options.seed)
                        for index, (x, y) in enumerate(points.tolist()):
                            condition = "original" if index < len(drawn) else "substituted"
                            yield (
                                draft,
                                "drift_points",
                                place | {"condition": condition, "x": x, "y": y},
                            )
                advance(sum(len(window.tokens) for window in windows))

    def _drawn(self, clean: list, sequences: int) -> np.ndarray:
        """A sample of the compared tokens that does not depend on how they were batched."""
        places = np.concatenate(
            [
                np.array(batch.members)[rows] + sequences * columns
                for batch, _, _, compared in clean
                for rows, columns in [compared.nonzero().T.cpu().numpy()]
            ]
        )
        order = np.random.default_rng(self.options.seed).permutation(places.argsort())
        return order[: self.options.points]

    def _is_traced(self, layer: int, at: int) -> bool:
        return layer in self.facts["traced"] and (at - layer) % self.options.trace_every == 0


def _joined(parts: list[torch.Tensor]) -> np.ndarray:
    return torch.cat(parts).float().cpu().numpy()
