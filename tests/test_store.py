import json
import shutil
import subprocess
import sys
from importlib import resources

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lmlang
from lmlang.languages import flores_code
from lmlang.steps import CacheActs, Corpus
from lmlang.steps.params import parse_layers
from lmlang.store.sql import bundled_query


def test_finished_work_is_reused_under_any_spelling(monkeypatch):
    (first,) = lmlang.corpus("sample", langs="eng,de")
    monkeypatch.setattr(Corpus, "run", None)
    (again,) = lmlang.corpus("sample", langs=["German", "eng_Latn"], holdout="0.1")
    assert (again.id, again.created) == (first.id, first.created)


def test_every_parameter_and_the_models_content_are_in_the_id(standin, tmp_path):
    text, model = (
        lmlang.corpus("sample", langs="eng"),
        shutil.copytree(standin("llama"), tmp_path / "m"),
    )

    def make(**options):
        return lmlang.cache_acts(text, model=model, **{"rows": 2, "lazy": True} | options)[0]

    first = make()
    assert make(device="cpu", batch_size=3, dtype="float32").id == first.id
    changes = [{"seed": 1}, {"rows": 3}, {"dtype": "bfloat16"}, {"pack": True}, {"context": 8}]
    assert len({first.id, *(make(**change).id for change in changes)}) == 6
    shutil.copy(f"{standin('llama', 1)}/model.safetensors", model)
    assert make().id != first.id
    with pytest.raises(lmlang.LmlangError, match="has changed since"):
        lmlang.train(first, l0=4)


def test_names_have_versions(store):
    one, two, _ = (lmlang.corpus("sample", seed=seed, name="text")[0].id for seed in (1, 2, 2))
    assert [store.resolve(name)[0].id for name in ("text", "text@1", "text@2")] == [two, one, two]
    rows = lmlang.sql("select id, name, version from artifacts order by created").to_pylist()
    assert rows == [
        {"id": one, "name": "text", "version": 1},
        {"id": two, "name": "text", "version": 2},
    ]


def test_a_prefix_must_be_unique_and_a_missing_name_is_never_one(store):
    (text,) = lmlang.corpus("sample", langs="eng")
    assert store.resolve(text.id[:11])[0].id == text.id
    with pytest.raises(lmlang.LmlangError, match="nothing is called"):
        store.resolve(text.id[:8])
    store.folder(text.id[:12] + "0" * 11).mkdir()
    with pytest.raises(lmlang.LmlangError, match="give more of the id"):
        store.resolve(text.id[:11])


def test_results_outlive_their_deleted_activations(standin, cli):
    text = lmlang.corpus("sample", langs="eng")
    (acts,) = lmlang.cache_acts(text, model=standin("llama"), rows=10, layers=0)
    (suite,) = lmlang.train(acts, l0=4, steps=2)
    shutil.rmtree(acts.path)
    assert "explained_variance" in cli("show", suite.id).out
    assert len(lmlang.substitute(suite, text, tokens=50).table("substitution")) == 1


def test_a_failed_step_leaves_nothing(store, standin, monkeypatch):
    text = lmlang.corpus("sample", langs="eng")
    monkeypatch.setattr(CacheActs, "_write_activations", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        lmlang.cache_acts(text, model=standin("llama"), name="acts")
    assert (store.ids(), store.names.all()) == ([text[0].id], [])
    assert not list(store.path.glob("work/*"))


def test_activations_that_will_not_fit_are_refused(standin, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: type("Usage", (), {"free": 1000}))
    with pytest.raises(lmlang.LmlangError, match="use --lazy"):
        lmlang.cache_acts(lmlang.corpus("sample", langs="eng"), model=standin("llama"))


def test_simultaneous_writers_all_succeed_and_do_each_step_once(store):
    command = [sys.executable, "-m", "lmlang", "corpus", "sample", "--name", "text", "--seed"]
    children = [
        subprocess.Popen(
            [*command, str(n % 3)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        for n in range(6)
    ]
    logs = "".join(child.communicate()[1] for child in children)
    assert [child.returncode for child in children] == [0] * 6
    assert logs.count(", made in") == len(store.ids()) == 3


@pytest.mark.parametrize(
    "statement",
    [
        "copy (select 1) to '{}'",
        "select * from read_blob('{}')",
        "attach '{}.db'",
        "set enable_external_access=true",
        "install httpfs",
        "copy (select 1) to '{}'; select 1",
        "create table kept as select 1",
    ],
)
def test_sql_touches_no_file(statement):
    file = lmlang.corpus("sample", langs="eng")[0].path / "texts.parquet"
    before = file.read_bytes(), sorted(file.parent.iterdir())
    with pytest.raises(lmlang.LmlangError):
        lmlang.sql(statement.format(file))
    assert (file.read_bytes(), sorted(file.parent.iterdir())) == before


def test_reading_makes_no_store_and_every_bundled_query_runs(store):
    names = [
        f.name[:-4] for f in resources.files("lmlang.queries").iterdir() if f.name.endswith(".sql")
    ]
    assert names
    assert [len(lmlang.sql(bundled_query(name))) for name in names] == [0] * len(names)
    assert len(lmlang.ls()) == 0
    assert not store.path.exists()


def test_lineage_and_tables_read_alike_from_a_copy_and_from_plain_duckdb(study, tmp_path):
    copy = shutil.copytree(study.store.path, tmp_path / "moved")
    parents = lmlang.sql(
        f"select input from lineage where artifact = '{study.vec[0].id}'", store=copy
    )
    assert parents["input"].to_pylist() == [study.acts[0].id]
    ours = lmlang.sql("from sae_stats order by all", store=copy).to_pylist()
    theirs = duckdb.sql(f"from '{copy}/artifacts/*/sae_stats.parquet' order by all")
    assert ours == theirs.to_arrow_table().to_pylist() != []


def test_a_newer_format_is_refused(store):
    lmlang.corpus("sample", langs="eng")
    (store.path / "lmlang-store.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(lmlang.LmlangError, match=r"format 2.*upgrade lmlang"):
        lmlang.ls()


def test_a_damaged_manifest_is_named_and_the_rest_is_listed(capsys):
    broken, whole = (lmlang.corpus("sample", langs=lang)[0] for lang in ("eng", "fra"))
    (broken.path / "manifest.json").write_text("{")
    assert lmlang.ls()["id"].to_pylist() == [whole.id]
    assert f"{broken.id} is damaged" in capsys.readouterr().err


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 5)), min_size=1))
def test_layer_lists(spans):
    text = ", ".join(f"{low}-{low + more}" if more else str(low) for low, more in spans)
    assert parse_layers(text) == tuple(
        sorted({low + n for low, more in spans for n in range(more + 1)})
    )


@pytest.mark.parametrize(
    ("code", "spellings"),
    [
        ("deu_Latn", "de deu German Deutsch deu_Latn DE de-AT"),
        ("zho_Hans", "zh zho Chinese cmn_Hans zh-CN"),
        ("zho_Hant", "zh-TW zho_Hant"),
        ("arb_Arab", "ar ara arb Arabic"),
        ("nob_Latn", "no nb Norwegian"),
        ("kor_Hang", "ko Korean kor_Hang"),
        ("bod_Tibt", "bo Tibetan"),
        ("hin_Deva", "hi Hindi"),
    ],
)
def test_language_spellings(code, spellings):
    assert {flores_code(spelling) for spelling in spellings.split()} == {code}


@pytest.mark.parametrize("spelling", ["xx", "Germn", "metadata", "und", ""])
def test_unknown_languages(spelling):
    with pytest.raises(lmlang.LmlangError, match="unknown language"):
        flores_code(spelling)
