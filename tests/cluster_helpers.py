"""What the tests of executors share."""

import subprocess
import sys
import time
from pathlib import Path

import lmlang

STUDY = """\
vars: {model: MODEL, steps: 30}
steps:
  text: {run: corpus, sources: sample, langs: [en, de, fr, ru]}
  acts: {run: cache-acts, inputs: text, model: "${model}", rows: 30, lazy: true}
  saes: {run: train, inputs: acts, l0: 6, steps: "${steps}", batch-tokens: 64}
  sparse: {run: langvec, inputs: [acts, saes]}
  firing: {run: lape, inputs: acts}
"""


def write_study(model, text=STUDY):
    Path("study.yaml").write_text(text.replace("MODEL", model))
    return "study.yaml"


def contents(store):
    """Every file of every artifact, by its hash."""
    return {artifact.id: artifact.files for artifact in lmlang.Store(store).artifacts()}


def start_driver(*arguments, log="driver.log"):
    with Path(log).open("wb") as output:
        command = [sys.executable, "-m", "lmlang", "recipe", "run", *map(str, arguments)]
        return subprocess.Popen(command, stdout=output, stderr=output)


def wait_for(condition, driver=None, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert driver is None or driver.poll() is None, f"{driver.args} has ended"
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found
