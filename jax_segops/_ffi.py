"""Calls the kernels: brings operands into the forms they take, and emits the custom call."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jax_segops import _extensions, _order, _xla
from jax_segops._operations import DType, Reduction, Search, broadcast_shape

_Result = tuple[tuple[int, ...], DType]


class Kernels(NamedTuple):
    """A platform's kernels. If `partitionable`, XLA may split the batch axes over devices."""

    module: ModuleType
    partitionable: bool = False

    def segment_reduce(self, op: Reduction, data: Array, *selectors: Array) -> list[Array]:
        wide = _order.widen(data)
        if wide.dtype != data.dtype:
            (indices,) = self.segment_reduce(op._replace(with_values=False), wide, *selectors)
            return (
                [indices, _xla.winning_values(op, data, indices)] if op.with_values else [indices]
            )

        shape = broadcast_shape([data, *selectors])
        batch, rows, features = shape[: op.axis], shape[op.axis], shape[op.axis + 1 :]
        width = math.prod(features)

        shares_batch = not self.partitionable and len(batch) <= self.module.max_batch_axes

        def as_matrices(x: Array, per_element: bool) -> Array:
            leading = (*(x.shape[: op.axis] if shares_batch else batch), rows)
            if per_element:
                return jnp.broadcast_to(x, (*leading, *features)).reshape(*leading, width)
            return jnp.broadcast_to(x.reshape(*x.shape[: op.axis + 1], 1), (*leading, 1))

        def varies_in_row(x: Array) -> bool:
            return math.prod(x.shape[op.axis + 1 :]) != 1

        ids_per_element = varies_in_row(selectors[0])
        operands = [as_matrices(data, True)]
        operands += [as_matrices(x, ids_per_element or varies_in_row(x)) for x in selectors]
        dtypes = [op.index_dtype, data.dtype] if op.with_values else [op.index_dtype]
        sizes = (rows, width, op.num_segments, data.dtype.itemsize, ids_per_element)
        results = self._call(
            "segment_argmax",
            operands,
            [((*batch, op.num_segments, width), dtype) for dtype in dtypes],
            self._scratch(batch, self.module.segment_scratch_bytes, *sizes),
            smallest=op.smallest,
            skip_nan=op.skip_nan,
            clip_ids=op.clip_ids,
            empty_value=_order.empty_bits(data.dtype, op.smallest).astype(np.int64)[()],
        )
        return [x.reshape(*batch, op.num_segments, *features) for x in results]

    def nonzero(self, op: Search, array: Array, fill: Array) -> list[Array]:
        if array.dtype.itemsize > 8 or _order.widen(array).dtype != array.dtype:
            array = _order.is_nonzero(array)
        batch = op.batch_shape(array)
        return self._call(
            "nonzero",
            [array, fill],
            [(batch, fill.dtype)] + [((*batch, op.size), fill.dtype)] * op.num_axes,
            self._scratch(batch, self.module.nonzero_scratch_bytes, math.prod(op.dims(array))),
            count_all=op.count_all,
        )

    def _scratch(self, batch: tuple[int, ...], count_bytes: Any, *sizes: int) -> _Result:
        # Any share of the batch must come with enough scratch, so each entry brings its own.
        if self.partitionable:
            return (*batch, count_bytes(*sizes, 1)), np.dtype(np.uint8)
        return (count_bytes(*sizes, math.prod(batch)),), np.dtype(np.uint8)

    def _call(
        self,
        kernel: str,
        operands: Sequence[Array],
        results: Sequence[_Result],
        scratch: _Result,
        **attributes: Any,
    ) -> list[Array]:
        outputs: list[Array] = _custom_call_p.bind(
            *operands,
            target=_extensions.target_name(kernel, partitionable=self.partitionable),
            results=(scratch, *results),
            split_axes=len(scratch[0]) - 1 if self.partitionable else None,
            **attributes,
        )
        return outputs[1:]


# `jax.ffi.ffi_call` cannot attach what the partitioner needs.
_custom_call_p = Primitive("jax_segops_custom_call")
_custom_call_p.multiple_results = True


@_custom_call_p.def_abstract_eval  # type: ignore[untyped-decorator]
def _custom_call_types(*_: ShapedArray, results: Sequence[_Result], **__: Any) -> list[ShapedArray]:
    return [ShapedArray(shape, dtype) for shape, dtype in results]


def _partitioner_attributes(ctx: mlir.LoweringRuleContext, split_axes: int) -> dict[str, Any]:
    """Says that all arrays share their first `split_axes` axes, and nothing else."""
    sizes: dict[str, int] = {}

    def factor(number: int, size: int) -> str:
        letters = "ijklmnopqrstuvwxyz"
        name = letters[number] if number < len(letters) else f"z_{number - len(letters) + 1}"
        sizes[name] = size
        return name

    def factors(avals: Sequence[Any]) -> str:
        names = (
            [factor(d if d < split_axes else len(sizes), size) for d, size in enumerate(a.shape)]
            for a in avals
        )
        return ", ".join(f"[{', '.join(axes)}]" for axes in names)

    mapping = f"({factors(ctx.avals_in)})->({factors(ctx.avals_out)})"
    listed = ", ".join(f"{name}={size}" for name, size in sizes.items())
    return {
        "mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(split_axes)}),
        "sdy.sharding_rule": mlir.ir.Attribute.parse(
            f"#sdy.op_sharding_rule<{mapping} {{{listed}}}, custom>"
        ),
    }


def _lower_custom_call(
    ctx: mlir.LoweringRuleContext,
    *operands: Any,
    target: str,
    results: Sequence[_Result],
    split_axes: int | None,
    **attributes: Any,
) -> Any:
    extra = {} if split_axes is None else _partitioner_attributes(ctx, split_axes)
    return jax.ffi.ffi_lowering(target, extra_attributes=extra)(ctx, *operands, **attributes)


mlir.register_lowering(_custom_call_p, _lower_custom_call)
