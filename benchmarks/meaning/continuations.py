"""English openings that the smallest model should continue in another language."""

import time
from typing import Any

import lmlang
from benchmarks.common import MODEL, header, row
from benchmarks.meaning.earlier import earlier_calibration
from benchmarks.meaning.study import ENGLISH, Study
from lmlang.steps.steer.practice import opening

LANGS, OPENINGS = ("fra_Latn", "deu_Latn"), 40


def compared(study: Study, to: str) -> dict[str, Any]:
    """For each calibration: its choice, its time, and the scores of held-out prompts."""
    vectors, lines = study.vectors(MODEL), study.ntrex(f"{ENGLISH}.txt")
    prompts = [opening(lines[at]) for at in study.test_lines[:: len(study.test_lines) // OPENINGS]]
    earlier = study.cached(f"135M-{to}-earlier", lambda: earlier_calibration(study, MODEL, to=to))
    start = time.process_time()
    calibration = lmlang.calibrate(vectors, to=to)
    results = {"earlier": [earlier["seconds"]], "auto": [time.process_time() - start]}
    fixed = {key: earlier[key] for key in ("layers", "strength")}
    for name, source, options in (("earlier", vectors, fixed), ("auto", calibration, {})):
        made = lmlang.steer(source, to=to, prompt=prompts, controls="unsteered", **options)
        scores = lmlang.score(made, metrics="langid,similarity", langid=study.langid)
        rows = scores.table("scores", condition="steered", subset="all").to_pylist()
        values = {one["metric"]: one["value"] for one in rows}
        method = made.table("generations", condition="steered")["method"][0].as_py()
        results[name] += [method, values["langid"], values["similarity"]]
    return results


def report(study: Study) -> None:
    header("to", "calibration", "CPU seconds", "choice", "langid", "similarity")
    for to in LANGS:
        for name, cells in study.cached(f"135M-{to}", lambda to=to: compared(study, to)).items():
            row(to, name, *cells)
