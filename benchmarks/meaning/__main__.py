"""python -m benchmarks.meaning DATA --release FOLDER --langid FILE --keep FOLDER [PART...]"""

from pathlib import Path

import click

from benchmarks.common import header, row
from benchmarks.meaning import chats, continuations, tables
from benchmarks.meaning.study import LARGE, PAIRS, SMALL, Study
from benchmarks.meaning.tasks import Pair

PARTS = ("time", "translate", "summarize", "large", "continuations", "chats")
GAIN: dict[str, tables.Contrast] = {"auto less earlier": lambda x: x["auto"] - x["earlier"]}
LOSSES: dict[str, tables.Contrast] = {
    "earlier's loss against native": lambda x: x["native"] - x["earlier"],
    "auto's loss against native": lambda x: x["native"] - x["auto"],
    "auto's loss less half of earlier's": lambda x: (x["native"] + x["earlier"]) / 2 - x["auto"],
}
ASKING: dict[str, tables.Contrast] = {"auto less asked": lambda x: x["auto"] - x["asked"]}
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
        elif part == "translate":
            conditions = ("native", "asked", "earlier", "auto")
            tables.report(small, "translate", conditions, LOSSES | GAIN | ASKING)
        elif part == "summarize":
            tables.report(small, "summarize", ("earlier", "auto"), GAIN)
        elif part == "large":
            tables.report(large, "translate", ("native", "earlier", "auto"), GAIN)
        elif part == "continuations":
            continuations.report(study)
        else:
            chats.report(study)


def times(pairs: list[Pair]) -> None:
    header("pair", "earlier's choice", "CPU seconds", "auto's choice", "CPU seconds", "share")
    for pair in pairs:
        earlier, auto = pair.earlier(), pair.calibrated()
        choice = f"layer {earlier['layers']} x {earlier['strength']}"
        share = auto["seconds"] / earlier["seconds"]
        row(pair.name, choice, earlier["seconds"], auto["method"], auto["seconds"], share)


main()
