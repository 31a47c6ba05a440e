"""Tokens as bytes and as readable text. A token may hold only a part of a character."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import regex
from transformers.convert_slow_tokenizer import bytes_to_unicode

from lmlang.models.tokens import Tokenizer


@dataclass(frozen=True)
class Segment:
    """Whole characters, with their marks, and the tokens that spell them."""

    start: int
    end: int
    tokens: list[int]  # positions in the sequence


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, inner = tokenizer, tokenizer.inner
        backend = getattr(inner, "backend_tokenizer", None)
        self._decoder = repr(backend.decoder) if backend else ""
        self._byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
        pieces = inner.convert_ids_to_tokens(list(range(len(inner))))
        self.bytes = [
            b"" if token in tokenizer.special else self._to_bytes(piece or "")
            for token, piece in enumerate(pieces)
        ]
        self._spelling: dict[bytes, list[int]] = defaultdict(list)
        for token, spelt in enumerate(self.bytes):
            self._spelling[spelt].append(token)

    def _to_bytes(self, piece: str) -> bytes:
        if "ByteLevel" in self._decoder and all(character in self._byte_of for character in piece):
            return bytes(self._byte_of[character] for character in piece)
        if "WordPiece" in self._decoder:
            return (piece[2:] if piece.startswith("##") else f" {piece}").encode()
        if byte := re.fullmatch(r"<0x([0-9A-F]{2})>", piece):
            return bytes.fromhex(byte[1])
        return piece.replace("\u2581", " ").encode()

    def text(self, token: int) -> str:
        """A part of a character shows as its bytes, and a special token by its name."""
        spelt = self.bytes[token] if token < len(self.bytes) else b""
        name = self.tokenizer.inner.convert_ids_to_tokens(token) or f"<{token}>"
        return spelt.decode(errors="backslashreplace") or name

    def starting(self, word: str) -> set[int]:
        """The tokens with which `word` can begin, with or without a space before it."""
        spelt = word.encode()
        prefixes = [spelt[:length] for length in range(1, len(spelt) + 1)]
        return {t for p in prefixes for form in (p, b" " + p) for t in self._spelling.get(form, ())}

    def is_whole(self, token: int) -> bool:
        """Whether the token holds a whole character, and not only the first bytes of one."""
        return bool(self.bytes[token].decode(errors="ignore").strip())

    def around(self, tokens: Sequence[int], position: int, reach: int) -> tuple[str, str, str]:
        """The whole characters that a token is part of, and `reach` more on each side."""
        first = max(0, position - 4 * reach)
        parts = [self.bytes[token] for token in tokens[first : position + 4 * reach]]
        start = sum(map(len, parts[: position - first]))
        end, at = start + len(parts[position - first]), 0
        before: list[str] = []
        hit: list[str] = []
        after: list[str] = []
        # A window may begin or end inside a character; such bytes count, but are not shown.
        for cluster in regex.findall(r"\X", b"".join(parts).decode(errors="surrogateescape")):
            spelt = cluster.encode(errors="surrogateescape")
            side = before if at + len(spelt) <= start else after if at >= end else hit
            side.append(spelt.decode(errors="ignore"))
            at += len(spelt)
        return "".join(before[-reach:]), "".join(hit), "".join(after[:reach])

    def segments(self, text: str) -> tuple[list[int], list[Segment]]:
        """The sequence for `text`, and the shortest stretches of it that split no character."""
        encoded = self.tokenizer.inner(
            text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True
        )
        boundaries = {match.start() for match in regex.finditer(r"\X", text)}
        starts: list[int] = []
        members: list[list[int]] = []
        reached = 0
        for at, (start, end) in enumerate(encoded["offset_mapping"], len(self.tokenizer.prefix)):
            if not starts or (start >= reached > starts[-1] and reached in boundaries):
                starts.append(reached)
                members.append([])
            members[-1].append(at)
            reached = max(reached, end)
        tokens = self.tokenizer.prefix + encoded["input_ids"] + self.tokenizer.suffix
        return tokens, list(map(Segment, starts, [*starts[1:], len(text)], members))
