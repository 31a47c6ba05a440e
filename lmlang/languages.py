"""Language labels, and the spellings that lead to them.

A stored label is a FLORES code (`por_Latn`); that code with a variety (`por_Latn_BR`), where a
corpus has two varieties; or a label of the user's own (`x-hinglish`). `language_label` reads a
spelling and keeps its variety. `stored_labels` and `match_labels` decide whether that is needed.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any

from lmlang.errors import LmlangError, listing

ENGLISH = "eng_Latn"

# FLORES names one member of these macrolanguages, and writes Mandarin as `zho`.
_FLORES_MEMBER = {
    "ara": "arb", "aym": "ayr", "aze": "azj", "cmn": "zho", "fas": "pes", "fil": "tgl",
    "kur": "kmr", "lav": "lvs", "mlg": "plt", "mon": "khk", "msa": "zsm", "nep": "npi",
    "nor": "nob", "ori": "ory", "orm": "gaz", "pus": "pbt", "que": "quy", "sqi": "als",
    "swa": "swh", "uzb": "uzn", "yid": "ydd",
}  # fmt: skip
MACROLANGUAGE = {member: macro for macro, member in _FLORES_MEMBER.items() if macro != "cmn"}
# langcodes takes Dari for Persian, and has no name for some languages as they are usually called.
_CODE_OF_NAME = {"prs": "prs_Arab", "dari": "prs_Arab", "bokmal": "nob"}
# langcodes takes South Azerbaijani for Latin, and Ancient Greek for the Cypriot syllabary.
_USUAL_SCRIPT = {"azb": "Arab", "grc": "Grek"}
# Where a spelling of one of these languages names no script, the text decides between these.
SEVERAL_SCRIPTS = {
    **dict.fromkeys(("azj", "bos", "crh", "kaz", "srp", "tuk", "uzn"), ("Cyrl", "Latn")),
    **dict.fromkeys(("ace", "bjn", "kmr", "knc", "min"), ("Arab", "Latn")),
    **dict.fromkeys(("kas", "snd"), ("Arab", "Deva")),
    **dict.fromkeys(("taq", "tzm"), ("Latn", "Tfng")),
    "mni": ("Beng", "Mtei"), "pan": ("Arab", "Guru"), "sat": ("Beng", "Olck"),
}  # fmt: skip
UNDECIDED = "Zyyy"  # ISO 15924's code for an undetermined script. No stored label has it.
_NO_REGION = ("001", "XX", "ZZ")  # the world, and placeholders such as that of mBART's en_XX
_LABEL = re.compile(r"([a-z]{3}_[A-Z][a-z]{3})(?:_(\w+))?")
_OWN_LABEL = re.compile(r"x(-[a-z0-9]{1,24}){1,4}")
_TAG = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*")


@cache
def language_label(spelling: str) -> str:
    """`de` and `German` give `deu_Latn`, `pt-BR` gives `por_Latn_BR`, and `x-legal` itself."""
    spelling = spelling.strip()
    if _OWN_LABEL.fullmatch(spelling.lower()):
        return spelling.lower()
    known = _CODE_OF_NAME.get(spelling.casefold(), spelling)
    try:
        language = _parse(known)
        # A code in FLORES form is kept: the library would merge some that FLORES tells apart.
        flores_form = _LABEL.fullmatch(known)
        code = known[:3] if flores_form else language.to_alpha3()
    except LookupError:
        words = re.findall("[a-z0-9]{1,24}", spelling.lower().removeprefix("x-"))[:4]
        raise LmlangError(
            f"unknown language '{spelling}'; give a code or a name, such as de, deu_Latn or "
            f"German, or a label of your own, such as x-{'-'.join(words) or 'hinglish'}"
        ) from None
    code = _FLORES_MEMBER.get(code, code)
    script = language.script or (
        UNDECIDED if code in SEVERAL_SCRIPTS else _usual_script(code, language.territory)
    )
    variety = [language.territory, *(language.variants or ())]
    if flores_form and not flores_form[2]:
        variety = []  # the library reads a region into some codes, as Afghanistan into prs
    variety = [part for part in variety if part and part not in _NO_REGION]
    return "_".join([code, "Hang" if script == "Kore" else script, *variety])


def _parse(spelling: str) -> Any:
    import langcodes

    if _TAG.fullmatch(spelling) and langcodes.tag_is_valid(spelling):
        language = langcodes.Language.get(spelling)
    elif named := _by_main_name(spelling) or _by_other_english_name(spelling):
        language = named
    elif qualified := re.fullmatch(r"([^()]+)[ _]\(([^()]+)\)", spelling):  # Portuguese (Brazil)
        try:
            detail = langcodes.find_name("territory", qualified[2], "en")
        except LookupError:
            detail = langcodes.find_name("script", qualified[2], "en")
        language = _parse(qualified[1]).update(detail)
    else:
        raise LookupError(spelling)
    if language.language is None or language.language.startswith("x-"):
        raise LookupError(spelling)
    return language


def _by_main_name(name: str) -> Any:
    """The language that is called this in English or in itself, if any."""
    import langcodes

    try:
        language = langcodes.find(name)
    except LookupError:
        return None
    # `find` also accepts a name followed by anything: "metadata" would be Meta'.
    names = f"{language.display_name()} {language.autonym()}"
    return language if _words(name) <= _words(names) else None


def _by_other_english_name(name: str) -> Any:
    """The language that has this as another English name, such as Farsi or Slovene, if any.

    Very short names are left out, since they would match wrong codes such as `ua`.
    """
    import langcodes
    from language_data.names import normalize_name

    plain = normalize_name(name.replace("_", " "))
    # Hinglish is a mixture, which the library takes for romanised Hindi.
    if len(plain) <= 3 or plain == "hinglish":
        return None
    tags = _english_names().get(plain)
    return langcodes.Language.get(tags[0].decode()) if tags else None


@cache
def _english_names() -> Any:
    from language_data.names import load_trie
    from language_data.util import data_filename

    return load_trie(data_filename("trie/en/name_to_language.marisa"))


def _words(name: str) -> set[str]:
    return set(re.findall(r"\w+", name.casefold()))


def _usual_script(code: str, region: str | None) -> str:
    import langcodes
    from langcodes.data_dicts import LIKELY_SUBTAGS, MACROLANGUAGES

    language = langcodes.Language.get(MACROLANGUAGE.get(code, code))
    if language.language not in LIKELY_SUBTAGS and code in MACROLANGUAGES:
        # The library would answer Latin, as it does for any language whose script it lacks.
        language = langcodes.Language.get(MACROLANGUAGES[code])
    likely = language.update_dict({"territory": region}).maximize().script
    return _USUAL_SCRIPT.get(code) or str(likely)


def with_script(label: str, script: str | None = None) -> str:
    """The label in a script. By default it keeps its own, or gets the usual one if undecided."""
    if not base_code(label):
        return label
    code, own, *variety = label.split("_")
    if not script and own == UNDECIDED:
        script = _usual_script(code, variety[0] if variety else None)
    return "_".join([code, script or own, *variety])


def flores_code(spelling: str) -> str:
    """A spelling's label without its variety: `pt`, `pt-BR` and `por` all give `por_Latn`."""
    label = with_script(language_label(spelling))
    return base_code(label) or label


