"""A custom call whose leading axes XLA may split, which `jax.ffi.ffi_call` cannot express."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jax_segops._core.unstable import ShapedArray


def custom_call(
    target: str,
    operands: Sequence[Array],
    results: Sequence[ShapedArray],
    attributes: Mapping[str, object],
    split_axes: int | None,
) -> list[Array]:
    """Calls `target`. XLA may split the first `split_axes` axes, which all the arrays share.

    If `split_axes` is None, XLA may not split the call at all.
    """
    outputs: list[Array] = _call_p.bind(
        *operands, target=target, types=tuple(results), split_axes=split_axes, **attributes
    )
    return outputs


def _sharding_rule(ctx: mlir.LoweringRuleContext, split_axes: int) -> str:
    """Shardy's notation, such as `([i, j])->([i, k]) {i=8, j=100, k=5}` for one split axis.

    Shardy calls each letter a factor, and shards axes with the same factor in the same way. The
    split axes share their factors across all arrays. Every other axis gets a factor of its own.
    """
    sizes: dict[str, int] = {}

    def factor(axis: int, size: int) -> str:
        letters, number = "ijklmnopqrstuvwxyz", axis if axis < split_axes else len(sizes)
        name = letters[number] if number < len(letters) else f"z_{number - len(letters) + 1}"
        sizes[name] = size
        return name

    def describe(avals: Sequence[ShapedArray]) -> str:
        factors = ([factor(axis, size) for axis, size in enumerate(a.shape)] for a in avals)
        return ", ".join(f"[{', '.join(names)}]" for names in factors)

    mapping = f"({describe(ctx.avals_in)})->({describe(ctx.avals_out)})"  # type: ignore[arg-type]
    return f"{mapping} {{{', '.join(f'{name}={size}' for name, size in sizes.items())}}}"


def _lower(
    ctx: mlir.LoweringRuleContext,
    *operands: Any,
    target: str,
    types: Sequence[ShapedArray],
    split_axes: int | None,
    **attributes: object,
) -> Any:
    extra = {}
    if split_axes is not None:  # Once for each of XLA's two partitioners.
        rule = f"#sdy.op_sharding_rule<{_sharding_rule(ctx, split_axes)}, custom>"
        extra["sdy.sharding_rule"] = mlir.ir.Attribute.parse(rule)
        extra["mhlo.frontend_attributes"] = mlir.ir_attribute({"num_batch_dims": str(split_axes)})
    return jax.ffi.ffi_lowering(target, extra_attributes=extra)(ctx, *operands, **attributes)


_call_p = Primitive("jax_segops_custom_call")
_call_p.multiple_results = True
_call_p.def_abstract_eval(lambda *_, types, **__: list(types))
mlir.register_lowering(_call_p, _lower)
