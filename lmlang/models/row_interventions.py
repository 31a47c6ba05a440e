"""Joins the interventions of a batch's rows into a few that act on the whole batch."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from lmlang.models.interventions import AddVector, Intervention, OnRows


def joined(by_row: Sequence[Sequence[Intervention]], device: torch.device) -> list[Intervention]:
    """Vectors that are added at one place become one addition, with zeros for the other rows."""
    groups: dict[tuple[int, Hashable], dict[int, Intervention]] = defaultdict(dict)
    for row, interventions in enumerate(by_row):
        earlier: Counter[tuple[str, int]] = Counter()
        for one in interventions:
            if isinstance(one.positions, Tensor):
                raise ValueError("in generation, positions must be all, prompt or generated")
            place = one.site, one.layer
            function = one.function
            alike = function.scale_by_norm if isinstance(function, AddVector) else id(function)
            groups[earlier[place], (place, one.positions, alike)][row] = one
            earlier[place] += 1
    # Where a row has several interventions at one place, they keep their order.
    in_order = sorted(groups, key=lambda key: key[0])
    return [_joined(groups[key], len(by_row), device) for key in in_order]


def _joined(members: dict[int, Intervention], rows: int, device: torch.device) -> Intervention:
    first = next(iter(members.values()))
    if not isinstance(first.function, AddVector):
        applies = torch.tensor([row in members for row in range(rows)], device=device)
        return replace(first, function=OnRows(first.function, applies[:, None, None]))
    vectors = [torch.zeros_like(first.function.vector)] * rows
    for row, one in members.items():
        assert isinstance(one.function, AddVector)
        vectors[row] = one.function.vector
    stacked = torch.stack(vectors)[:, None].to(device)
    return replace(first, function=replace(first.function, vector=stacked))


def for_rows(interventions: Sequence[Intervention], index: Tensor) -> list[Intervention]:
    """What `joined` gave, for a batch that has only the rows of `index`."""
    selected = []
    for one in interventions:
        function = one.function
        if isinstance(function, AddVector):
            function = replace(function, vector=function.vector[index])
        else:
            assert isinstance(function, OnRows)
            function = replace(function, rows=function.rows[index])
        selected.append(replace(one, function=function))
    return selected


def last_shared_layer(interventions: Sequence[Intervention], depth: int) -> int:
    """The last block that computes on a row's prompt what it would with no intervention, or -1."""
    on_prompt = (one for one in interventions if one.positions != "generated")
    return min((one.last_unchanged for one in on_prompt), default=depth - 1)
