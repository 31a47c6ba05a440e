"""`lpr` and `wpr` against the Language Confusion Benchmark's own figures.

python -m benchmarks.confusion_metrics COMPLETIONS --langid lid.176.ftz

COMPLETIONS is a folder of the Benchmark's completions, with a NAME.expected.tsv beside each
NAME.csv: what its compute_metrics.py gave, by task, source and language.
"""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import lmlang
from benchmarks.common import header, row


def expected_figures(path: Path) -> dict[tuple[str, str], float]:
    """The Benchmark's overall figures, by task and metric."""
    with path.open(encoding="utf-8", newline="") as file:
        return {
            (line["task"], metric): float(line[metric].removesuffix("%"))
            for line in csv.DictReader(file, delimiter="\t")
            for metric in ("lpr", "wpr")
            if line["source"] == line["language"] == "all"
        }


def our_figures(path: Path, judge: str) -> dict[tuple[str, str], float]:
    with TemporaryDirectory() as store:
        lmlang.score(path, metrics="lpr,wpr", langid=judge, store=store)
        found = lmlang.sql("confusion_benchmark", store=store).to_pylist()
    return {(line["prompts"], line["metric"]): line["score"] for line in found}


@click.command(help=__doc__)
@click.argument("completions", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--langid", required=True, help="The fastText model behind the expected figures.")
def main(completions: Path, langid: str) -> None:
    header("Completions", "Prompts", "Metric", "The Benchmark", Path(langid).name, "Built-in judge")
    for path in sorted(completions.glob("*.csv")):
        figures = [expected_figures(path.with_suffix(".expected.tsv"))]
        figures += [our_figures(path, judge) for judge in (langid, "auto")]
        for key in sorted(figures[0], key=lambda key: key[0] != "monolingual"):
            row(path.stem, *key, *(f"{found[key]:.2f}" for found in figures))


if __name__ == "__main__":
    main()
