"""Compiling a declared network to the integer tables that `core.dbn` filters with."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from scipy.linalg import expm

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.dbn import MAX_BELIEF_COST, Network
from edge_agent.core.errors import InputError
from edge_agent.core.fixed import COST_ONE_BIT
from edge_agent.lab.declaration import Declared, read_declaration

MAX_TABLE_ENTRIES = 1 << 23
LEAST_PROBABILITY = 1e-12  # what a declared zero becomes, so that no observation is impossible

# Eight to each doubling, from a millisecond to two years; between them a cost is interpolated.
_KNOTS_MS = np.unique(np.r_[0, np.round(2 ** np.arange(0, 36.01, 0.125))]).astype(np.int64)
_ELAPSED = ("elapsed", "")


def compile_network(declaration: Mapping[str, Any]) -> Network:
    declared = read_declaration(declaration)
    hidden = [each for each in declared if each.hidden]
    observed = [each.node for each in declared if not each.hidden]
    states = prod(len(each.node.states) for each in hidden)
    hidden_axes = [(slice_, each.node.name) for slice_ in ("last", "now") for each in hidden]
    sizes = {(slice_, each.node.name): len(each.node.states) for slice_ in ("last", "now") for each in declared}
    sizes[_ELAPSED] = len(_KNOTS_MS)

    tables: list[Ints] = []
    strides, offsets = [], []
    for number, group in enumerate(_groups(declared)):
        seen = [node for node in observed if any(each.node is node for each in group)]
        timed = [_ELAPSED] if number == 0 else []
        axes = [("now", node.name) for node in seen] + timed + hidden_axes
        row_shape = [len(node.states) + 1 for node in seen] + [sizes[axis] for axis in timed]
        first_row = sum(map(len, tables))
        if (first_row + prod(row_shape)) * states**2 > MAX_TABLE_ENTRIES:
            raise InputError(
                f"the network needs more than {MAX_TABLE_ENTRIES} table entries: use fewer states or links"
            )
        factor = np.ones([sizes[axis] for axis in axes])
        for each in group:
            factor = factor * _aligned(each, axes)
        for axis in range(len(seen)):  # MISSING comes first, and holds the sum over the node's states
            factor = np.concatenate([factor.sum(axis=axis, keepdims=True), factor], axis=axis)
        tables.append(_costs(factor).reshape(-1, states, states))
        stride = {node: prod(row_shape[axis + 1 :]) for axis, node in enumerate(seen)}
        strides.append([stride.get(node, 0) for node in observed])
        offsets.append(first_row + sum(stride.values()))

    initial = np.ones(1)
    for each in hidden:
        initial = np.kron(initial, each.initial)
    return Network(
        tuple(each.node for each in hidden),
        tuple(observed),
        _costs(np.maximum(initial / initial.max(), LEAST_PROBABILITY)),
        np.concatenate(tables),
        np.array(strides, np.int64).T.copy(),
        np.array(offsets, np.int64),
        _KNOTS_MS,
    )


def _groups(declared: Sequence[Declared]) -> list[list[Declared]]:
    """Nodes whose tables share an observed node, and must be summed together when it is missing.

    The first group holds the hidden nodes.
    """
    groups = [[each for each in declared if each.hidden], *([each] for each in declared if not each.hidden)]
    for child in declared:
        for parent in (each for each in declared if not each.hidden and each.node.name in child.parents):
            linked = [i for i, group in enumerate(groups) if any(each is child or each is parent for each in group)]
            if len(linked) == 2:
                groups[linked[0]] += groups.pop(linked[1])
    return groups


def _aligned(declared: Declared, axes: Sequence[tuple[str, str]]) -> Floats:
    """A node's probabilities, laid along a factor's axes."""
    own = [*(("now", name) for name in declared.parents), *(("last", name) for name in declared.previous)]
    own.append(("now", declared.node.name))
    table = declared.table
    if declared.temporal:
        generator = table - np.eye(table.shape[-1]) * table.sum(axis=-1, keepdims=True)
        table = expm(np.multiply.outer(_KNOTS_MS / 3.6e6, generator))
        own.insert(0, _ELAPSED)
    table = np.maximum(table, LEAST_PROBABILITY).transpose(np.argsort([axes.index(axis) for axis in own]).tolist())
    return np.expand_dims(table, tuple(index for index, axis in enumerate(axes) if axis not in own))


def _costs(probabilities: Floats) -> Ints:
    costs: Ints = np.rint(np.clip(-np.log2(probabilities) * COST_ONE_BIT, 0, MAX_BELIEF_COST)).astype(np.int32)
    return costs
