"""The work of `parity`: each sentence's tokens and bits, and their ratios between languages."""

import math
from dataclasses import replace

import numpy as np

from lmlang.artifacts.activations import Activations
from lmlang.artifacts.corpus import rows_of
from lmlang.artifacts.facts import LanguageFacts
from lmlang.console import progress
from lmlang.errors import LmlangError
from lmlang.models.load import load_tokenizer
from lmlang.models.losses import next_token_losses
from lmlang.stats import ratio_of_sums
from lmlang.store import Draft


def sentence_bits(acts: Activations, sentences: list[list[int]]) -> np.ndarray:
    """(sentences,): minus the log2 of the probability that the model gives to each.

    Each follows the token that starts a text, or else its first token would cost nothing. One that
    is longer than the context is read in windows, each of which starts in that way.
    """
    start = load_tokenizer(replace(acts.facts.ref, prepend_bos=True)).prefix
    if not start:
        raise LmlangError(
            f"the tokenizer of {acts.facts.model} has no token that starts or ends a text, so a "
            "sentence's first token has no probability; save one as its bos_token"
        )
    room = acts.facts.context - len(start)
    owners, windows = [], []
    for number, tokens in enumerate(sentences):
        for at in range(0, len(tokens), room):
            owners.append(number)
            windows.append(start + tokens[at : at + room])
    nats = next_token_losses(acts.model, windows, acts.batch_size)
    if len(start) > 1:  # the rest of the start is no part of the sentence
        nats -= next_token_losses(acts.model, [start])
    return np.bincount(owners, nats, len(sentences)) / math.log(2)


def write_parity(draft: Draft, acts: Activations, split: str, against: str) -> None:
    """Measures the whole of each row that the activations have in every language."""
    langs, corpus = LanguageFacts.of(draft).langs, acts.acts.input("corpus")
    tokenizer = load_tokenizer(acts.facts.ref)
    shared = acts.common_rows(langs, split)
    assert shared is not None  # the text is parallel
    costs: dict[str, dict[str, np.ndarray]] = {}  # by language, then by measure
    with draft.writer("sentence_costs") as append, progress("languages", len(langs)) as advance:
        for lang in langs:
            texts = rows_of(corpus, lang, split, shared)
            sentences = tokenizer.encode(texts["text"].to_pylist())
            costs[lang] = {"tokens": np.array([len(tokens) for tokens in sentences])}
            if acts.facts.causal:
                costs[lang]["bits"] = sentence_bits(acts, sentences)
            labels = {"lang": [lang] * len(texts), "row": texts["row"], "bits": [None] * len(texts)}
            append(labels | costs[lang])
            advance(1)

    docs, rows = texts["doc"].to_numpy(), []  # translations are in the same document
    for lang in langs:
        for measure, own in costs[lang].items():
            ratio, low, high = ratio_of_sums(own, costs[against][measure], docs)
            rows.append(
                {"lang": lang, "against": against, "measure": measure, "sentences": len(own)}
                | {"per_sentence": own.mean(), "ratio": ratio}
                | {"low": low, "high": high}
            )
    draft.write("parity", rows)
