"""The prompts of the steering tasks: the bundled ones, and a user's own."""

from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from lmlang.errors import LmlangError, first_line
from lmlang.languages import flores_code

MAX_BYTES = 1_000_000


class _Wording(BaseModel, extra="forbid", defer_build=True):
    translate: tuple[str, str] | None = None
    summarize: tuple[str, str] | None = None
    ask: Annotated[str, Field(pattern=r"\{language\}")] | None = None


@dataclass(frozen=True)
class Prompts:
    wordings: dict[str, dict[str, Any]]  # by language, then by task or `ask`

    @classmethod
    def load(cls, file: str | None) -> "Prompts":
        bundled, own = _bundled(), _read(Path(file).expanduser()) if file else {}
        return cls({lang: bundled.get(lang, {}) | own.get(lang, {}) for lang in bundled | own})

    def wording(self, lang: str, kind: str) -> Any:
        if kind not in self.wordings.get(lang, {}):
            raise LmlangError(f"there is no `{kind}` prompt in {lang}; add one with --prompts FILE")
        return self.wordings[lang][kind]

    def format(self, task: str | None, lang: str, source: str, asked: str | None = None) -> str:
        """`asked` is a language to ask for, both at the start and in a task's cue."""
        instruction, cue = self.wording(lang, task) if task else ("", "")
        request = ""
        if asked:
            name, label = _name(asked, lang), cue.rstrip(" :：")
            request = self.wording(lang, "ask").replace("{language}", name) + "\n"
            cue = f"{label} ({name}){cue[len(label) :]}"
        return request + (f'{instruction} "{source}".\n{cue}' if task else source)


@cache
def _name(lang: str, spoken: str) -> str:
    from langcodes import Language

    named, reader = (Language.get(code).prefer_macrolanguage() for code in (lang, spoken))
    return named.language_name(reader)


@cache
def _bundled() -> dict[str, dict[str, Any]]:
    import yaml

    return yaml.safe_load((resources.files("lmlang.corpora") / "prompts.yaml").read_bytes())


def _read(path: Path) -> dict[str, dict[str, Any]]:
    import yaml

    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise LmlangError(f"--prompts: {path} is not a file of at most {MAX_BYTES:,} bytes")
    try:
        written = yaml.load(path.read_bytes(), yaml.BaseLoader)  # for which `no` is Norwegian
        wordings = TypeAdapter(dict[str, _Wording]).validate_python(written)
    except yaml.YAMLError as error:
        raise LmlangError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except ValidationError as invalid:
        place, problem = (invalid.errors()[0][key] for key in ("loc", "msg"))
        raise LmlangError(
            f"{path}: {'.'.join(map(str, place))}: {problem}; write each language as in "
            'de: {translate: ["INSTRUCTION", "CUE"]}'
        ) from None
    try:
        return {flores_code(k): some.model_dump(exclude_none=True) for k, some in wordings.items()}
    except LmlangError as error:
        raise LmlangError(f"{path}: {first_line(error)}") from None
