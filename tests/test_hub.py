# ruff: noqa: F811
from pathlib import Path

import pytest
from hub_server import hub  # noqa: F401
from huggingface_hub import constants, hf_hub_download

from lmlang import LmlangError
from lmlang.hub import (
    hub_errors,
    hub_file,
    local_path,
    obstacle,
    optional_hub_file,
    spelled_as_hub_name,
    upload_errors,
)


@pytest.mark.parametrize("name", ["./none", "../none", "/none", "~/none", "~nobody-has-this/x"])
def test_a_name_spelled_as_a_path_is_one_even_if_nothing_is_there(name):
    assert not local_path(name).exists()


def test_any_other_name_is_a_path_only_if_something_is_there():
    Path("owner/mine").mkdir(parents=True)
    assert local_path("owner/mine") == Path("owner/mine")
    for name in ("owner/theirs", "gpt2", "x" * 5000):
        assert local_path(name) is None


def test_only_what_has_the_form_of_a_hub_name_may_be_published():
    assert all(map(spelled_as_hub_name, ["gpt2", "google/gemma-2-2b", "some/set@v1:de"]))
    assert not any(map(spelled_as_hub_name, ["", "/home/me", "runs/3/model", "C:\\m", "~/m"]))


@pytest.mark.parametrize(
    ("repo", "file", "revision", "message"),
    [
        ("some/other", "a", None, "'some/other' is neither on this machine nor on the Hub"),
        ("not/a/name", "a", None, "'not/a/name' is neither on this machine nor on the Hub"),
        ("some/model", "a", "v9", "some/model has no such revision"),
        ("some/model", "b", None, "cannot get some/model from the Hub"),
    ],
)
def test_a_wrong_name_is_explained_and_is_no_obstacle(hub, repo, file, revision, message):
    hub.publish("some/model", {"a": b"content"})
    with pytest.raises(LmlangError, match=message) as caught:
        hub_file(repo, file, revision)
    assert obstacle(caught.value) is None


@pytest.mark.parametrize("dry_run", [False, True])
def test_offline_the_hub_is_out_of_reach(hub, monkeypatch, dry_run):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(LmlangError, match="cannot get a/b") as caught, hub_errors("a/b"):
        hf_hub_download("a/b", "file", dry_run=dry_run)
    assert obstacle(caught.value) == "out of reach"


def test_an_optional_file_may_be_missing_but_its_repository_may_not(hub):
    commit = hub.publish("some/model", {"a": b"content"}).head
    assert optional_hub_file("some/model", "a", commit).read_bytes() == b"content"
    assert optional_hub_file("some/model", "b", commit) is None
    with pytest.raises(LmlangError, match="nor on the Hub"):
        optional_hub_file("some/other", "a", None)


def test_a_commit_is_asked_only_once_for_a_file_that_it_lacks(hub, monkeypatch):
    commit = hub.publish("some/model", {"a": b"asked once"}).head
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert optional_hub_file("some/model", "a", commit) is None
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert optional_hub_file("some/model", "a", commit)  # being offline proved nothing
    hub.requests.clear()
    assert [optional_hub_file("some/model", "b", commit) for _ in range(3)] == [None] * 3
    assert len(hub.requests) == 1


def test_a_timeout_of_centuries_still_downloads(hub, monkeypatch):
    hub.publish("some/model", {"config.json": b"{}"})
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**11)
    assert hub_file("some/model", "config.json").read_bytes() == b"{}"


def test_a_lost_connection_is_not_reported_as_a_damaged_file():
    with pytest.raises(LmlangError, match=r"^cannot get a/b .*\(reset\)"), hub_errors("a/b"):
        raise LmlangError("the file is damaged") from ConnectionResetError("reset")


@pytest.mark.parametrize("error", [LmlangError("mine"), OSError(28, "No space left on device")])
def test_other_errors_pass_through(error):
    with pytest.raises(type(error)) as caught, hub_errors("a/b"):
        raise error
    assert caught.value is error


def test_the_innermost_repository_is_the_one_named(hub):
    with pytest.raises(LmlangError, match="some/inner"), hub_errors("some/outer"):
        hub_file("some/inner", "a")


def test_a_failed_upload_never_shows_the_token():
    with pytest.raises(LmlangError, match=r"\(bad header \*\*\*\)"), upload_errors("a/b", "hf_x"):
        raise ValueError("bad header hf_x")
