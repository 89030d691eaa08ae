"""Which FX nodes share memory, and which write to it.

The graph that Inductor lowers is not functional: after `index_put_(x, ...)`, later nodes still name
`x`. So a value is a node together with the number of writes that its memory has seen.
"""

import bisect
import operator
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import fx

# By their schemas these are views, but they copy where they must.
MAY_COPY = frozenset(("reshape", "contiguous", "to"))


class Value(NamedTuple):
    node: fx.Node
    writes: int


def named_arguments(op: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    formals = op._schema.arguments
    defaults = {each.name: each.default_value for each in formals if each.has_default_value()}
    given = {formal.name: each for formal, each in zip(formals, args, strict=False)}
    return {**defaults, **given, **kwargs}


def has_schema(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload)


def shared_arguments(node: fx.Node, *, only_written: bool) -> list[fx.Node]:
    """Those that the schema says may share memory with a result, or are written to."""
    shared: list[fx.Node] = []
    if has_schema(node):
        given = named_arguments(node.target, node.args, node.kwargs)
        for formal in node.target._schema.arguments:
            if formal.alias_info and (formal.alias_info.is_write or not only_written):
                fx.map_arg(given.get(formal.name), shared.append)
    return shared


def shares_storage(first: fx.Node, second: fx.Node) -> bool:
    return bool(torch._C._is_alias_of(first.meta["val"], second.meta["val"]))


class Aliasing:
    """It is told of the nodes in their order."""

    def __init__(self) -> None:
        # For a view or the result of an in-place op, the argument whose memory it has.
        self.parents: dict[fx.Node, fx.Node] = {}
        self.written: dict[fx.Node, list[fx.Node]] = {}
        self._writers: dict[fx.Node, list[fx.Node]] = defaultdict(list)

    def add(self, node: fx.Node, written: list[fx.Node]) -> None:
        if parent := self._parent(node):
            self.parents[node] = parent
        if written:
            self.written[node] = written
        for root in self.roots(written):
            self._writers[root].append(node)

    def root(self, node: fx.Node) -> fx.Node:
        while node in self.parents:
            node = self.parents[node]
        return node

    def roots(self, nodes: Iterable[fx.Node]) -> list[fx.Node]:
        return list(dict.fromkeys(map(self.root, nodes)))

    def before(self, reader: fx.Node, node: fx.Node) -> Value:
        return Value(node, bisect.bisect_left(self._writers[self.root(node)], reader))

    def latest(self, node: fx.Node) -> Value:
        return Value(node, len(self._writers[self.root(node)]))

    def last_writer(self, value: Value) -> fx.Node:
        return self._writers[self.root(value.node)][value.writes - 1]

    def _parent(self, node: fx.Node) -> fx.Node | None:
        if node.target is operator.getitem:
            return node.args[0] if node.args[0] in self.parents else None
        returns = node.target._schema.returns if has_schema(node) else []
        if len(returns) != 1 or not returns[0].alias_info:
            return None
        parent = next(iter(shared_arguments(node, only_written=False)), None)
        is_copy = parent and node.target._opname in MAY_COPY and not shares_storage(node, parent)
        return None if is_copy else parent
