"""The primitive, with its rules for types, batching and differentiation."""

import functools
from dataclasses import replace

from jax import Array

from jax_segops._core import arguments
from jax_segops._core.primitive import NamedPrimitive
from jax_segops._core.unstable import ShapedArray
from jax_segops._extremum import Winners, drop_unused, winners_jvp
from jax_segops._grouping.batching import batch
from jax_segops._grouping.operands import Operands, aligned, result_type
from jax_segops._sort import lowering
from jax_segops._sort.operation import Sort


def sort_along(axis: int, op: Sort, name: str, x: Array) -> Winners:
    """Gathers the axis if it is sharded. `name` is what the user calls `x`."""
    arguments.check_rows(name, x.shape[axis])
    return _sort_p.bind(op, aligned(Operands(axis=axis, num_segments=1, data=x), whole=["data"]))


def _types(op: Sort, operands: Operands[ShapedArray]) -> object:
    values = result_type(operands, operands.rows)
    indices = values.update(shape=op.indices_shape(values.shape), dtype=op.index_dtype)
    return op.wanted(indices, values)


def _jvp(op: Sort, primals: Operands[Array], tangents: Operands[Array]) -> object:
    # To the derivative, each place is a segment with one winner.
    places = replace(primals, num_segments=primals.rows)
    return winners_jvp(lambda op: _sort_p.bind(op, primals), op, places, tangents)


_sort_p = NamedPrimitive("stable_sort", _types, lowering.sort)
_sort_p.def_batching(functools.partial(batch, _sort_p, to_front=True))
_sort_p.def_dead_code_rule(drop_unused)
_sort_p.def_jvp(_jvp)
