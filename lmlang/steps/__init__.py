"""One file per command that makes artifacts, and what they share."""

from lmlang.steps.base import Step
from lmlang.steps.cache_acts import CacheActs
from lmlang.steps.calibrate import Calibrate
from lmlang.steps.claims import Claims
from lmlang.steps.compare import Compare
from lmlang.steps.corpus import Corpus
from lmlang.steps.deltas import Deltas
from lmlang.steps.features import Features
from lmlang.steps.langvec import Langvec
from lmlang.steps.lape import Lape
from lmlang.steps.outputs import Outputs
from lmlang.steps.pull import Pull
from lmlang.steps.score import Score
from lmlang.steps.select_layers import SelectLayers
from lmlang.steps.steer import Steer
from lmlang.steps.substitute import Substitute
from lmlang.steps.train import Train

STEPS: dict[str, type[Step]] = {
    step.command: step
    for step in (
        Corpus,
        CacheActs,
        Train,
        Substitute,
        Lape,
        Langvec,
        SelectLayers,
        Calibrate,
        Steer,
        Outputs,
        Score,
        Deltas,
        Features,
        Compare,
        Claims,
        Pull,
    )
}
