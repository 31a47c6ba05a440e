"""Runs the calibration of version 0.1.0, from its own checkout and in a store of its own."""

import json
import subprocess
import sys
from typing import Any

from benchmarks.meaning.study import VECTOR_SENTENCES, Study

_PROGRAM = """
import json, sys, time
import lmlang

text, store, model, rows, options = json.loads(sys.argv[1])
acts = lmlang.cache_acts(lmlang.corpus(text, store=store), model=model, rows=rows, lazy=True)
vectors = lmlang.langvec(acts)
start = time.process_time()
(calibration,) = lmlang.calibrate(vectors, **options)
seconds = time.process_time() - start
(chosen,) = calibration.table("calibration", chosen=True).to_pylist()
print(json.dumps({"layers": chosen["layer"], "strength": chosen["strength"], "seconds": seconds}))
"""


def earlier_calibration(study: Study, model: str, **options: Any) -> dict[str, Any]:
    """The layer and the strength that it chooses, and the processor time that this takes."""
    job = [str(study.text), str(study.folder / "earlier"), model, VECTOR_SENTENCES, options]
    command = [sys.executable, "-c", _PROGRAM, json.dumps(job)]
    printed = subprocess.run(command, cwd=study.release, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed.splitlines()[-1])
