"""Texts set aside on disk, so that choosing rows takes memory only for their numbers."""

import tempfile
import weakref
from collections.abc import Iterable

_IN_MEMORY = 1 << 23  # bytes


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._end = 0
        weakref.finalize(self, self._file.close)

    def put(self, text: str) -> int:
        """Returns the ticket that gets it back."""
        content, ticket = text.encode(), self._end
        self._end += self._file.write(len(content).to_bytes(4) + content)
        return ticket

    def get(self, tickets: Iterable[int]) -> list[str]:
        texts = []
        for ticket in tickets:
            self._file.seek(ticket)
            texts.append(self._file.read(int.from_bytes(self._file.read(4))).decode())
        self._file.seek(self._end)
        return texts
