"""Start-up, the commands that read a store of many artifacts, and a finished recipe run again."""

from dataclasses import replace

import lmlang
from benchmarks.common import Bench, header, row
from benchmarks.processes import cost
from lmlang.store import Artifact, Draft
from tests.standins import save_standin

COMMANDS = (
    ["ls"],
    ["sql", "select kind, count(*) from artifacts group by kind"],
    ["sql", "select layer, sae_langs, avg(ce_ratio) from substitution group by all"],
    ["gc", "--dry-run"],
    ["verify"],
)


def grow(store: lmlang.Store, usual: list[Artifact], size: int) -> None:
    """Adds copies of the usual artifacts under new ids, and names every tenth."""
    tables = {a.id: {name: a.table(name) for name in a.tables} for a in usual}
    for number in range(len(store.ids()), size):
        original = usual[number % len(usual)]
        copy = replace(original, id=f"{original.kind}-{number:016x}")
        with Draft(copy) as draft:
            for name, table in tables[original.id].items():
                draft.write(name, table)
        if number % 10 == 0:
            store.names.assign(f"run{number}", [copy.id], original.created or "")


def run(bench: Bench) -> None:
    store = lmlang.Store(bench.scratch / "many")
    model = save_standin("llama", bench.scratch / "tiny")
    text = lmlang.corpus("sample", langs="eng,zho", limit=40, store=store)
    acts = lmlang.cache_acts(text, model=model, lazy=True)
    saes = lmlang.train(acts, l0=4, steps=5)
    usual = [*acts, *saes, *lmlang.substitute(saes), *lmlang.langvec(acts)]
    header("command", "artifacts", "seconds", "CPU seconds", "peak MB")
    row("`--help`", "", *cost(store.path, "--help", repeats=5))
    for size in (1000, 10_000):
        grow(store, usual, size)
        for words in COMMANDS:
            row(f"`{' '.join(words)}`", size, *cost(store.path, *words, repeats=3))

    settings = {"model": model, "layers": "all", "steps": 4, "batch_tokens": 128, "points": 6}
    recipe = ["recipe", "run", "intrinsic_multilingualism"]
    recipe += [f"--set={key}={value}" for key, value in settings.items()]
    finished = lmlang.Store(bench.scratch / "recipe")
    cost(finished.path, *recipe)
    row("a finished recipe again", len(finished.ids()), *cost(finished.path, *recipe, repeats=3))
