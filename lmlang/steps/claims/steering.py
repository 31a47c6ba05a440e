"""The claims of the paper on multilingual steering, each with its rule."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from lmlang.artifacts.estimates import Estimate, Summary, lead, mean_of
from lmlang.artifacts.scores import Point, Scores, Series
from lmlang.errors import listing
from lmlang.steps.claims import layer_curves
from lmlang.steps.claims.intervals import highest, spanning
from lmlang.steps.claims.minimum import ONE_SEED, too_little_text
from lmlang.steps.claims.rules import Claim, Figure, Missing
from lmlang.steps.claims.steering_results import (
    ABOVE_CHANCE,
    LENGTHS,
    SteeringResults,
    Sweeps,
    doubt_about,
    name_of,
)
from lmlang.steps.score.comparisons import curves_of

# Tests a claim on the outputs' quality if the flag is set, and otherwise on their language.
TwofoldTest = Callable[[SteeringResults, bool], list[Figure]]
_LOW_SEPARABILITY = 0.2
_FAILS, _WORKS = 10, 25  # steering fails under the first langid score, and works over the second


def _layers(points: Iterable[Point]) -> set[int]:
    return {point.layer for point in points if point.layer is not None}


def _by_layer(sweeps: Sequence[Scores], series: Series) -> dict[int, list[Estimate]]:
    """The suites' mean at each layer, for each strength that all of them were swept at."""
    by_suite = [sweep.series.get(series, {}) for sweep in sweeps]
    shared = [point for point in by_suite[0] if all(point in scores for scores in by_suite)]
    return {
        layer: [mean_of(one[at] for one in by_suite) for at in shared if at.layer == layer]
        for layer in sorted(_layers(shared))
    }


def _lead_of_layers(curve: dict[int, list[Estimate]], layers: Iterable[int]) -> Summary:
    """The best score at these layers, less the best at the others."""
    ours = curve.keys() & layers
    theirs = curve.keys() - ours
    return lead(*([one for layer in side for one in curve[layer]] for side in (ours, theirs)))


def _sweeps_over_layers(run: SteeringResults, dense_only: bool = False) -> Sweeps:
    def counts(sweep: Scores) -> bool:
        layers = _layers(point for points in sweep.series.values() for point in points)
        return len(layers) > 1 and (sweep.role == "dense" or not dense_only)

    found = run.first_for_each_task(lambda some: list(filter(counts, some)), fixed_last=dense_only)
    if not found:
        raise Missing(f"no scores {'of dense vectors ' * dense_only}at two layers or more")
    return found


def _noted(figures: list[Figure], note: str) -> list[Figure]:
    return [replace(figure, note=note) for figure in figures]


def _beats(winner: str, loser: str, lengths: Sequence[str] = tuple(LENGTHS)) -> TwofoldTest:
    """Tests that the suite of one role does better than that of another, each at its best."""

    def lead_of(one: dict[Point, Estimate], other: dict[Point, Estimate]) -> Summary:
        if not (shared := one.keys() & other.keys()):
            raise Missing("the suites were swept at different layers or strengths")
        return lead([one[point] for point in shared], [other[point] for point in shared])

    def difference(sweeps: Sequence[Scores], metric: str) -> Summary:
        ours, theirs = (
            [sweep.series[Series(metric)] for sweep in sweeps if sweep.role == role]
            for role in (winner, loser)
        )
        return spanning(lead_of(*seeds) for seeds in product(ours, theirs))

    def test(run: SteeringResults, quality: bool) -> list[Figure]:
        found = run.rivals((winner, loser), lengths)
        has_seeds = all(len(sweeps) > 2 for sweeps in found.values())
        return _noted(run.figures(found, quality, difference), "" if has_seeds else ONE_SEED)

    return test


