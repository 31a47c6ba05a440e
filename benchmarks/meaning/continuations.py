"""English openings that the smallest model should continue in another language."""

import time
from typing import Any

import lmlang
from benchmarks.common import MODEL, header, row
from benchmarks.meaning.study import ENGLISH, Study
from lmlang.steps.steer.practice import opening

LANGS, OPENINGS = ("fra_Latn", "deu_Latn"), 40


def measured(study: Study, to: str) -> list[Any]:
    """Calibration's time and choice, and the scores of held-out prompts."""
    vectors, lines = study.vectors(MODEL), study.ntrex(f"{ENGLISH}.txt")
    prompts = [opening(lines[at]) for at in study.test_lines[:: len(study.test_lines) // OPENINGS]]
    start = time.process_time()
    calibration = lmlang.calibrate(vectors, to=to)
    seconds = time.process_time() - start
    made = lmlang.steer(calibration, to=to, prompt=prompts, controls="unsteered")
    scores = lmlang.score(made, metrics="langid,similarity", langid=study.langid)
    rows = scores.table("scores", condition="steered", subset="all").to_pylist()
    values = {one["metric"]: one["value"] for one in rows}
    method = made.table("generations", condition="steered")["method"][0].as_py()
    return [seconds, method, values["langid"], values["similarity"]]


def report(study: Study) -> None:
    header("to", "CPU seconds", "choice", "langid", "similarity")
    for to in LANGS:
        row(to, *study.cached(f"continuations-{to}", lambda to=to: measured(study, to)))
