"""The time, memory and disk that `recipe plan` expects of `score`."""

from collections.abc import Sequence

from lmlang.artifacts.facts import LanguageFacts
from lmlang.engine.costs import Cost, CostModel, empty_tables
from lmlang.metrics.base import Metric
from lmlang.stats import RESAMPLES
from lmlang.steps.score.tables import JUDGEMENTS, POOLED_SCORES, SCORES
from lmlang.steps.steer.cost import output_count, steered_layers
from lmlang.store import Artifact

_SECONDS_PER_SCORE = 5e-4  # for one metric of one output, apart from any model
_BYTES_PER_JUDGEMENT = 30
_MODEL_MEMORY = 3e9  # bytes, for a metric's model and a batch


def score_cost(costs: CostModel, metrics: Sequence[Metric], generations: Artifact) -> Cost:
    outputs = output_count(costs, generations)
    flops = sum(metric.flops_per_output for metric in metrics)
    seconds_per_output = _SECONDS_PER_SCORE * len(metrics) + costs.machine.seconds(flops, 4)
    # `score` adds about two figures of its own, such as a floor, to the chosen metrics.
    pooled_scores = (len(metrics) + 2) * _pooled_settings(costs, generations)
    disk = empty_tables(JUDGEMENTS, SCORES, POOLED_SCORES) + _BYTES_PER_JUDGEMENT * outputs
    disk += 8 * RESAMPLES * pooled_scores
    return Cost(0.1 + outputs * seconds_per_output, disk, working=_MODEL_MEMORY if flops else 0)


def _pooled_settings(costs: CostModel, generations: Artifact) -> int:
    """Each layer and strength, for each steered language and for all of them together."""
    if generations.step != "steer":
        return 1
    strengths = len(generations.params["strength"] or ()) or 1
    langs = len(LanguageFacts.of(generations).langs)
    return steered_layers(costs, generations) * strengths * (langs + 1)
