"""Finds the metrics: those that come with lmlang, and those of installed plug-ins.

Looking for plug-ins reads every installed package's metadata, so it is put off until a name is
asked for that lmlang does not have.
"""

import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from types import ModuleType

from lmlang.console import note
from lmlang.errors import LmlangError, suggest, type_and_message
from lmlang.metrics.base import Metric
from lmlang.metrics.comet import Comet
from lmlang.metrics.confusion import Lpr, Wpr
from lmlang.metrics.lase import Lase
from lmlang.metrics.rouge import RougeL
from lmlang.metrics.sacre import ChrF, SpBleu
from lmlang.metrics.similarity import Similarity

ENTRY_POINT_GROUP = "lmlang.metrics"


class LangId(Metric):
    """The share of outputs that are in the wanted language and not degenerate.

    `score` works this one out itself, since it also decides the subset that passes.
    """

    name = "langid"
    needs_references = False
    needs_judge = True


# The first chosen metric that reads references also gets a floor. Plug-ins come after these.
BUILT_IN: dict[str, type[Metric]] = {
    metric.name: metric
    for metric in (LangId, Lpr, Wpr, ChrF, RougeL, Lase, Comet, SpBleu, Similarity)
}
_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
# The figures that `score` derives from a metric, and the columns that its tables show beside one.
_RESERVED = re.compile(
    "langid_.*|.*_(raw|ceiling|floor).*|(.*_)?kept|floor|ceiling|degenerate|artifact|baseline|"
    "condition|layer|length|metric|model|n|outputs|pairs|score|steer_lang|strength|suite|task"
)


def metrics_named(names: Iterable[str]) -> list[type[Metric]]:
    """The metrics of these names, with the built-in ones first."""
    wanted = set(names)
    known = BUILT_IN if wanted <= BUILT_IN.keys() else BUILT_IN | plugin_metrics()
    if unknown := sorted(wanted - known.keys()):
        raise LmlangError(f"no metric '{unknown[0]}' is installed; {suggest(unknown[0], known)}")
    return [metric for name, metric in known.items() if name in wanted]


@cache
def plugin_metrics() -> dict[str, type[Metric]]:
    """The metrics of installed plug-ins, by name. A broken plug-in is named and left out."""
    found: dict[str, type[Metric]] = {}
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            offered: dict[str, type[Metric]] = {}
            for metric in _metrics_in(entry.load()):
                _require_usable(metric, BUILT_IN | found | offered)
                offered[metric.name] = metric
            found |= offered
        except Exception as error:
            cause = type_and_message(error)
            note(f"left out the plug-in {entry.value} ({cause}); mend or uninstall it", "yellow")
    return dict(sorted(found.items()))


def _metrics_in(loaded: object) -> list[type[Metric]]:
    """A module's metrics, or the metric itself. A class without a name is a base for others."""
    candidates = vars(loaded).values() if isinstance(loaded, ModuleType) else [loaded]
    classes = [one for one in candidates if isinstance(one, type) and issubclass(one, Metric)]
    if named := [one for one in classes if "name" in vars(one) and one not in BUILT_IN.values()]:
        return named
    raise LmlangError(f"{getattr(loaded, '__name__', loaded)} has no Metric with a `name`")


def _require_usable(metric: type[Metric], known: dict[str, type[Metric]]) -> None:
    if not _NAME.fullmatch(metric.name):
        raise LmlangError(f"the metric '{metric.name}' must be lower-case words with underscores")
    if _RESERVED.fullmatch(metric.name):
        raise LmlangError(f"the tables of scores already use the name '{metric.name}'")
    if known.get(metric.name, metric) is not metric:
        raise LmlangError(f"there already is a metric '{metric.name}'")
    if metric.scores is Metric.scores and metric.statistics is Metric.statistics:
        raise LmlangError(f"the metric '{metric.name}' must define `scores`")
