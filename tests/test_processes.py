"""The store under real processes: many at once, killed, interrupted, or short of room."""

import shutil
from itertools import count

import duckdb
import pytest
from faults import Command

import lmlang

CORPUS = ("corpus", "sample", "--langs", "eng_Latn", "--name", "text")


def test_sixteen_writers_succeed_beside_a_reader_and_do_each_step_once(store):
    (first,) = lmlang.corpus("sample", langs="eng", seed=99)
    rows = len(first.table("texts"))
    with duckdb.connect() as notebook:
        reader = notebook.execute(f"from '{store.path}/artifacts/*/texts.parquet'")
        reader.fetchone()
        writers = [Command(store, *CORPUS, "--seed", n // 2) for n in range(16)]
        while any(writer.process.is_alive() for writer in writers):
            seen = lmlang.sql("select count(*) as n from texts group by artifact")
            assert set(seen["n"].to_pylist()) == {rows}
            lmlang.gc(checkpoints=True)
        assert len(reader.fetchall()) == rows - 1
    assert [writer.wait().status for writer in writers] == [0] * 16
    assert sum(writer.output.count(", made in") for writer in writers) == 8
    assert len(lmlang.sql("select distinct artifact from names")) == 8
    assert len(lmlang.verify()) == 0


@pytest.mark.parametrize(
    ("fault", "stride", "status", "message"),
    [("SIGKILL", 1, -9, ""), ("SIGINT", 3, 130, "resumes"), ("ENOSPC", 3, 1, "make room")],
)
def test_a_fault_at_any_moment_leaves_all_or_nothing(fault, stride, status, message, tmp_path):
    (expected,) = lmlang.corpus("sample", langs="eng")
    outcomes = set()
    for moment in count(step=stride):
        store = lmlang.Store(tmp_path / str(moment))
        struck = Command(store, *CORPUS, fault=fault, moment=moment).wait()
        if struck.status == 0:
            break
        assert (struck.status, message in struck.output) == (status, True), struck.output
        assert "Traceback" not in struck.output
        assert not any(found for a in store.artifacts() for found in a.damage(read=True))
        outcomes.add(tuple(store.ids()))
        (again,) = lmlang.corpus("sample", langs="eng", store=store, name="text")
        assert again.files == expected.files
        assert list(store.names.versions("text")) == [1]
        lmlang.gc(store=store)
        assert not list(store.path.glob("work/*"))
    assert outcomes == {(), (expected.id,)}


def test_a_write_that_runs_out_of_room_half_way(store):
    struck = Command(store, *CORPUS, most_bytes=4096).wait()
    assert (struck.status, struck.output.count("\n")) == (1, 1)
    assert "make room" in struck.output
    assert store.ids() == list(store.path.glob("work/*")) == []


def test_killed_training_resumes_to_the_same_weights(store, standin, capsys):
    text = lmlang.corpus("sample", langs="eng")
    (acts,) = lmlang.cache_acts(text, model=standin("llama"), rows=20, layers=0)
    whole = shutil.copytree(store.path, "whole")
    flags = ("--l0", 4, "--steps", 30, "--batch-tokens", 64, "--checkpoint-seconds", 0)
    killed = Command(store, "train", acts.id, *flags, fault="SIGKILL", moment=9, at="checkpoint_")
    (expected,) = lmlang.train(acts.id, l0=4, steps=30, batch_tokens=64, store=whole)
    assert killed.wait().status == -9
    assert not store.has(expected.id)
    assert ("checkpoints", "kept") in [(r["what"], r["action"]) for r in lmlang.gc().to_pylist()]
    capsys.readouterr()
    (resumed,) = lmlang.train(acts, l0=4, steps=30, batch_tokens=64)
    assert "resum" in capsys.readouterr().err
    assert resumed.files["layer_0.safetensors"] == expected.files["layer_0.safetensors"]


def test_a_read_only_store_answers(store):
    lmlang.corpus("sample", langs="eng", name="text")
    reads = [CORPUS, ["ls"], ["sql", "from texts"], ["show", "text"], ["verify"]]
    writes = [["corpus", "sample"], ["rm", "text"]]
    commands = [Command(store, *words, fault="EROFS") for words in reads + writes]
    assert [command.wait().status for command in commands] == [0] * 5 + [1] * 2
    assert all("read-only file system" in command.output for command in commands[5:])
