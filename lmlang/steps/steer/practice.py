"""The text that calibration works on, from the train split or from the user's own file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, zip_longest
from typing import NamedTuple

import numpy as np

from lmlang.artifacts.corpus import first_texts
from lmlang.artifacts.facts import CorpusFacts
from lmlang.corpora.splits import row_order
from lmlang.steps.steer.examples import Example
from lmlang.steps.steer.generator import Generator
from lmlang.steps.steer.search import ANSWERS_PER_STEP, SCREENED
from lmlang.steps.steer.settings import SteeringOptions
from lmlang.store import Artifact

SAMPLE = 1000  # rows, of which the shortest are used, since every token costs time
_FEWEST_CHARACTERS = 20  # a shorter row is a heading or a fragment
_SENTENCE_CHARACTERS = 160
_OPENING_WORDS, _OPENING_CHARACTERS = 5, 60


class Item(NamedTuple):
    """An example, and the language of the prompt that it goes into.

    The model is made to write `lead` before the reference, and no loss is taken on that.
    """

    prompt_lang: str
    example: Example
    lead: str = ""


@dataclass(frozen=True)
class Practice:
    """What one search works on. The examples of all but `prompts` have a reference.

    Attributes:
        prompts: Their answers are generated, to confirm that a method works.
        switching: A low loss on these shows that a method brings the model to the target language.
        keeping: A low loss on these shows that it keeps the answer. They are the same, unless the
            prompts are in the target language already.
        training: What a vector is refined on. It is empty if nothing shows the right answers.
    """

    prompts: list[Item]
    switching: list[Item]
    keeping: list[Item]
    training: list[Item]


@dataclass(frozen=True)
class Material:
    """All the text that a calibration has.

    Attributes:
        generator: The model, with the task if there is one.
        options: The pairs of languages, and what each is steered away from.
        corpus: Only its train split is read.
        own: The user's prompts, if there are any.
        limit: How many prompts confirm a method.
    """

    generator: Generator
    options: SteeringOptions
    corpus: Artifact
    own: Sequence[Example]
    limit: int

    @property
    def vectors_corpus(self) -> Artifact:
        """Text in every language that is steered towards, which a task's corpus may lack."""
        return self.options.vectors.corpus_or(self.corpus)

    def plain_prompts(self) -> dict[str, list[Example]]:
        """By prompt language, examples on which to try the model without its chat template."""
        return self._by_lang(self.generator.prompt_langs, None, chat=False)

    def practice(self, to: str, prompt_langs: Sequence[str], chat: bool, steps: int) -> Practice:
        """The text for steering these prompt languages to `to`, and for some steps of refining."""
        by_lang = self._by_lang(prompt_langs, to, chat)
        items = _in_turn(by_lang, distinct=not self.own)
        if not all(to in item.example.references for item in items):
            return self._without_references(to, prompt_langs, items[: self.limit])
        # Up to half of the examples are kept for training, so that no method is tried on those.
        for_training = min(ANSWERS_PER_STEP * steps, len(items) // 2)
        tried = items[: min(max(self.limit, SCREENED), len(items) - for_training)]
        screened = tried[:SCREENED]
        training = items[len(tried) :] or list(items)
        if self.generator.task:
            # A task's prompt quotes its source, so a model often opens its answer with a quotation
            # mark too, and then copies the source. Refining must see that start to mend it.
            training[1::2] = [item._replace(lead='"') for item in training[1::2]]
        return Practice(tried[: self.limit], screened, screened, training)

    def _without_references(
        self, to: str, prompt_langs: Sequence[str], prompts: list[Item]
    ) -> Practice:
        """Sentences of a corpus stand in for the prompts and their right answers.

        The prompt is a sentence, and the answer is the same sentence in the target language, so
        the loss is low only if the meaning comes through. If the text is not parallel, the answer
        is an unrelated sentence, whose loss shows only the language and its fluency.
        """
        task = self.generator.task
        corpus = self.vectors_corpus if task else self.corpus
        known = CorpusFacts.of(corpus).splits["train"]

        def said_in(lang: str) -> list[Example]:
            lang = task.source_lang if task else lang
            return translations(corpus, lang if lang in known else to, to)

        switching = keeping = _in_turn({lang: said_in(lang) for lang in prompt_langs})
        if to in prompt_langs:
            switching = _in_turn({to: said_in(self.options.origins[to, to])})
        # A vector that was refined on translations would teach a summarising model to translate.
        training = switching[SCREENED:] if CorpusFacts.of(corpus).parallel and not task else []
        return Practice(prompts, switching[:SCREENED], keeping[:SCREENED], training)

    def _by_lang(
        self, langs: Sequence[str], to: str | None, chat: bool
    ) -> dict[str, list[Example]]:
        """What goes into the prompts of each language, in the order in which it is to be used."""
        if not (task := self.generator.task):
            return {lang: self._free_prompts(lang, to, chat) for lang in langs}
        answered = [to] if to and task.has_references(self.corpus, "train", to) else []
        sample = task.sample(self.corpus, "train", SAMPLE, reference_langs=answered)
        sources = task.shortened(_shortest_first(sample), self.generator.tokenizer)
        return dict.fromkeys(langs, sources)

    def _free_prompts(self, lang: str, to: str | None, chat: bool) -> list[Example]:
        if self.own:
            served = [example for example in self.own if example.serves(lang, to or "")]
            return [served[at] for at in row_order(np.arange(len(served)), 0)]
        rows = sentences(self.corpus, lang, "train").items()
        if chat:  # whole sentences to respond to
            return _shortest_first([Example(row, text) for row, text in rows])
        return [Example(row, opening(text)) for row, text in rows]


def _in_turn(by_lang: Mapping[str, Sequence[Example]], distinct: bool = True) -> list[Item]:
    """The prompt languages take turns. With `distinct`, no two get the same place in their lists,
    since those may be one source, or translations of each other."""
    lists = [
        [
            Item(lang, example)
            for example in (examples[at :: len(by_lang)] if distinct else examples)
        ]
        for at, (lang, examples) in enumerate(by_lang.items())
    ]
    return [item for turn in zip_longest(*lists) for item in turn if item]


def _shortest_first(examples: Sequence[Example]) -> list[Example]:
    return sorted(examples, key=lambda one: (len(one.source) < _FEWEST_CHARACTERS, len(one.source)))


def translations(corpus: Artifact, lang: str, to: str) -> list[Example]:
    """Sentences in `lang`, each with its translation, or else an unrelated sentence, in `to`."""
    sources, targets = sentences(corpus, lang, "train"), sentences(corpus, to, "train")
    if not CorpusFacts.of(corpus).parallel or not sources.keys() & targets.keys():
        targets = dict(zip(sources, cycle(targets.values())))
    pairs = [Example(row, sources[row], {to: targets[row]}) for row in sources if row in targets]
    return _shortest_first(pairs)


def sentences(corpus: Artifact, lang: str, split: str, count: int = SAMPLE) -> dict[int, str]:
    """A sample of a language's rows, by number. A long row is cut to the length of a sentence."""
    texts = first_texts(corpus, lang, split, 0, count)
    return {row: text[:_SENTENCE_CHARACTERS] for row, text in texts.items()}


def opening(text: str) -> str:
    first_words = " ".join(text.split()[:_OPENING_WORDS])
    # In a script without spaces that is the whole text, of which half must be left to continue.
    longest = min(_OPENING_CHARACTERS, len(text) // 2 + 1)
    return first_words[:longest].rstrip()
