"""rm, gc and verify, and stores that are damaged."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

import lmlang
from lmlang import LmlangError
from lmlang.engine.runner import plan
from lmlang.steps.activations import CacheActs
from lmlang.store.tables import INT, TABLES


@pytest.fixture(scope="module")
def original(tmp_path_factory, standin):
    store = tmp_path_factory.mktemp("chain")
    text = lmlang.corpus("sample", langs="eng,fra", store=store, name="text")
    acts = lmlang.cache_acts(text, model=standin("llama"), rows=10, layers=0, name="acts")
    lmlang.train(acts, on=["eng", "fra"], l0=4, steps=2, name="saes")
    lmlang.corpus("sample", langs="deu", store=store)
    return store


@pytest.fixture
def chain(original, store):
    """text, then acts, then two SAEs, and a corpus with no name."""
    shutil.copytree(original, store.path)
    (text,), (acts,), saes = map(store.resolve, ("text", "acts", "saes"))
    return SimpleNamespace(text=text, acts=acts, saes=saes, loose=store.artifacts()[-1])


def files(store):
    return {p for p in store.path.rglob("*") if p.is_file() and "locks" not in p.parts}


def flip(path, share=0.5):
    content = bytearray(path.read_bytes())
    content[int(len(content) * share)] ^= 1
    path.write_bytes(content)


def test_rm_refuses_what_others_came_from(chain, store, cli):
    before = files(store)
    assert chain.saes[0].id in cli("rm", chain.loose.id, "text").error
    assert "not both" in cli("rm", "text", "--cascade", "--keep-dependants").error
    assert files(store) == before
    assert len(lmlang.rm("acts", "saes")) == 3
    assert store.ids() == sorted([chain.text.id, chain.loose.id])


def test_a_cascade_goes_last_first_and_never_shows_half_an_artifact(chain, store, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(shutil, "rmtree", lambda _: 1 / 0)
        lmlang.rm("saes")
    assert len(store.ids()) == 3
    assert len(lmlang.verify()) == 0
    assert lmlang.gc()["action"].to_pylist() == ["removed", "removed", "kept"]
    assert lmlang.rm("text", cascade=True)["id"].to_pylist() == [chain.acts.id, chain.text.id]
    assert not list(store.path.glob("work/*"))


def test_saes_outlive_their_activations(chain, cli):
    lmlang.rm("acts", keep_dependants=True)
    assert "explained_variance" in cli("show", "saes").out
    assert len(lmlang.substitute(chain.saes[0], "text", tokens=50).table("substitution")) == 2
    assert (lmlang.export(chain.saes[0], "out") / "layer_0").is_dir()


def test_freed_activations_still_link_saes_to_their_corpus(chain, store):
    lmlang.rm("acts", keep_dependants=True)
    exported = lmlang.export(chain.saes[0], "out")
    assert '"sample"' in (exported / "layer_0" / "lmlang.json").read_text()
    with pytest.raises(LmlangError, match=f"{chain.saes[0].id}.* came from"):
        lmlang.rm("text")
    assert lmlang.rm("text", cascade=True)["id"].to_pylist()[-1] == chain.text.id
    assert store.ids() == [chain.loose.id]


def test_ls_gives_an_older_result_a_name_that_means_it(chain, cli):
    lmlang.corpus("sample", langs="rus", name="text")
    (line,) = (line for line in cli("ls").out.splitlines() if chain.text.id in line)
    assert lmlang.show(line.split()[1]) == [chain.text]


def test_a_name_never_comes_to_mean_something_else(chain):
    (newer,) = lmlang.corpus("sample", langs="rus", name="text")
    lmlang.rm("text", chain.saes[0])
    for name in ("text", "saes"):
        with pytest.raises(LmlangError, match="was removed"):
            lmlang.show(name)
    assert lmlang.show("text@1")[0].id == chain.text.id
    assert len(lmlang.sql("from names")) == 3
    assert lmlang.rm("saes")["id"].to_pylist() == [chain.saes[1].id]
    lmlang.corpus("sample", langs="rus")
    assert lmlang.show("text@2")[0].id == newer.id


def test_what_lmlang_did_not_make_stays(chain, store, cli, tmp_path):
    theirs = ["work/mine/staged/a", "work/notes", "artifacts/old/a", "runs/1/log", "names/x/a.json"]
    for path in (*theirs, f"artifacts/{chain.loose.id}/notes.txt"):
        (store.path / path).parent.mkdir(parents=True, exist_ok=True)
        (store.path / path).write_text("mine")
    before = files(store)
    assert "did not make notes.txt" in cli("rm", chain.loose.id).error
    assert len(lmlang.gc(checkpoints=True, unnamed=True)) == 0
    assert files(store) == before
    assert "is no store" in cli("gc", "--store", tmp_path).error


def test_gc_removes_checkpoints_and_results_only_when_asked(chain, store, cli):
    work = store.work_folder("sae-" + "0" * 16)
    (work / "staged").mkdir(parents=True)
    for name in ("staged/half", "checkpoint.pt", f".{'0' * 32}.tmp"):
        (work / name).write_text("12345")
    before = files(store)
    assert "would remove" in cli("gc", "--checkpoints", "--unnamed", "--dry-run").out
    assert files(store) == before
    said = cli("gc").err
    assert "(1, 5 bytes); --checkpoints removes them" in said
    assert "--unnamed removes them" in said
    assert before - files(store) == {work / "staged/half", work / f".{'0' * 32}.tmp"}
    shutil.rmtree(store.names.folder / "acts")  # still needed, by the SAEs
    removed = lmlang.gc(checkpoints=True, unnamed=True)["path"].to_pylist()
    assert removed == [f"work/{work.name}", f"artifacts/{chain.loose.id}"]
    assert (len(store.ids()), work.exists()) == (4, False)


@pytest.mark.parametrize("part", ["", ".layer_3"])
def test_running_work_and_its_inputs_are_spared(chain, store, standin, part):
    (job,) = plan(CacheActs.build({"model": standin("llama")}), [chain.loose], store)
    staged = store.work_folder(job.artifact.id) / "staged"
    with store.claim([job.artifact.id + part]):
        staged.mkdir(parents=True)
        assert len(lmlang.gc(checkpoints=True, unnamed=True)) == 0
        with pytest.raises(LmlangError, match=f"running step that makes {job.artifact.id}"):
            lmlang.rm(chain.loose)
    assert len(lmlang.gc(unnamed=True)) == 2


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "missing": lambda path: path.unlink(),
    "altered": flip,
    "altered footer": lambda path: flip(path, 0.99999),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_table_is_found_left_out_and_made_again(chain, cli, how):
    assert cli("verify").status == 0
    DAMAGE[how](chain.text.path / "texts.parquet")
    found = cli("verify", "--format", "json")
    dependants = sorted(a.id for a in (chain.acts, *chain.saes))
    assert found.status == 1
    assert json.loads(found.out) == [
        {"artifact": chain.text.id, "file": "texts.parquet", "problem": how.split()[0]}
        | {"dependants": dependants}
    ]
    assert cli("verify", "saes").status == 0
    assert len(lmlang.ls()) == 5
    rest = cli("sql", "select lang from texts where text != '' group by 1", "--format", "csv")
    assert rest.out.split() == ["lang", "deu_Latn"]
    assert f"{chain.text.id} is damaged" in rest.err
    with pytest.raises(LmlangError, match="is damaged"):
        chain.text.table("texts")
    lmlang.rm("text", keep_dependants=True)
    lmlang.corpus("sample", langs="eng,fra")
    assert len(lmlang.verify()) == 0


def test_a_step_refuses_a_truncated_input(chain):
    DAMAGE["truncated"](next(chain.acts.path.glob("activations/*")))
    with pytest.raises(LmlangError, match=r"is damaged \(activations/"):
        lmlang.langvec("acts")


@pytest.mark.parametrize("change", [{"files": None}, {"created": 3}, {"id": "x"}, {"new": 1}, None])
def test_a_damaged_manifest_breaks_nothing_else(chain, store, cli, change):
    content = json.dumps(chain.acts.manifest() | change) if change else "{"
    (chain.acts.path / "manifest.json").write_text(content)
    assert f"{chain.acts.id} is damaged" in cli("ls").err
    assert len(lmlang.ls()) == len(lmlang.sql("from artifacts")) == 4
    assert len(lmlang.verify()["dependants"][0]) == 2
    assert "lmlang verify" in cli("gc", "--unnamed").error  # its corpus might seem unneeded
    assert len(lmlang.rm("acts", cascade=True)) == 3


def test_an_edited_manifest_is_found(chain):
    path = chain.acts.path / "manifest.json"
    path.write_text(path.read_text().replace('"rows": 10', '"rows": 11'))
    assert lmlang.verify()["file"].to_pylist() == ["manifest.json"]


@pytest.mark.parametrize("content", ["", "[]", '{"artifacts": ["../.."], "created": ""}'])
def test_a_damaged_name_breaks_nothing_else(chain, store, cli, content):
    (store.names.folder / "text/1.json").write_text(content)
    assert len(lmlang.ls()) == len(lmlang.sql("from artifacts")) == 5
    assert "1.json is damaged" in cli("rm", "text").error
    assert lmlang.verify()["file"].to_pylist() == ["names/text/1.json"]
    assert "as text@2" in cli("corpus", "sample", "--name", "text").err


def test_a_column_that_is_newer_than_an_artifact_is_null(chain, monkeypatch):
    newer = replace(TABLES["texts"], columns=TABLES["texts"].columns | {"words": INT})
    monkeypatch.setitem(TABLES, "texts", newer)
    assert lmlang.sql("select distinct words from texts").to_pylist() == [{"words": None}]
    assert chain.text.table("texts")["words"].unique().to_pylist() == [None]
