"""The step `calibrate`, which finds the way of steering that `steer` uses by default."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from lmlang.artifacts.calibration import CORRECTIONS_FILE, CalibrationFacts
from lmlang.artifacts.checks import require_split
from lmlang.artifacts.export_limits import ExportLimits, Format, export_limits
from lmlang.artifacts.facts import CorpusFacts, LangvecFacts, ModelFacts
from lmlang.artifacts.steering import Where
from lmlang.artifacts.vectors import Vectors
from lmlang.console import note
from lmlang.engine.costs import Cost, CostModel
from lmlang.engine.params import Count
from lmlang.engine.step import Inputs
from lmlang.errors import LmlangError
from lmlang.languages import ENGLISH
from lmlang.steps.steer.layers import SEARCHED_LAYERS, evenly_spaced
from lmlang.steps.steer.options import Generating
from lmlang.steps.steer.search import Space
from lmlang.steps.steer.tables import CALIBRATION
from lmlang.steps.steer.views import CALIBRATION_VIEWS
from lmlang.store import Artifact, Draft

if TYPE_CHECKING:
    from lmlang.steps.steer.calibration import Goal
    from lmlang.steps.steer.practice import Material

_BOTH = ["layer", "strength"]
_REMEDIES = {
    "scale": "run langvec without that SAE",
    "positions": "leave out --positions",
    "layers": "choose other layers",
}


class Calibrate(Generating):
    """Find how to steer so that the answer is in each language, and keeps its meaning."""

    command = "calibrate"
    makes = "calibration"
    tables = (CALIBRATION,)
    views = CALIBRATION_VIEWS
    position = 80
    version = 3
    takes = ("langvec", "layers", "corpus")
    each = ("langvec", "layers")
    example = "lmlang calibrate vec --from eng --to fra,rus --name my-calibration"

    limit: Count = 16
    """The prompts per language on which the choice is confirmed: a file's, or else from the train
    split."""
    format: Format | None = None
    """Choose only what `export` can write in this format."""

    def _used_inputs(self, given: Inputs) -> Inputs:
        langvec = given.get("langvec")
        if langvec and LangvecFacts.of(langvec).from_file:
            raise LmlangError(
                f"{langvec.id} is a file's vectors, which cannot be calibrated; steer with the "
                "calibration that pull made, or give --layers, --at-once and --strength"
            )
        return super()._used_inputs(given)

    def describe(self, id_: str, inputs: Inputs) -> CalibrationFacts:
        self.check_options(inputs)
        vectors, corpus = Vectors(inputs["langvec"]), inputs["corpus"]
        facts = self.facts(inputs, ["strength"] if self.layers or "layers" in inputs else _BOTH)
        if self.task:
            read_langs = [self.source_lang]
        else:
            read_langs = [*facts.langs, *(() if self.prompt_file else self.prompt_langs or ())]
        try:
            require_split("train", read_langs, corpus)
            # The judge of language learns from this text.
            require_split("train", facts.langs, vectors.corpus_or(corpus))
        except LmlangError as error:
            raise LmlangError(f"calibrating: {error}, or set --strength") from error
        has_references = any(example.references for example in self.user_examples(vectors))
        if self.refine and not has_references and not CorpusFacts.of(corpus).parallel:
            raise LmlangError(
                f"--refine needs right answers, and {corpus.id} is not parallel; "
                "give a parallel corpus, or run `calibrate` on a --prompt-file with references"
            )
        if self.format:
            self._require_exportable(vectors, list(self.layers or ()))
        prompts = self.prompts_hash() if self.prompt_file else None
        return CalibrationFacts(**facts.stored(), pairs=self.pairs(vectors), prompts=prompts)

    def _limits(self, vectors: Vectors) -> ExportLimits:
        """What the search must keep to. A .safetensors file can express anything."""
        return export_limits(self.format or "safetensors", ModelFacts.of(vectors).ref)

    def _require_exportable(self, vectors: Vectors, given_layers: list[int]) -> None:
        # A search passes over the layers that cannot be exported, so it needs only the last.
        layers = given_layers or vectors.layers[-1:]
        if excess := self._limits(vectors).excess(layers, self.positions, vectors.scale_by_norm):
            limit, cannot = excess
            raise LmlangError(f"--format {self.format} cannot {cannot}; {_REMEDIES[limit]}")

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        from lmlang.steps.steer.cost import calibrate_cost

        return calibrate_cost(costs, planned)

    def run(self, draft: Draft) -> None:
        from safetensors.torch import save_file

        from lmlang.steps.steer.calibration import Calibrator
        from lmlang.steps.steer.practice import Material

        vectors = Vectors(draft.input("langvec"))
        generator, options = self.generator(vectors), self.steering_options(vectors)
        own = self.user_examples(vectors)
        material = Material(generator, options, draft.input("corpus"), own, self.limit)
        chat = self.chat
        if chat is None:
            chat = generator.needs_chat_template(material.plain_prompts())

        given = self.given_layers(draft.artifact)
        if not given and "layers" in draft.artifact.inputs:
            note("select-layers found no crossing, so the layer is searched for as well")
        calibrator = Calibrator(generator, options, chat, self.refine or 0, material.vectors_corpus)
        calibrator.run(list(self._goals(material, self._spaces(vectors, given), chat)))

        draft.write("calibration", calibrator.rows)
        if calibrator.corrections:
            save_file(calibrator.corrections, draft.path / CORRECTIONS_FILE)
        draft.measured["chat"] = chat
        # The plan could not know whether select-layers would find a crossing.
        draft.measured["calibrated"] = ["strength"] if given else _BOTH

    def _spaces(self, vectors: Vectors, given: list[int]) -> list[Space]:
        """One method is chosen from each of these, for each language."""
        self._require_exportable(vectors, given)
        limits, is_free = self._limits(vectors), not given
        positions: list[Where] = [self.positions] if self.positions else ["all", "prompt"]
        space = Space(
            layer_sets=[],
            positions=[where for where in positions if where in limits.positions],
            asks=[False, True] if self.may_ask else [self.ask],
            refines=bool(self.refine),
            may_do_nothing=is_free,
        )
        if is_free:
            layers = [layer for layer in vectors.layers if layer in limits.layers]
            spaced = evenly_spaced(layers, SEARCHED_LAYERS)
            return [replace(space, layer_sets=[(layer,) for layer in spaced])]
        layer_sets = [tuple(given)] if self.at_once else [(layer,) for layer in given]
        return [replace(space, layer_sets=[layers]) for layers in layer_sets]

    def _goals(self, material: Material, spaces: list[Space], chat: bool) -> Iterator[Goal]:
        """A goal for each target language, and each space.

        Free prompts that are in the target language already have a goal of their own. A task's
        share that of the other prompt languages, so that all its pairs are steered alike.
        """
        from lmlang.steps.steer.calibration import Goal

        groups: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for prompt_lang, to in material.options.origins:
            groups[to, prompt_lang == to].append(prompt_lang)
        for (to, matched), prompt_langs in sorted(groups.items()):
            if self.task and matched and (to, False) in groups:
                continue
            practice = material.practice(to, prompt_langs, chat, self.refine or 0)
            for space in spaces:
                # Only English may go without a vector. That a few prompts in another language got
                # good answers does not show that the model never slips.
                is_english = matched and to == ENGLISH and not self.task
                nothing = space.may_do_nothing and is_english
                refines = space.refines and bool(practice.training)
                yield Goal(
                    to,
                    replace(space, matched=matched, may_do_nothing=nothing, refines=refines),
                    practice,
                )
