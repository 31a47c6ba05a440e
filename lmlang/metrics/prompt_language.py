"""The language that a user wrote a prompt in, whatever code or foreign text the prompt holds."""

from collections.abc import Sequence

import regex

from lmlang.languages import ENGLISH
from lmlang.metrics.base import UNDETERMINED
from lmlang.metrics.builtin_judge import BuiltinJudge

_CODE = regex.compile(r"```.*?(```|\Z)|`[^`\n]+`|https?://\S+", regex.DOTALL)
# A single quote counts only at the edge of a word, since within one it is an apostrophe.
_QUOTED = regex.compile(
    r'"[^"]{1,2000}"|[“„][^“”„]{1,2000}[“”]|«[^«»]{1,2000}»|[「『《][^「『《」』》]{1,2000}[」』》]'
    r"|(?<!\w)['‘][^'‘’\n]{1,200}['’](?!\w)"
)
# A capital within a sentence. German loses its nouns too, and is still known by its other words.
_NAME = regex.compile(r"(?<=[\p{L},] )(?=\p{Latin})\p{Lu}[\p{Latin}\p{M}]*")
_END_OF_OPENING = regex.compile(r":\s|：|\n")
_LATIN_WORD = regex.compile(r"\p{Latin}[\p{Latin}\p{M}'’]*")
# Where a script has no spaces, a word is taken to be two characters, or four letters.
_OTHER_WORD = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー]{1,2}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{1,4}"
    r"|[\p{L}--\p{Latin}][[\p{L}\p{M}]--\p{Latin}]*",
    regex.VERSION1,
)
_FEWEST_WORDS = 2  # that can be judged without the rest of the prompt
# Latin names and terms turn up in every script, and other scripts seldom do in Latin text.
_LATIN_WORDS_PER_OTHER = 2


def prompt_language(judge: BuiltinJudge, prompt: str, expected: Sequence[str]) -> str:
    """The prompt's language: one of `expected`, unless it is clearly another, or has no letters."""
    text = prompt
    for not_the_users_words in (_CODE, _QUOTED, _NAME):
        if _words(rest := not_the_users_words.sub(" ", text)) >= _FEWEST_WORDS:
            text = rest
    if not _words(text):
        return UNDETERMINED
    whole = judge.likeliest(_in_main_script(text), expected)
    # In "Résume ce texte : ..." the request decides, and not the longer text that follows it.
    opening = _END_OF_OPENING.split(text.strip(), maxsplit=1)[0]
    if opening == text.strip() or _words(opening) <= _FEWEST_WORDS:
        return whole
    request = _in_main_script(opening)
    if judge.likeliest(request, [whole]) == whole:
        return whole
    # So few words are often taken for a related language, and most pasted text is English.
    own = judge.likeliest(request, expected)
    return own if own in expected or (whole == ENGLISH and own != UNDETERMINED) else whole


def _words(text: str) -> int:
    return len(_LATIN_WORD.findall(text)) + len(_OTHER_WORD.findall(text))


def _in_main_script(text: str) -> str:
    """The text without its Latin words, or else with only those."""
    latin, other = len(_LATIN_WORD.findall(text)), len(_OTHER_WORD.findall(text))
    foreign = _OTHER_WORD if latin > _LATIN_WORDS_PER_OTHER * other else _LATIN_WORD
    return foreign.sub(" ", text)
