"""What steering costs the model's loss on ordinary text in the target language."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
import torch

from lmlang.artifacts.facts import CorpusFacts
from lmlang.console import note
from lmlang.models.forcing import Exchange, ForcedAnswers
from lmlang.stats import ratio_of_sums
from lmlang.steps.steer.generator import Generator
from lmlang.steps.steer.practice import sentences
from lmlang.steps.steer.settings import Setting
from lmlang.store import Artifact

SENTENCES, _MOST_TOKENS = 12, 32
_SETTING_COLUMNS = ("condition", "method", "layer", "strength", "steer_lang", "from_lang")


@torch.no_grad()
def text_losses(
    generator: Generator, settings: Iterable[Setting], corpus: Artifact | None
) -> Iterator[dict[str, Any]]:
    """A row of the table `text_losses` for each distinct way in which the settings steer.

    The first quarter of each test sentence stands for the prompt, and the loss is that of the rest.
    """

    @cache
    def unsteered(lang: str) -> tuple[ForcedAnswers, np.ndarray] | None:
        if not corpus or not (exchanges := _exchanges(generator, corpus, lang)):
            note(f"the vectors' corpus has no test text in {lang}, so no loss is measured there")
            return None
        answers = ForcedAnswers(generator.model, exchanges)
        return answers, answers.losses().cpu().numpy()

    distinct = {}
    for setting in settings:
        if setting.interventions():
            columns = setting.columns()
            distinct[tuple(columns[key] for key in _SETTING_COLUMNS)] = setting
    for values, setting in distinct.items():
        if not (measured := unsteered(setting.steer_lang)):
            continue
        answers, before = measured
        changes = answers.losses(setting.interventions()).cpu().numpy() - before
        tokens = answers.lengths.numpy()
        change, low, high = ratio_of_sums(changes, tokens)
        yield dict(zip(_SETTING_COLUMNS, values, strict=True)) | {
            "sentences": len(tokens),
            "unsteered_loss": before.sum() / tokens.sum(),
            "loss_change": change,
            "low": low,
            "high": high,
        }


def _exchanges(generator: Generator, corpus: Artifact, lang: str) -> list[Exchange]:
    if lang not in CorpusFacts.of(corpus).splits.get("test", ()):
        return []
    tokenizer, exchanges = generator.tokenizer, []
    longest = min(_MOST_TOKENS, generator.positions or _MOST_TOKENS) - len(tokenizer.prefix)
    for tokens in tokenizer.encode(list(sentences(corpus, lang, "test", SENTENCES).values())):
        kept = tokens[:longest]
        start = max(1, len(kept) // 4)
        if kept[start:]:
            exchanges.append(Exchange(tokenizer.prefix + kept[:start], kept[start:]))
    return exchanges
