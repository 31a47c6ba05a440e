"""python -m benchmarks.meaning DATA --release FOLDER --langid FILE --keep FOLDER [PART...]"""

from pathlib import Path

import click
import numpy as np

from benchmarks.common import header, row
from benchmarks.meaning import chats, continuations, tables
from benchmarks.meaning.study import LARGE, PAIRS, SMALL, Study
from benchmarks.meaning.tasks import Pair

PARTS = ("time", "translate", "longer", "summarize", "large", "continuations", "chats")
_EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)


@click.command()
@click.argument("data", type=_EXISTING)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--release", type=_EXISTING, required=True, help="A checkout of version 0.1.0.")
@click.option("--langid", type=_EXISTING, required=True, help="fastText's lid.176.")
@click.option("--keep", type=Path, required=True, help="Where results are kept, to resume from.")
def main(data: Path, parts: tuple[str, ...], release: Path, langid: Path, keep: Path) -> None:
    """DATA holds the folders flores200, ntrex, ntrex-headlines and lcb."""
    study = Study(data, release, langid, keep.resolve())
    small, large = [Pair(study, SMALL, *pair) for pair in PAIRS], [Pair(study, LARGE, *PAIRS[0])]
    for part in parts or PARTS:
        print(f"\n## {part}\n")
        if part == "time":
            times(small + large)
        elif part in ("translate", "longer"):
            ours = "auto" if part == "translate" else part
            conditions = ("native", "asked", "earlier", ours)
            tables.report(small, "translate", conditions, against_all(ours))
        elif part == "summarize":
            gains = gain("auto") | gain("longer")
            tables.report(small, "summarize", ("earlier", "auto", "longer"), gains)
        elif part == "large":
            tables.report(large, "translate", ("native", "earlier", "auto"), gain("auto"))
        elif part == "continuations":
            continuations.report(study)
        else:
            chats.report(study)


def gain(condition: str, rival: str = "earlier") -> dict[str, tables.Contrast]:
    return {f"{condition} less {rival}": lambda chrf: chrf[condition] - chrf[rival]}


def against_all(condition: str) -> dict[str, tables.Contrast]:
    """The target is to lose at most half of what the earlier calibration loses against native."""

    def excess(chrf: dict[str, np.ndarray]) -> np.ndarray:
        return (chrf["native"] - chrf[condition]) - (chrf["native"] - chrf["earlier"]) / 2

    contrasts = gain("earlier", "native") | gain(condition, "native")
    contrasts |= gain(condition) | gain(condition, "asked")
    return contrasts | {f"{condition}'s loss less half of earlier's": excess}


def times(pairs: list[Pair]) -> None:
    header("pair", "earlier's choice", "CPU seconds", "auto's choice", "CPU seconds", "share")
    for pair in pairs:
        earlier, auto = pair.earlier(), pair.calibrated()
        choice = f"layer {earlier['layers']} x {earlier['strength']}"
        share = auto["seconds"] / earlier["seconds"]
        row(pair.name, choice, earlier["seconds"], auto["method"], auto["seconds"], share)


main()
