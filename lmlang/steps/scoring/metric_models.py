"""The models that metrics read: pinned cheaply when a step is planned, and fetched later."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lmlang.digests import digest_of, file_digest
from lmlang.errors import LmlangError
from lmlang.models.locate import hub_errors, hub_file


def cache_folder() -> Path:
    """Beside the Hub's cache, so that HF_HOME moves both."""
    from huggingface_hub import cached_assets_path

    return cached_assets_path("lmlang")


@dataclass(frozen=True)
class MetricModel:
    name: str  # on the Hub, or a path
    main_file: str
    remedy: str
    other_files: tuple[str, ...] = ()  # patterns; a model that has them is a folder

    def revision(self) -> str:
        """A hash of local files, or a Hub commit: the cached one, if there is one."""
        if folder := self._local():
            files = [folder / self.main_file] if self.other_files else [folder]
            files += sorted(path for pattern in self.other_files for path in folder.glob(pattern))
            return digest_of(list(map(file_digest, files)))
        try:
            cached = self._cached()
            return self._snapshot(cached).name if cached else _commit(self.name, self.main_file)
        except LmlangError as error:
            raise LmlangError(f"{error}; or {self.remedy}") from error

    def fetch(self) -> Path:
        from huggingface_hub import snapshot_download

        if local := self._local():
            return local
        path = self._cached() or hub_file(self.name, self.main_file)
        folder = self._snapshot(path)
        if not self.other_files:
            return path
        with hub_errors(self.name):
            snapshot_download(self.name, revision=folder.name, allow_patterns=[*self.other_files])
        return folder

    def _local(self) -> Path | None:
        path = Path(self.name).expanduser()
        if not (path.exists() or path.is_absolute() or self.name.startswith((".", "~"))):
            return None
        if not (needed := path / self.main_file if self.other_files else path).is_file():
            raise LmlangError(f"there is no file {needed}; {self.remedy}")
        return path.absolute()

    def _cached(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        with hub_errors(self.name):
            found = try_to_load_from_cache(self.name, self.main_file)
        return Path(found) if isinstance(found, str) else None

    def _snapshot(self, main_file: Path) -> Path:
        return main_file.parents[self.main_file.count("/")]


@cache
def _commit(repo: str, filename: str) -> str:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import DryRunError

    try:
        with hub_errors(repo):
            return hf_hub_download(repo, filename, dry_run=True).commit_hash
    except DryRunError as error:
        raise LmlangError(
            f"cannot get {repo} from the Hub; check the name and the connection"
        ) from error
