"""Output that is no answer in any language: nothing, a loop, or its own source."""

from collections import Counter

import regex

from lmlang.metrics.words import words

SIGNATURE = "empty|repeated-trigrams>=0.5|loop>=0.5|copied-trigrams>=0.8"
# One unit four times or more, which also catches a loop without spaces.
_LOOP = regex.compile(r"(.{1,40}?)\1{3,}", regex.DOTALL)


def is_empty(output: str) -> bool:
    return not any(character.isalpha() for character in output)


def is_degenerate(output: str, source: str | None = None) -> bool:
    """Give no `source` where repeating it would be right, as when it is in the wanted language."""
    if is_empty(output):
        return True
    looped = sum(len(match[0]) for match in _LOOP.finditer(output + " "))
    trigrams = _trigrams(output)
    total = trigrams.total()
    if looped >= 0.5 * len(output) or (total and len(trigrams) <= 0.5 * total):
        return True
    if source is None:
        return False
    copied = (trigrams & _trigrams(source)).total()
    return copied >= 0.8 * total if total else words(output) == words(source)


def _trigrams(text: str) -> Counter[tuple[str, ...]]:
    units = words(text)
    return Counter(zip(units, units[1:], units[2:], strict=False))
