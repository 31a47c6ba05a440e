"""python -m benchmarks.meaning DATA --langid FILE --keep FOLDER [PART...]"""

from pathlib import Path

import click

from benchmarks.common import header, row
from benchmarks.meaning import chats, continuations, tables
from benchmarks.meaning.study import LARGE, PAIRS, SMALL, Study
from benchmarks.meaning.tasks import Pair

PARTS = ("time", "translate", "longer", "summarize", "large", "continuations", "chats")
_EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)


@click.command()
@click.argument("data", type=_EXISTING)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--langid", type=_EXISTING, required=True, help="fastText's lid.176.")
@click.option("--keep", type=Path, required=True, help="Where results are kept, to resume from.")
def main(data: Path, parts: tuple[str, ...], langid: Path, keep: Path) -> None:
    """DATA holds the folders flores200, ntrex, ntrex-headlines and lcb."""
    study = Study(data, langid, keep.resolve())
    small, large = [Pair(study, SMALL, *pair) for pair in PAIRS], [Pair(study, LARGE, *PAIRS[0])]
    for part in parts or PARTS:
        print(f"\n## {part}\n")
        if part == "time":
            times(small + large)
        elif part in ("translate", "longer"):
            ours = "auto" if part == "translate" else part
            gains = gain(ours, "native") | gain(ours, "asked")
            tables.report(small, "translate", ("native", "asked", ours), gains)
        elif part == "summarize":
            tables.report(small, "summarize", ("auto", "longer"), {})
        elif part == "large":
            tables.report(large, "translate", ("native", "auto"), {})
        elif part == "continuations":
            continuations.report(study)
        else:
            chats.report(study)


def gain(condition: str, rival: str) -> dict[str, tables.Contrast]:
    return {f"{condition} less {rival}": lambda chrf: chrf[condition] - chrf[rival]}


def times(pairs: list[Pair]) -> None:
    header("pair", "choice", "CPU seconds")
    for pair in pairs:
        row(pair.name, pair.calibrated()["method"], pair.calibrated()["seconds"])


main()
