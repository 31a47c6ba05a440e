"""A data set on the Hub, pinned to one commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from lmlang.errors import LmlangError, first_line

BLOCK_BYTES = 4 << 20  # of one request, which the client repeats if the connection drops


@dataclass
class Repo:
    name: str
    revision: str | None = None

    @cached_property
    def commit(self) -> str:
        """Offline, the last one seen."""
        from huggingface_hub import HfApi

        with fetching(self.name):
            api = HfApi()
            return api.resolve_revision(
                self.name, repo_type="dataset", revision=self.revision
            ).resolved

    def identity(self) -> list[str]:
        return [self.name, self.commit]

    def files(self, folder: str = "") -> dict[str, int]:
        """The size of each file below a folder, by path. A folder that is not there has none."""
        from huggingface_hub import HfApi, errors
        from huggingface_hub.hf_api import RepoFile

        with fetching(self.name):
            entries = HfApi().list_repo_tree(
                self.name, folder or None, recursive=True, revision=self.commit, repo_type="dataset"
            )
            try:
                return dict(sorted((e.path, e.size) for e in entries if isinstance(e, RepoFile)))
            except errors.RemoteEntryNotFoundError:
                return {}

    def download(self, path: str) -> Path:
        from huggingface_hub import hf_hub_download

        with fetching(self.name):
            return Path(hf_hub_download(self.name, path, repo_type="dataset", revision=self.commit))

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        """A file of which only the blocks that are read are fetched."""
        from huggingface_hub import HfFileSystem

        address = f"datasets/{self.name}@{self.commit}/{path}"
        with fetching(self.name), HfFileSystem().open(address, block_size=BLOCK_BYTES) as file:
            yield file


@contextmanager
def fetching(name: str) -> Iterator[None]:
    from huggingface_hub import errors
    from huggingface_hub.utils import httpx, logging

    logging.set_verbosity_error()
    try:
        yield
    except Exception as raised:
        # A reader takes the client's errors, which are OSErrors, for a damaged file.
        wrapped = isinstance(raised, LmlangError | errors.RevisionResolutionError)
        error = (raised.__cause__ or raised) if wrapped else raised
        if isinstance(error, errors.GatedRepoError):
            problem = "is gated; accept its terms on huggingface.co, then run `hf auth login`"
        elif isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
            problem = (
                "is neither on this machine nor on the Hub; check the name, "
                "or run `hf auth login` if it is private"
            )
        elif isinstance(error, errors.RevisionNotFoundError):
            problem = "has no such revision; give a branch, a tag or a commit after the @"
        elif isinstance(error, httpx.HTTPError | errors.EntryNotFoundError | ConnectionError) or (
            isinstance(raised, errors.RevisionResolutionError)
        ):
            cause = first_line(error)[:160]
            problem = f"cannot be fetched ({cause}); check the connection, and run this again"
        else:
            raise
        raise LmlangError(f"{name} {problem}") from error
