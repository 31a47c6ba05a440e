"""The step `deltas`: each suite's scores less a baseline's, and each condition's less another's."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Self

from lmlang.artifacts.facts import LanguageFacts
from lmlang.artifacts.scores import Scores
from lmlang.console import note
from lmlang.engine.costs import Cost, CostModel
from lmlang.engine.step import Inputs, Step
from lmlang.errors import LmlangError, listing
from lmlang.steps.score.comparisons import Comparison, comparisons_in, selected_layers
from lmlang.steps.score.origins import conditions_in
from lmlang.steps.score.tables import CONDITION_DELTAS, DELTAS
from lmlang.steps.score.views import DELTAS_VIEWS
from lmlang.store import Artifact, Draft

MEAN_OF_SAES = "mean of SAEs"
_ROLES = ("open", "dense", "english", "multilingual")


class Deltas(Step):
    """Compare steering with its controls, and suites with a baseline, by paired intervals."""

    command = "deltas"
    makes = "deltas"
    tables = (DELTAS, CONDITION_DELTAS)
    views = DELTAS_VIEWS
    position = 120
    version = 2
    takes = ("scores", "layers")
    together = "all"
    draws = True
    example = "lmlang deltas my-scores my-layers --baseline dense"

    baseline: str | None = None
    """`open`, `dense`, `english`, `multilingual`, a file's name, or an SAE's suite or id. By
    default the pulled open suite if there is one, or else dense. Or name a condition, such as
    `unsteered`, to compare the other conditions with it, and no suites."""

    def settle(self, inputs: Inputs) -> list[tuple[Self, Inputs]]:
        """A baseline has many names. The job takes the first that fits, so that it has one id."""
        given = list(inputs.values())
        if not self._compared_suites(given):
            return [(self, inputs)]
        wanted = _baselines(given, self.baseline)
        suites = sorted(scores.suite for scores in wanted)
        for name in [None, *_ROLES, *suites, *filter(None, map(_without_id, suites))]:
            with suppress(LmlangError):  # this name fits no suite, or several
                if [one.id for one in _baselines(given, name)] == [one.id for one in wanted]:
                    return [(self.model_copy(update={"baseline": name}), inputs)]
        return [(self, inputs)]

    def describe(self, id_: str, inputs: Inputs) -> LanguageFacts:
        langs = {lang for one in _scores_in(inputs.values()) for lang in one.typed_facts.langs}
        return LanguageFacts(langs=sorted(langs))

    def cost(self, planned: Artifact, costs: CostModel) -> Cost:
        return Cost(seconds=0.1, disk=1e4)

    def run(self, draft: Draft) -> None:
        from lmlang.steps.score.conditions import condition_rows

        given = [draft.input(role) for role in draft.artifact.inputs]
        all_scores, comparisons = _scores_in(given), self._compared_suites(given)
        condition = self._baseline_condition(all_scores)
        compared = {scores.id for suites in comparisons.values() for scores in suites}
        alone = [scores.id for scores in all_scores if scores.id not in compared]
        if alone and len(all_scores) > 1 and not condition:
            note(f"no other suite has the same settings to compare with: {listing(alone)}")
        draft.write("deltas", self._suite_rows(comparisons, given))
        rows = [row for scores in all_scores for row in condition_rows(scores, condition)]
        if not (rows or comparisons):
            raise LmlangError(
                "no two conditions can be paired; give them the same sources, references and "
                "languages"
            )
        draft.write("condition_deltas", rows)

    def _baseline_condition(self, all_scores: Sequence[Scores]) -> str | None:
        """`--baseline`, if it is the name of a condition and of no suite."""
        if not self.baseline or _called(all_scores, self.baseline):
            return None
        is_condition = any(self.baseline in conditions_in(scores) for scores in all_scores)
        return self.baseline if is_condition else None

    def _compared_suites(self, given: Sequence[Artifact]) -> dict[Comparison, list[Scores]]:
        """The suites to compare. There may be none only if there are conditions to compare."""
        all_scores = _scores_in(given)
        condition = self._baseline_condition(all_scores)
        if not condition and (comparisons := _with_baseline_first(given, self.baseline)):
            return comparisons
        several = [found for found in map(conditions_in, all_scores) if len(found) > 1]
        if not several:
            raise LmlangError(
                "deltas needs scores with --controls, or those of two suites on one model and "
                "task, with the same --length, and both calibrated or neither; give more scores"
            )
        if not any((self.baseline or "steered") in found for found in several):
            choices = listing(sorted({f"'{name}'" for found in several for name in found}))
            raise LmlangError(
                f"no two suites can be compared; give --baseline one of the conditions {choices}"
            )
        return {}

    @staticmethod
    def _suite_rows(
        comparisons: dict[Comparison, list[Scores]], given: Sequence[Artifact]
    ) -> list[dict[str, Any]]:
        from lmlang.artifacts.estimates import Unpaired
        from lmlang.steps.score.differences import delta_rows

        rows = []
        for comparison, (baseline, *rivals) in comparisons.items():
            selected = selected_layers(given, comparison.model)
            averaged = {rival.suite: [rival] for rival in rivals}
            if len(saes := [rival for rival in rivals if rival.typed_facts.sae]) > 1:
                averaged[MEAN_OF_SAES] = saes
            for name, suites in averaged.items():
                try:
                    found = list(delta_rows(suites, baseline, selected))
                except Unpaired as error:
                    raise LmlangError(
                        f"cannot pair {name} with {baseline.suite}: {error}; score the same "
                        "sources and references, in the same order"
                    ) from None
                if not found and name != MEAN_OF_SAES:
                    raise _nothing_shared(suites[0], baseline)
                labels = comparison._asdict() | {"suite": name, "baseline": baseline.suite}
                rows += [labels | row for row in found]
        return rows


def _scores_in(given: Iterable[Artifact]) -> list[Scores]:
    return [Scores(artifact) for artifact in given if artifact.kind == "scores"]


def _baselines(given: Sequence[Artifact], name: str | None) -> list[Scores]:
    return [suites[0] for suites in _with_baseline_first(given, name).values()]


def _with_baseline_first(
    given: Sequence[Artifact], name: str | None
) -> dict[Comparison, list[Scores]]:
    """The comparisons that have two suites or more. It refuses scores that do not fit together."""
    found = {}
    for comparison, suites in comparisons_in(given).items():
        if len(suites) < 2:
            continue
        names = [scores.suite for scores in suites]
        if twice := [scores.id for scores in suites if names.count(scores.suite) > 1]:
            raise LmlangError(f"{listing(twice)} score the same suite and task; give one")
        baseline = _baseline_among(suites, name)
        for scores in suites:
            scores.require_comparable(baseline)
            if not set(scores.typed_facts.metrics) & set(baseline.typed_facts.metrics):
                raise _nothing_shared(scores, baseline)
        found[comparison] = [baseline, *(scores for scores in suites if scores is not baseline)]
    return found


def _called(suites: Sequence[Scores], name: str) -> list[Scores]:
    return [
        scores
        for scores in suites
        if name in (scores.role, scores.suite, _without_id(scores.suite), scores.typed_facts.sae)
    ]


def _baseline_among(suites: list[Scores], name: str | None) -> Scores:
    matches = _called(suites, name) if name else _called(suites, "open") or _called(suites, "dense")
    if len(matches) != 1:
        choices = listing(f"'{scores.suite}'" for scores in suites)
        raise LmlangError(f"the baseline is not clear; give --baseline one of {choices}")
    return matches[0]


def _without_id(suite: str) -> str:
    """A suite's name ends with the start of its id, as in `old.csv-3fa9c1`."""
    return suite.rpartition("-")[0]


def _nothing_shared(one: Scores, other: Scores) -> LmlangError:
    return LmlangError(
        f"{one.id} and {other.id} have no steered layer, strength and metric in common; "
        "sweep and score both alike"
    )
