"""Words in any script."""

import unicodedata

import regex

# Scripts written without spaces count by character, each with its marks.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(
    rf"[[{_UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+",
    regex.VERSION1,
)


def words(text: str) -> list[str]:
    # Lower-casing the Turkish dotted I would leave a combining dot behind.
    return _WORD.findall(unicodedata.normalize("NFC", text).replace("İ", "i").lower())