def _beats_controls(*controls: str) -> TwofoldTest:
    """Tests that steering does better than the best of these controls."""

    def choose(sweeps: list[Scores]) -> list[Scores]:
        """One sweep that has the controls: the multilingual suite's, or else the dense vector's."""
        with_controls = [
            sweep for sweep in sweeps if set(controls) <= {key.condition for key in sweep.series}
        ]
        with_controls.sort(key=lambda sweep: (sweep.role != "multilingual", sweep.role != "dense"))
        return with_controls[:1]

    def difference(sweeps: Sequence[Scores], metric: str) -> Summary:
        series = sweeps[0].series
        if any(Series(metric, control) not in series for control in controls):
            raise Missing("a control has no cross pairs")
        rivals = [one for control in controls for one in series[Series(metric, control)].values()]
        return lead(series[Series(metric)].values(), rivals)

    def test(run: SteeringResults, quality: bool) -> list[Figure]:
        if not (found := run.first_for_each_task(choose)):
            raise Missing(f"no scores with --controls {','.join(controls)}")
        suites = listing(dict.fromkeys(sweeps[0].suite for sweeps in found.values()))
        return _noted(run.figures(found, quality, difference, controls), f"with {suites} vectors")

    return test


def _selected_is_best(
    run: SteeringResults, quality: bool, dense_only: bool = False
) -> list[Figure]:
    selected = f"layer {listing(run.selected)} was selected"

    def difference(sweeps: Sequence[Scores], metric: str) -> Summary:
        curve = _by_layer(sweeps, Series(metric))
        if not (curve.keys() & run.selected and curve.keys() - run.selected):
            raise Missing(f"{selected}, and {listing(curve) or 'none'} swept in every suite")
        return _lead_of_layers(curve, run.selected)

    figures = run.figures(_sweeps_over_layers(run, dense_only), quality, difference)
    nearest = "" if layer_curves.crossings(run.dense_curves()[0]) else ", as nearest to balance"
    doubt = run.curve_doubt()
    return [replace(one, doubt=one.doubt or doubt, note=selected + nearest) for one in figures]


def _trends_differ(run: SteeringResults) -> list[Figure]:
    def difference(pairs: str, sweeps: Sequence[Scores], metric: str) -> Summary:
        curve = _by_layer(sweeps, Series(metric, pairs=pairs))
        if len(curve) < 3:
            raise Missing(f"no scores of the {pairs} pairs at three layers or more")
        first, *inner, last = curve
        return _lead_of_layers(curve, inner if pairs == "cross" else [first, last])

    return [
        replace(figure, name=f"{pairs} pairs, {figure.name}")
        for pairs in ("cross", "matched")
        for figure in run.figures(_sweeps_over_layers(run), True, partial(difference, pairs))
    ]


def _separability_predicts(run: SteeringResults) -> list[Figure]:
    def with_curve(sweeps: list[Scores]) -> list[Scores]:
        scored = [sweep for sweep in sweeps if Series("langid") in sweep.series]
        return [sweep for sweep in scored if curves_of(run.results, run.model, sweep.suite)]

    if not (found := run.first_for_each_task(with_curve)):
        raise Missing("no suite has both a select-layers result and langid scores")
    figures = []
    for comparison, sweeps in found.items():
        points = []  # the separability and the score, at each suite's swept layers
        doubt = doubt_about(sweeps, "langid")
        for sweep in sweeps:
            scores = _by_layer([sweep], Series("langid"))
            curve = curves_of(run.results, run.model, sweep.suite)[0]
            doubt = doubt or too_little_text(curve.input("langvec"))
            for row in curve.table("layer_scores", layer=list(scores)).to_pylist():
                points += [(row["separability"], one.summary()) for one in scores[row["layer"]]]
        if weak := [score for separability, score in points if separability < _LOW_SEPARABILITY]:
            works = Figure("", highest([score for _, score in points]), _WORKS).holds()
            doubt = doubt or ("" if works else "steering works at no layer")
            name = f"{name_of(comparison)}, best langid where separability is low"
            figure = Figure(name, highest(weak), _FAILS, under=True, fails_at=_WORKS, decimals=1)
            figures.append(replace(figure, doubt=doubt, dispensable=True))
    if not figures:
        raise Missing(f"no swept layer has a separability under {_LOW_SEPARABILITY}")
    return figures


