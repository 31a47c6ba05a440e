"""From the arguments of `lmlang corpus` to sources."""

import re
from collections.abc import Sequence
from pathlib import Path

from lmlang.corpora.bundled import Sample
from lmlang.corpora.crosssum import CrossSum
from lmlang.corpora.flores import Flores200, FloresPlus
from lmlang.corpora.formats import format_of
from lmlang.corpora.hub import Repo
from lmlang.corpora.local import LocalFiles
from lmlang.corpora.placing import Placed, place_file, place_folder
from lmlang.corpora.source import Reading, Source
from lmlang.corpora.streamed import Streamed
from lmlang.errors import LmlangError, suggest
from lmlang.languages import flores_code

REPOS = {
    "flores-plus": "openlanguagedata/flores_plus",
    "crosssum": "csebuetnlp/CrossSum",
    "wikipedia": "wikimedia/wikipedia",
    "pile": "monology/pile-uncopyrighted",
    "chinesewebtext": "CASIA-LM/ChineseWebText",
    "arabic-words": "ClusterlabAi/101_billion_arabic_words_dataset",
}
NAMES = ("sample", "flores200", *REPOS)
_MONOLINGUAL = {
    "pile": {"eng_Latn": ""},
    "chinesewebtext": {"zho_Hans": ""},
    "arabic-words": {"arb_Arab": "data/"},
}
_WIKIPEDIA_DUMP = "20231101"
_WIKIPEDIA_CODES = {"nob_Latn": "no", "tgl_Latn": "tl", "yue_Hant": "zh-yue"}
_HUB = re.compile(r"(hf:)?(\w[\w.-]*/[\w.-]+)(?:@([^:]+))?(?::(.+))?")


def resolve(
    arguments: Sequence[str], langs: tuple[str, ...] | None, reading: Reading
) -> list[Source | Streamed]:
    """Files given one by one make one source, so that they can be parallel."""
    sources: list[Source | Streamed] = []
    loose: list[Placed] = []
    for argument in arguments:
        if arguments.count(argument) > 1:
            raise LmlangError(f"{argument} is given twice; give it once")
        name, _, revision = argument.partition("@")
        if argument in NAMES or name in REPOS:
            sources.append(_named(name, revision or None, langs))
            continue
        lang, target = None, argument
        if "=" in argument and not Path(argument).exists():
            spelling, _, target = argument.partition("=")
            lang = flores_code(spelling)
        path = Path(target).expanduser()
        if target and path.is_dir():
            sources.append(LocalFiles(place_folder(path, lang), reading))
        elif path.is_file():
            if not loose:
                sources.append(LocalFiles(loose, reading))
            loose.append(place_file(path, lang))
        else:
            sources.append(_on_hub(target, (lang,) if lang else langs, reading))
    return sources


def _named(name: str, revision: str | None, langs: tuple[str, ...] | None) -> Source | Streamed:
    if name in ("sample", "flores200"):
        return Sample() if name == "sample" else Flores200()
    repo = Repo(REPOS[name], revision)
    if name == "flores-plus":
        return FloresPlus(repo)
    if name in _MONOLINGUAL:
        lists = name == "chinesewebtext"
        return Streamed(
            repo, _MONOLINGUAL[name], Reading("text"), any_layout=True, quoted_lists=lists
        )
    if not langs:
        raise LmlangError(f"{name} is too large to take in every language; choose with --langs")
    if name == "crosssum":
        return CrossSum(repo, langs)
    folders = {lang: f"{_WIKIPEDIA_DUMP}.{wikipedia_code(lang)}/" for lang in langs}
    return Streamed(repo, folders, Reading("text"))


def wikipedia_code(lang: str) -> str:
    import langcodes

    if lang in _WIKIPEDIA_CODES:
        return _WIKIPEDIA_CODES[lang]
    own = langcodes.Language.get(lang[:3])
    for language in (own.prefer_macrolanguage(), own):
        if flores_code(str(language.language)) == lang:
            return str(language.language)
    raise LmlangError(
        f"no Wikipedia is known for {lang}; name its folder, as in "
        f"{lang}={REPOS['wikipedia']}:{_WIKIPEDIA_DUMP}.CODE/"
    )


def _on_hub(target: str, langs: tuple[str, ...] | None, reading: Reading) -> Streamed:
    match = _HUB.fullmatch(target)
    # A mistyped path is not sent to the Hub.
    if not match or (not match[1] and (Path(match[2]).parent.is_dir() or format_of(match[2]))):
        hint = "check the path" if re.search("[./]", target) else suggest(target, NAMES)
        raise LmlangError(f"there is no file, folder or data set '{target}'; {hint}")
    if not langs or len(langs) > 1:
        raise LmlangError(
            f"there is no file or folder '{target}'; if it is a data set on the Hub, "
            f"give its language, as in deu={target}"
        )
    return Streamed(Repo(match[2], match[3]), {langs[0]: match[4] or ""}, reading)
