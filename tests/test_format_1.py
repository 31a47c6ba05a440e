"""Every release opens the committed store of format 1."""

import shutil

import pytest
from fixture_store import FIXTURE, cached_model

import lmlang


@pytest.fixture
def old(store):
    shutil.copytree(FIXTURE, store.path)
    return store.artifacts()


def test_it_is_whole_and_every_table_is_read(old):
    assert len(lmlang.ls()) == len(list(FIXTURE.glob("artifacts/*"))) > 0
    assert len(lmlang.verify()) == 0
    for name in {name for artifact in old for name in artifact.tables}:
        rows = sum(len(artifact.table(name)) for artifact in old if name in artifact.tables)
        assert len(lmlang.sql(f"from {name}")) == rows, name


def test_it_is_shown_and_reported(old, cli):
    shown = cli("show", *(artifact.id for artifact in old))
    assert shown.status == 0, shown.err
    page = lmlang.report(old).read_text()
    assert all(artifact.id in shown.out and artifact.id in page for artifact in old)


def test_work_goes_on_from_it(old, tmp_path):
    with cached_model(tmp_path / "cache"):
        (pulled,) = lmlang.pull(lmlang.export(lmlang.show("saes")[0], "exported"))
        assert len(lmlang.substitute(pulled, "text", tokens=50).table("substitution")) == 2 * 4
        assert len(lmlang.train("stored", l0=4, steps=2).table("sae_stats")) == 1
        assert (
            len(
                lmlang.steer(
                    "vec", prompt="a", to="fra", layers=1, strength=1, max_new_tokens=2
                ).table("generations")
            )
            == 1
        )
