from collections import Counter

import torch
from hypothesis import given
from hypothesis import strategies as st

from lmlang.sae.mixer import Supply, mixed_batches, quotas


def numbered(language, size, weight=1, reads=None):
    """Token n of a language is the pair (language, n), in pieces of seven."""

    def read(skip):
        for start in range(skip, size, 7):
            numbers = torch.arange(start, min(start + 7, size))
            if reads is not None:
                reads.append(len(numbers))
            yield {3: torch.stack([torch.full_like(numbers, language), numbers], 1)}

    return Supply(size, weight, read)


def dealt(supplies, batch, buffer, steps):
    return [b[3].int().tolist() for b in mixed_batches(supplies, batch, buffer, steps, seed=0)]


@given(st.lists(st.integers(1, 50), min_size=1, max_size=21), st.integers(1, 5000))
def test_quotas_are_within_one_of_exact(weights, total):
    counts = quotas(weights, total)
    assert sum(counts) == total
    assert all(abs(c - w * total / sum(weights)) < 1 for c, w in zip(counts, weights, strict=True))


def test_every_batch_has_the_stated_mix_and_no_token_repeats_early():
    batches = dealt([numbered(0, 3000, 3), numbered(1, 200)], 40, 400, range(100))
    assert all(Counter(language for language, _ in batch) == {0: 30, 1: 10} for batch in batches)
    uses = Counter(tuple(token) for batch in batches for token in batch)
    assert {count for (language, _), count in uses.items() if language == 0} == {1}
    assert {count for (language, _), count in uses.items() if language == 1} == {5}
    first = [number for language, number in batches[0] if language == 0]
    assert max(first) - min(first) > 200  # from all over the buffer, not one document


@given(st.integers(5, 300), st.integers(5, 300), st.integers(1, 200), st.integers(0, 30))
def test_resuming_gives_the_same_batches(size, other_size, buffer, first):
    supplies = [numbered(0, size), numbered(1, other_size, 2)]
    assert (
        dealt(supplies, 12, buffer, range(first, 30))
        == dealt(supplies, 12, buffer, range(30))[first:]
    )


def test_a_small_language_is_read_once():
    reads = []
    dealt([numbered(0, 50, reads=reads)], 20, 100, range(40))
    assert sum(reads) == 50


def test_only_a_buffer_is_read_ahead():
    reads = []
    next(mixed_batches([numbered(0, 10**12, reads=reads)], 20, 100, range(10**9), seed=0))
    assert sum(reads) < 110
    reads.clear()
    dealt([numbered(0, 900, reads=reads)], 20, 1000, range(5))
    assert sum(reads) < 110