def base_code(label: str) -> str | None:
    """The FLORES code of a stored label: `por_Latn` for `por_Latn_BR`. An own label has none."""
    parts = _LABEL.fullmatch(label)
    return parts[1] if parts else None


def script_of(label: str) -> str | None:
    """The script of a stored label: `Latn` for `por_Latn_BR`. A user's own label has none."""
    code = base_code(label)
    return code.partition("_")[2] if code else None


def short_name(label: str) -> str:
    """A stored label without its script: `por`, `por-BR` or `x-hinglish`."""
    if not (parts := _LABEL.fullmatch(label)):
        return label
    return f"{label[:3]}-{parts[2]}" if parts[2] else label[:3]


def stored_labels(labels: Iterable[str]) -> dict[str, str]:
    """What each label is stored as. A variety is kept only if its language has another label."""
    bases = {label: base_code(label) or label for label in labels}
    varieties = Counter(bases.values())
    return {label: base if varieties[base] == 1 else label for label, base in bases.items()}


def match_labels(wanted: Iterable[str], present: Collection[str]) -> dict[str, str]:
    """Which of the present labels each wanted one means. One that means none is left as it is.

    `pt-BR` finds `por_Latn` unless another variety is present or wanted too, and `pt` finds a
    variety if that is the only Portuguese.
    """
    scripted = {label: _in_present_script(label, present) for label in wanted}
    matches = {}
    for asked, label in scripted.items():
        base = base_code(label)
        present_varieties = {
            other for other in present if other != base and base_code(other) == base
        }
        also_wanted = {other for other in scripted.values() if base_code(other) == base}
        if base is None or label in present:
            matches[asked] = label
        elif label == base:
            matches[asked] = present_varieties.pop() if len(present_varieties) == 1 else label
        else:
            has_rival = present_varieties or also_wanted - {label, base}
            matches[asked] = label if has_rival else base
    return matches


def _in_present_script(label: str, present: Collection[str]) -> str:
    """Gives a label with an undecided script the one that is present, or else its usual one."""
    if script_of(label) != UNDECIDED:
        return label
    scripts = {script_of(other) for other in present if other.startswith(f"{label[:3]}_")}
    return with_script(label, scripts.pop() if len(scripts) == 1 else None)


def require_languages(
    wanted: Iterable[str],
    present: Sequence[str],
    owner: str,
    error: type[LmlangError] = LmlangError,
    other_remedy: str = "",
) -> None:
    """Refuses wanted languages that are not present. `owner` names what lacks them."""
    if missing := [lang for lang in wanted if lang not in present]:
        remedies = filter(None, [f"choose from {listing(present)}", other_remedy])
        raise error(f"{owner} has no {listing(missing)}; {', or '.join(remedies)}")
