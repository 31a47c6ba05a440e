"""The step `lens`."""

from typing import Annotated, Any, Self

from pydantic import Field

from lmlang.artifacts.checks import pick_languages, pick_layers, require_intervenable, require_split
from lmlang.artifacts.facts import ActsFacts, ModelFacts
from lmlang.console import note
from lmlang.engine.costs import Cost, CostModel
from lmlang.engine.mixins import comparison_defaults, plainly_spelt
from lmlang.engine.params import Count, Languages, Layers, OnDevice, PathOrName, Seed, Split
from lmlang.engine.step import Inputs
from lmlang.errors import LmlangError, listing
from lmlang.languages import ENGLISH
from lmlang.steps.lens.cost import lens_cost
from lmlang.steps.lens.facts import LensFacts
from lmlang.steps.lens.tables import LATENT_LANGUAGE, LENS, TOKEN_LANGUAGES
from lmlang.steps.lens.views import LENS_VIEWS
from lmlang.store import Artifact, Draft


class Lens(OnDevice):
    """See which language each layer would speak, through the model's own final norm and head."""

    command = "lens"
    makes = "lens"
    tables = (LENS, TOKEN_LANGUAGES, LATENT_LANGUAGE)
    views = LENS_VIEWS
    position = 26
    takes = each = ("acts",)
    example = "lmlang corpus sample | lmlang cache-acts --model gpt2 --lazy | lmlang lens"

    positions: Count = 256
    """Sample this many positions per language. Each goes through the head at every layer."""
    langs: Languages | None = None
    """The languages of the text. By default, all of the activations'."""
    layers: Layers = None
    """By default, all of the activations'."""
    split: Split = "train"
    """The text that is read."""
    cloze: Annotated[int, Field(ge=0)] = 100
    """The most cloze items in each of those languages that has any, but English. 0 puts none."""
    items: PathOrName | None = None
    """A folder of cloze items, as LANG.csv or LANG/clean.csv. By default, English and Chinese."""
    seed: Seed = 0
    """Decides the samples."""

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        unused = []
        if not self.cloze:
            unused.append("items")
        elif not self._cloze_langs(pick_languages(self.langs, inputs["acts"])):
            unused.append("cloze")
        return [(plainly_spelt(self, comparison_defaults(inputs), unused), inputs)]

    def _cloze_langs(self, langs: list[str]) -> list[str]:
        """Those of the text's languages in which cloze items can be set against English."""
        from lmlang.corpora.cloze import item_files

        if not self.cloze:
            return []
        present = list(item_files(self.items))
        usable = [lang for lang in langs if lang in present and lang != ENGLISH]
        if self.items and not (usable and ENGLISH in present):
            raise LmlangError(
                f"{self.items} has items in {listing(present)}, but lens needs them in English "
                f"and in another of the text's languages ({listing(langs, 8)}); add their files"
            )
        return usable

    def identity(self) -> dict[str, Any]:
        from lmlang.corpora.cloze import item_digests

        return self.params() | {"items": item_digests(self.items)}

    def describe(self, id_: str, inputs: Inputs) -> LensFacts:
        acts = inputs["acts"]
        facts = ActsFacts.of(acts)
        require_intervenable(acts, self.command, "has each layer predict the next token")
        if len(facts.langs) < 2:
            raise LmlangError(
                f"lens tells tokens' languages apart by the text of {acts.id}, which has only "
                f"{facts.langs[0]}; cache two languages or more"
            )
        langs = pick_languages(self.langs, acts)
        require_split(self.split, langs, acts)
        return LensFacts(
            **ModelFacts.of(acts).stored(),
            langs=langs,
            layers=pick_layers(self.layers, acts),
            cloze_langs=self._cloze_langs(langs),
        )

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        return lens_cost(costs, planned, self.split, self.positions, self.cloze)

    def run(self, draft: Draft) -> None:
        from lmlang.artifacts.activations import Activations
        from lmlang.models.load import load_tokenizer
        from lmlang.models.vocabulary import Vocabulary
        from lmlang.steps.lens.latent import read_questions, write_latent_language
        from lmlang.steps.lens.spoken import write_spoken_languages
        from lmlang.steps.lens.token_languages import TokenLanguages

        facts = LensFacts.of(draft)
        acts = Activations(draft.input("acts"), self.device, self.batch_size)
        vocabulary = Vocabulary(load_tokenizer(facts.ref))
        questions = {  # first, so that a fault in the items is found before any work
            lang: read_questions(self.items, lang, facts.ref, vocabulary, self.seed)[: self.cloze]
            for lang in facts.cloze_langs
        }
        if self.cloze and not questions:
            note("no cloze items: the bundled ones need Chinese text, and --items gives others")
        tokens = TokenLanguages.of(acts.acts, vocabulary)
        draft.write("token_languages", tokens.columns(vocabulary))
        write_spoken_languages(draft, acts, tokens, self.split, self.positions, self.seed)
        write_latent_language(draft, acts.model, questions, self.batch_size, self.seed)
