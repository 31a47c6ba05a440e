"""The steering paper's claims about language vectors themselves, which need no steering."""

from dataclasses import replace

import numpy as np

from lmlang.artifacts.estimates import Summary
from lmlang.artifacts.facts import LanguageFacts, LangvecFacts
from lmlang.errors import listing
from lmlang.stats import wilson_interval
from lmlang.steps.claims.intervals import at_each_layer, highest, lowest, within_less_between
from lmlang.steps.claims.rules import Figure, Missing
from lmlang.steps.claims.steering_results import SteeringResults
from lmlang.steps.substitute.curves import Curve
from lmlang.store import Artifact

BALANCE = 0.5  # where multilinguality equals separability
STABLE, UNSTABLE = 0.9, 0.5  # shares of trials in which a crossing stays


def crossings(curve: Artifact) -> list[float]:
    return curve.table("layer_scores", crossing=True)["crossing_at"].to_pylist()


def curves_cross(run: SteeringResults) -> list[Figure]:
    result = run.dense_curves()[0]
    facts, places = LangvecFacts.of(result), crossings(result)
    columns = ("multilinguality", "multilinguality_low", "multilinguality_high")
    scores = at_each_layer(Curve.of(result.table("layer_scores").to_pylist(), *columns))
    doubt = run.curve_doubt()
    note = f"they cross at {listing(f'{at:.1f}' for at in places)}" if places else ""
    if not (is_whole := len(facts.layers) == facts.depth):
        note = note or "the curve lacks some layers, at which they may cross"
    figures = [
        Figure("highest multilinguality", highest(scores), BALANCE, doubt=doubt, note=note),
        Figure("lowest", lowest(scores), BALANCE, under=True, doubt=doubt),
    ]
    return [replace(one, can_refute=is_whole) for one in figures]


def crossings_are_stable(run: SteeringResults) -> list[Figure]:
    curve, *others = run.dense_curves()
    if not (places := crossings(curve)):
        raise Missing("the curves do not cross")

    def least_stable(perturbation: str) -> tuple[float, int] | None:
        rows = curve.table("crossings", perturbation=perturbation).to_pylist()
        return min(((row["crosses"], row["trials"]) for row in rows), default=None)

    shares = {"sentences resampled": Summary(None, None, None)}
    if resampled := least_stable("sentences"):
        share, trials = resampled
        low, high = wilson_interval(round(share * trials), trials)
        shares["sentences resampled"] = Summary(share, float(low), float(high))
    # The other trials are all that there can be, so their shares have no sampling error.
    if left_out := least_stable("language"):
        shares["one language left out"] = Summary(*[left_out[0]] * 3)
    ours = LangvecFacts.of(curve)
    for other in others:
        theirs = LangvecFacts.of(other)
        is_alike = theirs.basis == ours.basis and set(theirs.layers) >= set(ours.layers)
        if is_alike and theirs.first_token != ours.first_token:
            kept = [any(abs(at - place) <= 1 for at in crossings(other)) for place in places]
            shares["first token reversed"] = Summary(*[sum(kept) / len(kept)] * 3)
    doubt = run.curve_doubt()
    return [
        Figure(f"share kept with {name}", share, STABLE, fails_at=UNSTABLE, doubt=doubt)
        for name, share in shares.items()
    ]


def families_cluster(run: SteeringResults) -> list[Figure]:
    langvec, figures = run.dense_curves()[0].input("langvec"), []
    count = len(LanguageFacts.of(langvec).langs)
    for layer in run.selected:
        table = langvec.table("correlations", layer=layer)
        families = np.array(table["other_family"].to_pylist()[:count])
        known = (families != "unlisted") & ~np.char.endswith(families, "other")
        if len(set(families[known])) in (0, 1, known.sum()):
            raise Missing("this needs two languages of one family, and one of another")
        matrix = table["correlation"].to_numpy().reshape(count, count)[known][:, known]
        gap = within_less_between(matrix, families[known])
        name = f"correlation within families less between, at layer {layer}"
        figures.append(Figure(name, gap, doubt=run.curve_doubt()))
    return figures
