"""Executors on this machine: the driver's own process, or workers that keep their model loaded."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from lmlang.recipe.work import Work


class Executor(Protocol):
    def start(self, ready: list[Work]) -> tuple[Work, str] | None:
        """Starts one of these if there is room, and says where."""

    def ended(self) -> list[Work]:
        """Waits a while, and gives the work that is no longer under way, however it ended."""

    def close(self) -> None: ...


def python_command(module: str, function: str) -> list[str]:
    return [sys.executable, "-P", "-c", f"from {module} import {function}; {function}()"]


def _keeping(model: str | None, ready: list[Work]) -> Work | None:
    """The first work that needs no other model than the one loaded."""
    return next((work for work in ready if work.model in (None, model)), None)


class InProcess:
    def __init__(self) -> None:
        self.model: str | None = None
        self.chosen: list[Work] = []
        self.errors: list[Exception] = []

    def start(self, ready: list[Work]) -> tuple[Work, str] | None:
        if self.chosen:
            return None
        work = _keeping(self.model, ready) or ready[0]
        self.model, self.chosen = work.model or self.model, [work]
        work.reset()
        return work, ""

    def ended(self) -> list[Work]:
        work = self.chosen.pop()
        if error := work.perform():
            self.errors.append(error)
        return [work]

    def close(self) -> None:
        pass


@dataclass
class _Worker:
    label: str
    environment: dict[str, str]
    model: str | None = None
    process: subprocess.Popen[bytes] | None = None

    def hand(self, work: Work) -> None:
        if self.process is None:
            with work.log.open("ab") as log:
                self.process = subprocess.Popen(
                    python_command(__name__, "serve"),
                    env=os.environ | self.environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                )
        self.model = work.model or self.model

    def exchange(self, payload: bytes) -> bool:
        """Returns when the work has ended, and says whether the process still lives."""
        assert self.process and self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.write(payload)
            self.process.stdin.flush()
        return bool(self.process.stdout.readline())

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            with suppress(BrokenPipeError), self.process:  # closes its pipes, and waits
                pass
        self.process = self.model = None


class Pool:
    def __init__(self, environments: list[dict[str, str]]) -> None:
        self.workers = [_Worker(f"worker {at}", own) for at, own in enumerate(environments, 1)]
        self.threads = ThreadPoolExecutor(len(environments))
        self.busy: dict[Future[bool], tuple[_Worker, Work]] = {}

    def start(self, ready: list[Work]) -> tuple[Work, str] | None:
        taken = [worker for worker, _ in self.busy.values()]
        if not (idle := [worker for worker in self.workers if worker not in taken]):
            return None
        pairs = ((worker, work) for worker in idle if (work := _keeping(worker.model, ready)))
        worker, work = next(pairs, (min(idle, key=lambda one: one.model is not None), ready[0]))
        work.reset()
        worker.hand(work)
        self.busy[self.threads.submit(worker.exchange, pickle.dumps(work))] = worker, work
        return work, worker.label

    def ended(self, timeout: float | None = None) -> list[Work]:
        over = []
        for future in wait(self.busy, timeout, FIRST_COMPLETED).done:
            worker, work = self.busy.pop(future)
            # An error can leave a GPU unusable for the rest of its process.
            if not future.result() or work.failure:
                worker.stop()
            over.append(work)
        return over

    def close(self) -> None:
        for worker in self.workers:
            worker.stop()
        self.threads.shutdown()


def serve() -> None:
    """A worker: performs what comes on stdin, with all output going to that work's log."""
    with os.fdopen(os.dup(1), "wb", buffering=0) as replies:
        os.dup2(2, 1)
        with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):  # the driver has gone
            while work := pickle.load(sys.stdin.buffer):
                with work.log.open("ab") as log:
                    os.dup2(log.fileno(), 1)
                    os.dup2(log.fileno(), 2)
                work.perform()
                sys.stdout.flush()
                replies.write(b"\n")
