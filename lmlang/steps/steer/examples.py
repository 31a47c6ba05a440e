"""What steering starts from: the texts that are made into prompts, and their references."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from lmlang.artifacts.facts import CorpusFacts
from lmlang.errors import LmlangError, listing
from lmlang.store import Artifact

if TYPE_CHECKING:
    from lmlang.models.tokens import Tokenizer


@dataclass(frozen=True)
class Example:
    """A text that is made into a prompt.

    Attributes:
        row: Its row in the corpus, or its place among the user's prompts.
        source: The text that a task works on, or the user's turn of a free prompt.
        references: The right answer in each language, where that is known.
        doc: The document that it comes from, if that is known.
        earlier: The turns before the user's, each a role and a text.
        prompt_lang: The language of a free prompt. A task's source goes into prompts of any.
        to: The only language that it is steered towards, if it has its own.
    """

    row: int
    source: str
    references: dict[str, str] = field(default_factory=dict)
    doc: str | None = None
    earlier: tuple[tuple[str, str], ...] = ()
    prompt_lang: str | None = None
    to: str | None = None

    def serves(self, prompt_lang: str, to: str) -> bool:
        """Whether it has a part in this pair of languages."""
        return self.prompt_lang in (None, prompt_lang) and self.to in (None, to)


def sampled(examples: list[Example], limit: int | None, seed: int) -> list[Example]:
    """At most `limit` of the examples, in their own order."""
    import numpy as np

    from lmlang.corpora.splits import row_order

    order = row_order(np.array([example.row for example in examples]), seed)
    return [examples[index] for index in sorted(order[:limit])]


@dataclass(frozen=True)
class Task:
    """A task whose sources and references come from a parallel corpus.

    Attributes:
        name: `translate`, which takes sentences, or `summarize`, which takes whole articles.
        source_lang: The language of the sources.
        max_source_tokens: Longer sources are cut to this length.
    """

    name: str
    source_lang: str
    max_source_tokens: int | None = None

    def has_references(self, corpus: Artifact, split: str, lang: str) -> bool:
        """Whether some source of the split has a right answer in the language."""
        return CorpusFacts.of(corpus).parallel and bool(self._read(corpus, split, [lang]))

    def sample(
        self,
        corpus: Artifact,
        split: str,
        limit: int | None,
        seed: int = 0,
        reference_langs: Sequence[str] = (),
    ) -> list[Example]:
        """A seeded sample of the sources that have a reference in all of `reference_langs`."""
        usable = self._read(corpus, split, reference_langs)
        if not usable:
            raise LmlangError(
                f"nothing in the {split} split of {corpus.id} has a reference in all of "
                f"{listing(reference_langs)}; choose fewer languages with --to"
            )
        return sampled(usable, limit, seed)

    def _read(self, corpus: Artifact, split: str, langs: Sequence[str]) -> list[Example]:
        def read(lang: str, role: str) -> list[dict[str, Any]]:
            rows = corpus.table("texts", ["row", "doc", "text"], lang=lang, split=split, role=role)
            return rows.sort_by("row").to_pylist()

        # A translation belongs to one row, and a summary to all the rows of a document.
        role, unit = ("text", "row") if self.name == "translate" else ("summary", "doc")
        references = {lang: {row[unit]: row["text"] for row in read(lang, role)} for lang in langs}
        sources = defaultdict(list)
        for row in read(self.source_lang, "text"):
            sources[row[unit]].append(row)
        return [
            Example(
                row=rows[0]["row"],
                source=" ".join(row["text"] for row in rows),
                references={lang: references[lang][key] for lang in langs},
                doc=rows[0]["doc"],
            )
            for key, rows in sources.items()
            if all(key in references[lang] for lang in langs)
        ]

    def shortened(self, examples: list[Example], tokenizer: Tokenizer) -> list[Example]:
        """The examples, with their sources cut to `max_source_tokens`."""
        if not (most := self.max_source_tokens):
            return examples
        encoded = tokenizer.encode([example.source for example in examples])
        return [
            # A cut in the middle of a character leaves the replacement character behind.
            replace(example, source=tokenizer.decode(tokens[:most]).rstrip("\ufffd"))
            if len(tokens) > most
            else example
            for example, tokens in zip(examples, encoded, strict=True)
        ]