_PAIRED = "The paired difference must be over 0 in every task and metric."
_FLOOR = (
    "A task is set aside unless its quality is clearly above the unsteered and random controls, "
    f"and {ABOVE_CHANCE} times the score against other sources' references. A control that "
    "beats steering need only be above the last."
)
_BEST = "Each at its best layer, over the cross pairs."
_SELECTED = "The best selected layer against the best other one, over the cross pairs"


def _both(text: str, source: str, what: str, test: TwofoldTest) -> Iterator[Claim]:
    """A claim on the output's language, and the same on its quality."""
    rule = f"{what} {_PAIRED}"
    yield Claim(f"{text}, in langid.", source, None, rule, lambda run: test(run, False))
    rule += f" {_FLOOR}"
    yield Claim(f"{text}, in quality.", source, None, rule, lambda run: test(run, True))


CLAIMS: tuple[Claim, ...] = (
    *_both(
        "Steering beats no steering and a random vector", "Control", _BEST,
        _beats_controls("unsteered", "random"),
    ),
    *_both("Steering beats asking for the language", "Control", _BEST, _beats_controls("asked")),
    *_both(
        "The multilingual suite beats the English one at fixed strength", "Figures 3, 16", _BEST,
        _beats("multilingual", "english", ["unit"]),
    ),
    *_both(
        "The multilingual suite beats the English one at matched length", "Control", _BEST,
        _beats("multilingual", "english", ["dense"]),
    ),
    *_both(
        "The multilingual suite beats the open one", "Figures 3, 16", _BEST,
        _beats("multilingual", "open"),
    ),
    *_both(
        "The multilingual suite beats the dense vector", "Control", _BEST,
        _beats("multilingual", "dense"),
    ),
    *_both(
        "The selected layer is the best of those swept", "Section 5.2",
        f"{_SELECTED}, averaged over suites.", _selected_is_best,
    ),
    Claim(
        "Cross-language steering peaks at an inner layer, and same-language steering at an end.",
        "Figure 6", None,
        "Quality at the best inner swept layer against the better of the first and the last, "
        f"averaged over suites. {_PAIRED} {_FLOOR}",
        _trends_differ,
    ),
    Claim(
        "Multilinguality and separability cross.", "Figure 4", None,
        f"The dense vectors' multilinguality must be over {layer_curves.BALANCE} at some layer, "
        "and under it at another.",
        layer_curves.curves_cross,
    ),
    Claim(
        "The crossings are stable.", "Control", None,
        f"They must stay within a layer in over {layer_curves.STABLE:.0%} of resamples of the "
        "sentences, of trials without one language, and of crossings when the first token's "
        f"treatment is reversed. Contradicted under {layer_curves.UNSTABLE:.0%}.",
        layer_curves.crossings_are_stable,
    ),
    Claim(
        "Language vectors cluster by family.", "Figure 2", None,
        "At each selected layer, the mean correlation within families less that between them must "
        "be larger than shuffled families give.",
        layer_curves.families_cluster,
    ),
    Claim(
        "Where separability is low, steering fails.", "Section 5.3, Figure 7", None,
        f"langid must be under {_FAILS} at every swept layer with separability under "
        f"{_LOW_SEPARABILITY}, and over {_WORKS} at another. Contradicted if it is over {_WORKS} "
        "at one of the first.",
        _separability_predicts,
    ),
    *_both(
        "For dense vectors alone, the selected layer is the best of those swept", "Control",
        f"{_SELECTED}, at the vectors' own length if the run has it.",
        partial(_selected_is_best, dense_only=True),
    ),
)  # fmt: skip
