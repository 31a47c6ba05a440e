"""Parameter types that several steps share. Each reads a list or its comma-separated spelling."""

import re
from collections.abc import Callable, Collection
from contextvars import ContextVar
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from lmlang.devices import is_surely_cpu
from lmlang.engine.step import OutsideId, ParameterError, Step
from lmlang.errors import LmlangError
from lmlang.languages import language_label, match_labels

MAX_LAYER = 9999
AnyStep = TypeVar("AnyStep", bound=Step)
# Every language in a step's parameters passes through `language`, even one inside a mix such as
# eng:3+pt-BR. `with_matched_languages` sets this to see them all, and then to replace them.
_relabel: ContextVar[Callable[[str], str]] = ContextVar("relabel", default=str)


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def split_commas(value: Any) -> list[Any]:
    parts = [
        part.strip() if isinstance(part, str) else part
        for item in as_list(value)
        for part in (item.split(",") if isinstance(item, str) else [item])
    ]
    if not parts or "" in parts:
        raise ValueError(f"{value!r} has an empty entry")
    return parts


def or_percentages(kind: type[tuple[Any, ...]], pattern: str, wanted: str) -> WrapValidator:
    """Lets a list of numbers be given as whole percentages, such as `25%,50%`, in its place.

    Args:
        kind: The class that holds them, by which a step tells them from plain numbers.
        pattern: What each must match, without its sign.
        wanted: The same in words, for an error.
    """

    def read(value: Any, as_numbers: ValidatorFunctionWrapHandler) -> Any:
        if isinstance(value, kind):
            return value
        if "%" not in str(value):
            return as_numbers(value)
        parts = list(map(str, split_commas(value)))
        if wrong := [part for part in parts if not re.fullmatch(f"({pattern})%", part)]:
            raise ValueError(f"'{wrong[0]}' is not {wanted}")
        return kind(sorted({int(part.removesuffix("%")) for part in parts}))

    return WrapValidator(read)


def sorted_set(items: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(sorted(set(items)))


def language(spelling: str) -> str:
    try:
        return _relabel.get()(language_label(spelling))
    except LmlangError as error:
        raise ValueError(str(error)) from None


def with_matched_languages(step: AnyStep, present: Collection[str]) -> AnyStep:
    """The step, with each language in its parameters spelt as the present label that it means."""
    wanted: set[str] = set()

    def collect(label: str) -> str:
        wanted.add(label)
        return label

    _validated_again(step, collect)
    matches = match_labels(wanted, present)
    if all(label == match for label, match in matches.items()):
        return step
    return _validated_again(step, matches.__getitem__)


def _validated_again(step: AnyStep, relabel: Callable[[str], str]) -> AnyStep:
    token = _relabel.set(relabel)
    try:
        return type(step)(**{key: getattr(step, key) for key in step.model_fields_set})
    except ValidationError as invalid:  # as when two spellings turn out to be one language
        raise ParameterError.of(invalid) from None
    finally:
        _relabel.reset(token)


def parse_layers(value: Any) -> tuple[int, ...] | None:
    """`0,4,8-10` gives (0, 4, 8, 9, 10), and `all` gives None."""
    if value is None or value == "all":
        return None
    layers: set[int] = set()
    for part in map(str, split_commas(value)):
        span = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", part)
        if not span or int(span[2] or span[1]) < int(span[1]):
            raise ValueError(f"'{part}' is not a layer from 0 to {MAX_LAYER}; write as in 0,4,8-12")
        layers.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return tuple(sorted(layers))


def parse_count(value: Any) -> Any:
    """Large counts may be written `50k`, `100M`, `1B` or `1e6`."""
    short = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([kKMB]|e[0-9]{1,2})", str(value))
    if not short:
        return value
    from decimal import Decimal

    return Decimal(short[1] + {"k": "e3", "K": "e3", "M": "e6", "B": "e9"}.get(short[2], short[2]))


Commas = BeforeValidator(split_commas)
SortedSet = AfterValidator(sorted_set)
Language = Annotated[str, AfterValidator(language)]
Languages = Annotated[tuple[Language, ...], Commas, SortedSet]
Layers = Annotated[tuple[int, ...] | None, BeforeValidator(parse_layers)]
Count = Annotated[int, Field(gt=0, lt=2**53), BeforeValidator(parse_count)]
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
PathOrName = Annotated[str, BeforeValidator(str)]  # so that Python can give a Path
Split = Literal["train", "test"]
Dtype = Literal["auto", "float32", "bfloat16", "float16"]


class OnDevice(Step):
    """The base of a step that computes with torch. It adds `--device` and `--batch-size`."""

    device: Annotated[str, OutsideId()] = "auto"
    """Where to compute: auto, cpu, mps, cuda or cuda:N."""
    batch_size: Annotated[Count | None, OutsideId()] = None
    """The most sequences in one pass of the model. By default it suits the device."""

    def needs_device(self) -> bool:
        return True

    def resolved_dtype(self, dtype: str) -> str:
        """What `auto` stands for on this step's device."""
        if is_surely_cpu(self.device):  # so finished work is found without importing torch
            return "float32" if dtype == "auto" else dtype
        from lmlang.hardware import choose_device, choose_dtype

        return choose_dtype(dtype, choose_device(self.device))
