"""What the names of columns and files mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from lmlang.corpora.chats import chat_text
from lmlang.errors import LmlangError
from lmlang.languages import MACROLANGUAGE, base_code, language_label

# The words for a split in files and columns, and the split that each one joins.
SPLITS = {
    "train": "train", "dev": "train", "val": "train", "valid": "train", "validation": "train",
    "test": "test", "devtest": "test",
}  # fmt: skip
CHAT_COLUMNS = ("messages", "conversations", "conversation")
LANGUAGE_COLUMNS = ("lang", "language", "lang_code", "language_code", "locale")
# The names of the column for each purpose. If a table has several of them, the first is used.
_NAMES = {
    "text": ("text", "sentence", "content", "article"),
    "summary": ("summary",),
    "lang": LANGUAGE_COLUMNS,
    "doc": ("doc", "document", "doc_id", "docid", "document_id", "url"),
    "id": ("id", "row", "sentence_id"),
    "split": ("split",),
    "role": ("role",),
}
_RESERVED = {name for names in _NAMES.values() for name in names}
# A column such as `text_de` or `summary.fr`, whose second part may be a language.
_PREFIX = re.compile(r"(?:(summary|summaries)|texts?|sentence|translations?)[._ -](.+)", re.I)
# Columns that may hold an object with a text for each language.
_NESTED = ("summary", "summaries", "text", "texts", "translation", "translations")
_FEWEST_SPEAKERS = 100_000
_USUALLY_WORDS = ("src", "new", "bin", "doi", "man", "max", "min", "more", "num", "sub", "sum")


def column_key(name: str) -> str:
    """The form in which the names of columns are compared: `Doc ID` and `doc-id` are `doc_id`."""
    return name.strip().casefold().replace(" ", "_").replace("-", "_")


@cache
def language_named(word: str) -> str | None:
    """The label of the language that a word in a column's or a file's name stands for, if any.

    Many ordinary words, such as `tgt`, `tag` and `Label`, are also codes or names of small
    languages. A small language is therefore only recognised with its script, as in `lbb_Latn`.
    """
    import langcodes

    word = word.strip()
    if scripted := re.fullmatch(r"([A-Za-z]{3})[_ -]([A-Za-z]{4})", word):
        word = f"{scripted[1].lower()}_{scripted[2].title()}"
    try:
        code = language_label(word)
    except (LmlangError, ValueError):
        return None
    if not (base := base_code(code)):
        return code
    variety = code.removeprefix(base).lstrip("_")
    # en_002 is a second file, and not African English. Latin America (419) is a usual variety.
    if variety.isdigit() and variety != "419":
        code = base
    language = langcodes.Language.get(MACROLANGUAGE.get(code[:3], code[:3]))
    has_two_letter_code = any(len(tag) == 2 for tag in language.broader_tags())
    is_large = has_two_letter_code or language.speaking_population() > _FEWEST_SPEAKERS
    return code if scripted or (is_large and word.lower() not in _USUALLY_WORDS) else None


def chat_column(record: dict[str, Any], named: str | None = None) -> str | None:
    """The column that holds a chat: the one that the user named, or else a usual one."""
    wanted = [column_key(named)] if named else CHAT_COLUMNS
    for column, cell in record.items():
        if (key := column_key(column)) not in wanted:
            continue
        # In any other column, a text that happens to be JSON is still a text.
        is_json = key in CHAT_COLUMNS and isinstance(cell, str) and cell.startswith("[{")
        if is_json or isinstance(cell, list):
            return column
    return None


def flatten(record: dict[str, Any], text_column: str | None = None) -> dict[str, Any]:
    """`{"summaries": {"de": ...}}` becomes the column `summaries.de`, and a chat becomes text."""
    chat = chat_column(record, text_column)
    if chat and (text_column or "text" not in columns_of(tuple(record), None).named):
        others = {key: value for key, value in record.items() if key != chat}
        record = others | {text_column or "text": chat_text(record[chat], chat)}
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict) and column_key(key) in _NESTED:
            flat |= {f"{key}.{inner}": cell for inner, cell in value.items()}
        else:
            flat[key] = value
    return flat


class TextColumn(NamedTuple):
    """A column of text: its name, its role (`text` or `summary`), and the language it names."""

    name: str
    role: str
    lang: str | None = None


@dataclass(frozen=True)
class Columns:
    """What the columns of a table are for.

    Attributes:
        named: The column for each purpose that has one, such as `text`, `lang` or `doc`.
        texts: Every column of texts or summaries, including those named after a language.
        unused: The other columns.
    """

    named: dict[str, str]
    texts: tuple[TextColumn, ...]
    unused: tuple[str, ...]


@cache
def columns_of(names: tuple[str, ...], text_column: str | None) -> Columns:
    """Works out what each column is for. `text_column` is the user's `--text-column`."""
    by_key = {column_key(name): name for name in names}
    wanted = _NAMES | ({"text": (column_key(text_column),)} if text_column else {})
    named = {
        purpose: by_key[found[0]]
        for purpose, spellings in wanted.items()
        if (found := [spelling for spelling in spellings if spelling in by_key])
    }
    texts = [TextColumn(named[role], role) for role in ("text", "summary") if role in named]
    for name in names:
        if name in named.values() or column_key(name) in _RESERVED:
            continue
        prefixed = _PREFIX.fullmatch(name.strip())
        role = "summary" if prefixed and prefixed[1] else "text"
        if role == "text" and "text" in named:
            continue
        word = prefixed[2] if prefixed else name
        if prefixed and "." in name:  # every key of a nested object is a language
            texts.append(TextColumn(name, role, language_label(word)))
        elif word.casefold() != "id" and (lang := language_named(word)):
            texts.append(TextColumn(name, role, lang))
    used = {*named.values(), *(column.name for column in texts)}
    return Columns(named, tuple(texts), tuple(name for name in names if name not in used))


def is_header(cells: Sequence[str], text_column: str | None) -> bool:
    """Whether a row's cells name a column of text, or a language and another known column."""
    try:
        columns = columns_of(tuple(cells), text_column)
    except LmlangError:
        return False
    if "messages" in map(column_key, cells):
        return True
    recognised = len(cells) - len(columns.unused)
    return "text" in columns.named or (bool(columns.texts) and recognised > 1)


def text_of(value: Any, column: str) -> str:
    """A cell without the whitespace around it. Only a missing value is empty: `NA` is text."""
    if value is None:
        return ""
    if not isinstance(value, str):
        raise LmlangError(f"'{column}' holds {value!r:.40}, not text; make it a string")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise LmlangError(f"'{column}' holds half of a surrogate pair; remove it") from None
    return str(value).strip()  # a workbook's broken cell is refused by `str`
