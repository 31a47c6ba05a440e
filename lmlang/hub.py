"""The Hugging Face Hub: telling its names from paths, fetching files, and explaining its errors.

The Hub's client is imported inside each function, since importing it would slow `--help`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from lmlang.errors import LmlangError, first_line

if TYPE_CHECKING:
    from huggingface_hub.errors import HfHubHTTPError

_LONGEST_CAUSE = 160  # characters of the client's message that are quoted in ours
_LONGEST_WAIT = 86_400  # seconds
_ABSENT: set[tuple[str, str, str | None]] = set()  # files that a commit is known not to have


class HubError(LmlangError):
    """A failure of the Hub's client, already explained. Its `__cause__` is the client's error."""


class FileNotAvailable(HubError):
    """The repository has no such file, or the Hub is out of reach and the file is not cached."""


def local_path(name: str) -> Path | None:
    """The path that `name` stands for, or None if it is a name on the Hub.

    A name is a path if something exists there, or if it is spelled as one. So a mistyped
    `./model` is never sent to the Hub, and the caller must check that the path exists.
    """
    # Unlike pathlib's methods, these two accept an unknown `~user` and an overlong name.
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    return path if spelled_as_path(name) or os.path.exists(path) else None  # noqa: PTH110


def spelled_as_path(name: str) -> bool:
    """Whether `name` can only be a path, on whichever machine it was written."""
    return name.startswith((".", "~")) or Path(name).is_absolute()


def spelled_as_hub_name(name: str) -> bool:
    """Whether `name` has the form NAME or OWNER/NAME, perhaps with `@revision` or `:subset`.

    This is the stricter test, for a name that is to be trusted or published without the user's
    having typed it: a path such as `runs/3/model` or `C:\\model` fails it too.
    """
    return bool(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?([:@][\w.-]+)*", name))


def is_commit(revision: str | None) -> bool:
    """Whether `revision` is a commit, whose files never change, rather than a branch or a tag."""
    return bool(revision and re.fullmatch("[0-9a-f]{40}", revision))


@cache
def hub_file(repo: str, filename: str, revision: str | None = None) -> Path:
    """Fetches one file of a model's repository into the cache, below a folder named after its
    commit. Offline, this is the file of the last commit that was seen."""
    from huggingface_hub import hf_hub_download

    with hub_errors(repo):
        return Path(hf_hub_download(repo, filename, revision=revision))


def optional_hub_file(repo: str, filename: str, revision: str | None) -> Path | None:
    """As `hub_file`, but None if there is no such file or, offline, if it is not in the cache."""
    from huggingface_hub import try_to_load_from_cache

    if (repo, filename, revision) in _ABSENT:
        return None
    # The client's cache also records absent files, but not those that a mirror reported.
    if is_commit(revision) and (known := try_to_load_from_cache(repo, filename, revision=revision)):
        return Path(known) if isinstance(known, str) else None
    try:
        return hub_file(repo, filename, revision)
    except FileNotAvailable as error:
        answer = _answer(error)
        if is_commit(revision) and answer and answer.response.status_code == 404:
            _ABSENT.add((repo, filename, revision))
        return None


@contextmanager
def hub_errors(name: str) -> Iterator[None]:
    """Turns a failure to download `name`, a repository or a URL, into a one-line `HubError`.

    Errors that have nothing to do with the Hub pass through unchanged.
    """
    from huggingface_hub import constants, errors
    from huggingface_hub.utils import logging

    logging.set_verbosity_error()
    # People set this to years, to mean "never", and then the client's sockets overflow.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    try:
        yield
    except HubError:
        raise
    except Exception as raised:
        # The client's errors are OSErrors, so a file reader may have reported one as a damaged
        # file. The client also wraps them itself, in errors that say less.
        wrappers = (LmlangError, errors.RevisionResolutionError, errors.DryRunError)
        error = (raised.__cause__ or raised) if isinstance(raised, wrappers) else raised
        if not isinstance(error, _download_errors()) and not isinstance(raised, _download_errors()):
            raise
        kind = FileNotAvailable if isinstance(error, errors.EntryNotFoundError) else HubError
        raise kind(_download_message(name, error)) from error


def _download_errors() -> tuple[type[Exception], ...]:
    from huggingface_hub import errors

    return (*_connection_errors(), errors.EntryNotFoundError, errors.HFValidationError)


def _connection_errors() -> tuple[type[Exception], ...]:
    """What the client raises when the Hub does not answer, or answers with an HTTP error."""
    from huggingface_hub import errors
    from huggingface_hub.utils import httpx

    return (
        httpx.HTTPError,
        ConnectionError,
        errors.LocalEntryNotFoundError,
        errors.RevisionResolutionError,
        errors.DryRunError,
    )


def _download_message(name: str, error: BaseException) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return f"{name} is gated; accept its terms on huggingface.co, then run `hf auth login`"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return (
            f"'{name}' is neither on this machine nor on the Hub; check the name, "
            "or run `hf auth login` if it is private"
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{name} has no such revision; give a branch, a tag or a commit"
    cause = first_line(error.__cause__ or error)[:_LONGEST_CAUSE]
    if "://" in name:
        return f"cannot get {name} ({cause}); check the connection, and run this again"
    return (
        f"cannot get {name} from the Hub ({cause}); "
        "check the name, the connection and `hf auth login`"
    )


def obstacle(error: BaseException) -> str | None:
    """`gated` or `out of reach`, if that is why `error` was raised, however deep the cause lies.

    None for any other error, such as a name that the Hub does not have.
    """
    from huggingface_hub import errors

    def caused_by(*kinds: type[Exception]) -> bool:
        return any(isinstance(cause, kinds) for cause in _causes(error))

    if caused_by(errors.GatedRepoError):
        return "gated"
    wrong_name = caused_by(
        errors.RepositoryNotFoundError,
        errors.RevisionNotFoundError,
        errors.RemoteEntryNotFoundError,
    )
    return "out of reach" if caused_by(*_connection_errors()) and not wrong_name else None


def _causes(error: BaseException) -> list[BaseException]:
    """`error`, its cause, the cause of that, and so on."""
    return [error, *_causes(error.__cause__)] if error.__cause__ else [error]


def _answer(error: BaseException) -> HfHubHTTPError | None:
    """The Hub's own answer that led to `error`, if the Hub answered at all."""
    from huggingface_hub.errors import HfHubHTTPError

    return next((cause for cause in _causes(error) if isinstance(cause, HfHubHTTPError)), None)


@contextmanager
def upload_errors(repo: str, token: str) -> Iterator[None]:
    """Turns a failure to push to `repo` into a one-line `HubError` that never shows the token."""
    try:
        yield
    except LmlangError:
        raise
    except Exception as error:  # the client's transports share no base class
        raise HubError(_upload_message(repo, token, error)) from error


def _upload_message(repo: str, token: str, raised: BaseException) -> str:
    from huggingface_hub import errors

    causes = _causes(raised)
    if answer := _answer(raised):
        status = answer.response.status_code
        if status in (401, 403):
            return f"the token may not write to {repo}; run `hf auth login` with one that may"
        # The error's full text is left out, since it can hold a signed upload address.
        cause = f"HTTP {status} {answer.server_message or ''}".strip().splitlines()[0]
    elif isinstance(causes[-1], errors.OfflineModeIsEnabled):
        return "push cannot work offline; unset HF_HUB_OFFLINE"
    elif isinstance(causes[-1], errors.HFValidationError):
        return f"'{repo}' is no name for a repository; write OWNER/NAME"
    else:
        cause = first_line(causes[-1])
    cause = cause.replace(token, "***")[:_LONGEST_CAUSE]
    return f"the push to {repo} failed ({cause}); no part of a push shows alone, so run it again"
