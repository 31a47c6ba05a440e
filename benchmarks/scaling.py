"""Each command at a usual input and at ten times it, on a model too small to hide other costs."""

import io
import random
import shlex
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyarrow.csv import write_csv

from benchmarks.common import Bench, header, row, seconds
from benchmarks.processes import cost
from lmlang.cli.main import build_cli
from lmlang.corpora.bundled import Sample
from tests.standins import save_standin

LANGS = ("eng_Latn", "fra_Latn", "rus_Cyrl", "zho_Hans")


def write_corpus(folder: Path, rows: int) -> Path:
    folder.mkdir(parents=True)
    for lang in LANGS:
        sentences = random.Random(0).choices(Sample().read(lang)["text"].to_pylist(), k=rows)
        lines = (f"{number} {sentence}\n" for number, sentence in enumerate(sentences))
        (folder / f"{lang}.txt").write_text("".join(lines), encoding="utf-8")
    return folder


def write_outputs(folder: Path, seed: int, rows: int) -> Path:
    sentences = Sample().read("fra_Latn")["text"].to_pylist()
    outputs, references = (random.Random(n).choices(sentences, k=rows) for n in (seed, 2))
    write_csv(pa.table({"output": outputs, "reference": references}), folder / f"{seed}.csv")
    return folder / f"{seed}.csv"


def commands(times: int, folder: Path, model: str) -> dict[str, str]:
    """By what grows: the number is the usual size."""
    large, small = (write_corpus(folder / str(rows), rows * times) for rows in (20_000, 500))
    first, second = (write_outputs(folder, seed, 2000 * times) for seed in (0, 1))
    return {
        "80,000 rows": f"corpus '{large}'",
        "2,000 rows": f"corpus '{small}' --name text",
        "2,000 rows, stored": f"cache-acts text --model '{model}' --name acts",
        "100 steps": f"train acts --on eng --on zho --l0 8 --steps {100 * times} "
        "--batch-tokens 256 --layers 1,2 --name saes",
        "loss, 200 rows": "substitute saes --tokens 1B --name loss",
        "drift, 1,000 tokens": f"substitute saes --measure drift --tokens {1000 * times}",
        "2,000 rows, SAE features": "lape acts saes --layers 1,2",
        "2,000 rows, dense": "langvec acts --name vec",
        "vectors of 2,000 rows": "select-layers vec",
        "150 outputs": "steer vec --task translate --layers 1 --strength 1 --max-new-tokens 16 "
        "--name outputs",
        "the 150 outputs": "score outputs --metrics langid,chrf --langid train --name scores",
        "16 prompts": f"calibrate vec --to fra --max-new-tokens 16 --limit {16 * times}",
        "two files of 2,000 outputs": f"score '{first}' '{second}' --lang fra --metrics chrf "
        "--name files",
        "the files' scores": "deltas files --baseline 0.csv",
        "the 150 outputs' scores": "claims scores",
        "2,000 example tokens": f"features saes --probes tense --example-tokens {2000 * times}",
        "two suites": "compare saes",
        "all that the scores came from": "report scores loss",
        "the scores": "show scores",
        "82,000 texts": "sql 'select lang, sum(length(text)) from texts group by lang'",
        "the suites": f"export saes '{folder}/exported'",
        "the export": f"pull '{folder}/exported'",
        "all of these": "verify",
        "all that came from the text": "rm text --cascade",
    }


def in_process(store: Path, words: list[str]) -> float:
    """As from Python, where the imports are already paid for."""
    with redirect_stdout(io.StringIO()):
        command = partial(build_cli().main, [*words, "--store", str(store)], standalone_mode=False)
        return seconds(command)


def run(bench: Bench) -> None:
    model = save_standin("llama", bench.scratch / "tiny")
    folders = {times: bench.scratch / f"times{times}" for times in (1, 10)}
    lines = {times: commands(times, folder, model) for times, folder in folders.items()}
    called = {times: commands(times, folder / "called", model) for times, folder in folders.items()}
    tens = ("at ten times",)
    header("command", "usual input", "seconds", *tens, "in Python", *tens, "peak MB", *tens)
    for size, line in lines[1].items():
        one, ten = (cost(folders[n] / "store", *shlex.split(lines[n][size])) for n in folders)
        inner = (in_process(folders[n] / "own", shlex.split(called[n][size])) for n in folders)
        times = (one.seconds, ten.seconds, *inner)
        row(f"`{line.split()[0]}`", size, *times, one.megabytes, ten.megabytes)
