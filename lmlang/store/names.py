"""Names: versioned records, outside the ids, of everything that one command made."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmlang.errors import LmlangError
from lmlang.store.files import write_json

KINDS = (
    "corpus", "acts", "sae", "substitution", "lape", "langvec", "layers", "generations", "scores",
    "features", "comparison", "claims", "calibration", "deltas",
)  # fmt: skip
ID_DIGITS = 16
# Four digits set an id apart from a name such as `sae-1`, which must never pick another artifact.
ID_PREFIX = re.compile(rf"({'|'.join(KINDS)})-[0-9a-f]{{4,}}")
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,99}")


def check_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise LmlangError(
            f"'{name}' cannot be a name; use up to 100 letters, digits and ._+-, "
            "starting with a letter or a digit"
        )
    if ID_PREFIX.fullmatch(name):
        raise LmlangError(f"the name '{name}' looks like an id; choose another")
    return name


@dataclass(frozen=True)
class Names:
    folder: Path

    def all(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("*") if path.is_dir())

    def versions(self, name: str) -> dict[int, list[str]]:
        """The ids that each version of a name stands for, oldest first."""
        paths = (self.folder / name).glob("[0-9]*.json") if NAME.fullmatch(name) else ()
        return dict(sorted((int(p.stem), json.loads(p.read_bytes())["artifacts"]) for p in paths))

    def records(self) -> list[dict[str, Any]]:
        """A row for every artifact of every version of every name, in the order given."""
        rows = [
            {"artifact": id_, "name": path.parent.name, "version": int(path.stem), **record}
            for path in self.folder.glob("*/[0-9]*.json")
            for record in [json.loads(path.read_bytes())]
            for id_ in record["artifacts"]
        ]
        return sorted(rows, key=lambda row: row["created"])

    def assign(self, name: str, ids: list[str], created: str) -> int:
        """Makes `ids` the newest version of `name`, unless they already are."""
        from filelock import FileLock

        self.folder.mkdir(exist_ok=True)
        with FileLock(self.folder / ".lock"):
            versions = self.versions(name)
            newest = max(versions, default=0)
            if versions.get(newest) == ids:
                return newest
            record = {"artifacts": ids, "created": created}
            write_json(self.folder / name / f"{newest + 1}.json", record)
            return newest + 1
