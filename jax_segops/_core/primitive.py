"""JAX primitives whose operands and results have names, and whose lowering knows the platform.

Defining a primitive takes parts of JAX that may change in any release. Operations use this file
instead, so that such a change is dealt with in one place.
"""

import contextlib
import contextvars
import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import JaxprEqn, Primitive
from jax.interpreters import ad, batching, mlir, partial_eval, xla
from jax.sharding import AbstractMesh

from jax_segops._core import layout
from jax_segops._core.shapes import ShapedArray, present

KERNEL_PLATFORMS = ("cpu", "cuda")

Op = TypeVar("Op")
Operands = TypeVar("Operands")
Results = TypeVar("Results")

# The arguments of a rule are untyped, because JAX passes other things in place of the arrays, such
# as their types or batch axes.
Rule = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class LoweringContext:
    """What is known about a call only once JAX compiles it."""

    # One of KERNEL_PLATFORMS, or None for any other platform.
    platform: str | None
    # The types of the whole operands. Under Explicit mesh axes, the arrays that a lowering gets are
    # only one device's shards of them.
    operand_types: Mapping[str, ShapedArray]
    # Whether a size is symbolic, as it can be under `jax.export`.
    is_symbolic: bool
    # The number of devices along Auto mesh axes. XLA decides later how to split the call over them.
    auto_devices: int
    # Whether the mesh also has manual or Explicit axes. XLA cannot split a custom call then.
    is_partly_manual: bool
    # Whether the call is being planned again, because a kernel turned it down.
    was_declined: bool = False
    # What has run so far. `_dispatch.py` adds to it.
    runs: list[Any] = dataclasses.field(default_factory=list)

    def row_blocks(self, rows: int) -> int:
        """Into how many blocks to cut `rows`, so that any Auto sharding keeps each block whole."""
        return math.gcd(rows, self.auto_devices) if isinstance(rows, int) and rows else 1

    def row_blocks_pay(self, rows: int, results: int) -> bool:
        """Whether the blocks' results, `results` long each, are together no larger than `rows`."""
        count = self.row_blocks(rows)
        return count == 1 or (not self.is_symbolic and count * results <= rows)

    def mesh_axes(self, operand: str, axis: int) -> layout.MeshAxes:
        """The Explicit mesh axes over which an axis of an operand is sharded."""
        return layout.mesh_axes(layout.spec_of(self.operand_types[operand])[axis])


# Each is called with the `op` and the context of every call, at the end of its lowering.
observers: contextvars.ContextVar[tuple[Callable[[Any, LoweringContext], None], ...]] = (
    contextvars.ContextVar("observers", default=())
)


class NamedPrimitive(Generic[Op, Operands, Results]):
    """Maps a named tuple or dataclass of arrays to a pytree. None stands for an absent array.

    `op` is the one static value that says what a call asks for. `types(op, operand types)` gives
    the results' types. `per_device(context, op, operands)` computes them, and under Explicit mesh
    axes it gets one device's shards. Results have no tangent until `def_jvp` gives them one.
    """

    def __init__(
        self,
        name: str,
        types: Rule,
        per_device: Callable[[LoweringContext, Op, Operands], Results],
    ) -> None:
        self._types = types
        self._primitive = primitive = Primitive(name)
        primitive.multiple_results = True
        primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
        primitive.def_abstract_eval(
            lambda *avals, op, tree: jax.tree.leaves(types(op, tree.unflatten(avals)))
        )

        def run(context: LoweringContext, *arrays: Array, op: Op, tree: Any) -> list[Array]:
            results = per_device(context, op, tree.unflatten(arrays))
            for observer in observers.get():
                observer(op, context)
            return jax.tree.leaves(results)

        _register_lowering(primitive, run)
        self.def_jvp(lambda op, primals, _: (self.bind(op, primals), None))

    def _structure(self, op: Op, operand_types: Operands) -> Any:
        return jax.tree.structure(self._types(op, operand_types))

    def bind(self, op: Op, operands: Operands) -> Results:
        arrays, tree = jax.tree.flatten(operands)
        structure = self._structure(op, jax.tree.map(jax.typeof, operands))
        results: Results = structure.unflatten(self._primitive.bind(*arrays, op=op, tree=tree))
        return results

    def def_batching(self, rule: Rule) -> None:
        """`rule(op, operands, their batch axes)` gives the results, and their batch axes."""

        def batch(
            _: object, arrays: Sequence[Array], axes: Sequence[int | None], *, op: Op, tree: Any
        ) -> tuple[list[Array], list[int | None]]:
            operands = tree.unflatten(arrays)
            if not present(axes):
                flat = jax.tree.leaves(self.bind(op, operands))
                return flat, [None] * len(flat)
            results, result_axes = rule(op, operands, tree.unflatten(axes))
            return jax.tree.leaves(results), _leaves_matching(results, result_axes)

        batching.fancy_primitive_batchers[self._primitive] = batch

    def def_jvp(self, rule: Rule) -> None:
        """`rule(op, primals, tangents)` gives the results and their tangents. None is zero."""

        def jvp(
            primals: Sequence[Array], tangents: Sequence[object], *, op: Op, tree: Any
        ) -> tuple[list[Array], list[object]]:
            given = tree.unflatten(_zeros_as_none(tangents))
            results, changes = rule(op, tree.unflatten(primals), given)
            flat = jax.tree.leaves(results)
            found = [None] * len(flat) if changes is None else _leaves_matching(results, changes)
            return flat, [
                ad.Zero(jax.typeof(x).to_tangent_aval()) if tangent is None else tangent
                for x, tangent in zip(flat, found, strict=True)
            ]

        ad.primitive_jvps[self._primitive] = jvp

    def def_dead_code_rule(self, rule: Rule) -> None:
        """`rule(op, whether each result is used)` gives the `op` that has only those results."""

        def drop(used: Sequence[bool], *rest: Any) -> tuple[list[bool], JaxprEqn | None]:
            call: JaxprEqn = rest[-1]  # Newer versions of JAX pass one more list before it.
            if not any(used):
                return [False] * len(call.invars), None
            op, tree = call.params["op"], call.params["tree"]
            structure = self._structure(op, tree.unflatten([x.aval for x in call.invars]))
            return [True] * len(call.invars), call.replace(
                params={"op": rule(op, structure.unflatten(used)), "tree": tree},
                outvars=list(itertools.compress(call.outvars, used)),
            )

        partial_eval.dce_rules[self._primitive] = drop

    def def_linear(self, change: Rule, rule: Rule) -> None:
        """Defines the JVP and transpose of a primitive that has one result.

        `change(op, operands, name, tangent)` gives the part of the result's tangent that is due to
        the operand of this name, or None. `rule(op, cotangent, name, type, operands)` gives the
        cotangent of an operand in which the primitive is linear. That operand is None in
        `operands`.
        """

        def jvp(
            primals: Sequence[Array], tangents: Sequence[object], *, op: Op, tree: Any
        ) -> tuple[list[Array], list[object]]:
            (result,) = self._primitive.bind(*primals, op=op, tree=tree)
            named = zip(_field_names(tree), _zeros_as_none(tangents), strict=True)
            operands = tree.unflatten(primals)
            terms = present(change(op, operands, name, x) for name, x in named if x is not None)
            zero = ad.Zero(jax.typeof(result).to_tangent_aval())
            return [result], [functools.reduce(operator.add, terms) if terms else zero]

        def transpose(
            cotangents: Sequence[object], *arrays: Any, op: Op, tree: Any
        ) -> list[Array | None]:
            (cotangent,) = _zeros_as_none(cotangents)
            known = tree.unflatten([None if ad.is_undefined_primal(x) else x for x in arrays])
            return [
                rule(op, cotangent, name, x.aval, known)
                if cotangent is not None and ad.is_undefined_primal(x)
                else None
                for name, x in zip(_field_names(tree), arrays, strict=True)
            ]

        ad.primitive_jvps[self._primitive] = jvp
        ad.primitive_transposes[self._primitive] = transpose


def _zeros_as_none(tangents: Sequence[Any]) -> list[Array | None]:
    """The tangent of an integer or a bool is zero too, and has the dtype float0."""
    return [
        None if isinstance(x, ad.Zero) or jax.typeof(x).dtype == jax.dtypes.float0 else x
        for x in tangents
    ]


def _leaves_matching(results: object, others: object) -> list[Any]:
    """For each array in `results`, the entry at the same place in `others`.

    `jax.tree.leaves(others)` would drop the entries that are None, which here mean "not batched" or
    "zero tangent" and must keep their place.
    """
    structure: Any = jax.tree.structure(results)
    return list(structure.flatten_up_to(others))


def _field_names(tree: Any) -> list[str]:
    """The name of each array in a named tuple or dataclass that has this pytree structure."""
    numbered = tree.unflatten(range(tree.num_leaves))
    return [field.name for (field,), _ in jax.tree.leaves_with_path(numbered)]


def _count_auto_devices(ctx: mlir.LoweringRuleContext, mesh: AbstractMesh) -> tuple[int, bool]:
    """Returns the `auto_devices` and the `is_partly_manual` of a `LoweringContext`."""
    context = ctx.module_context.axis_context
    if mesh.empty and isinstance(context, mlir.SPMDAxisContext):
        mesh = context.mesh.abstract_mesh
    if mesh.empty:
        return getattr(context, "num_devices", 1), False
    auto = math.prod(mesh.shape[name] for name in mesh.auto_axes)
    return auto, len(mesh.auto_axes) < len(mesh.axis_names)


def _on_each_shard(
    run: Callable[..., list[Array]],
    operand_types: Sequence[ShapedArray],
    result_types: Sequence[ShapedArray],
    *operands: Array,
) -> list[Array]:
    # JAX 0.11 crashes on an empty operand of `shard_map`, so empty operands are not passed in, but
    # created again inside it.
    passed = [None if x.size == 0 else x for x in operands]

    def run_shard(*shards: Array | None) -> list[Array]:
        return run(
            *(
                jnp.zeros(aval.sharding.shard_shape(aval.shape), aval.dtype) if x is None else x
                for x, aval in zip(shards, operand_types, strict=True)
            )
        )

    mesh = layout.mesh_of(operand_types)
    results: list[Array] = jax.shard_map(
        run_shard,
        mesh=mesh,
        in_specs=tuple(aval.sharding.spec for aval in operand_types),
        out_specs=[aval.sharding.spec for aval in result_types],
        axis_names=set(mesh.explicit_axes),
        check_vma=False,
    )(*passed)
    return results


def _register_lowering(primitive: Primitive, per_device: Callable[..., list[Array]]) -> None:
    """Lowers to `per_device(context, *operands, op=op, tree=tree)` on each Explicit shard."""

    def lower(platform: str | None, ctx: Any, *operands: object, op: object, tree: Any) -> Any:
        avals, mesh = (*ctx.avals_in, *ctx.avals_out), layout.mesh_of(ctx.avals_in)
        is_symbolic = any(jax.export.is_symbolic_dim(size) for aval in avals for size in aval.shape)
        types = dict(zip(_field_names(tree), ctx.avals_in, strict=True))
        context = LoweringContext(platform, types, is_symbolic, *_count_auto_devices(ctx, mesh))
        run = functools.partial(per_device, context, op=op, tree=tree)
        with contextlib.ExitStack() as settings:
            # The call may have been traced inside `jax.enable_x64`, which has ended by now.
            if any(aval.dtype.itemsize >= 8 and aval.dtype != np.complex64 for aval in avals):
                settings.enter_context(jax.enable_x64(True))
            if mesh.explicit_axes:
                if is_symbolic:
                    raise ValueError(
                        "Symbolic sizes cannot be combined with Explicit mesh axes. "
                        "Export with static shapes, or without the mesh."
                    )
                settings.enter_context(jax.sharding.use_abstract_mesh(mesh))
                run = functools.partial(_on_each_shard, run, ctx.avals_in, ctx.avals_out)
            return mlir.lower_fun(run)(ctx, *operands)

    for platform in (None, *KERNEL_PLATFORMS):
        mlir.register_lowering(primitive, functools.partial(lower, platform), platform=platform)


def custom_call(
    target: str,
    operands: Sequence[Array],
    results: Sequence[ShapedArray],
    attributes: Mapping[str, object],
    split_axes: int | None,
) -> list[Array]:
    """Calls `target`. XLA may split the first `split_axes` axes, which all the arrays share.

    `jax.ffi.ffi_call` cannot express that. If `split_axes` is None, XLA may not split the call.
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


def _lower_custom_call(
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
mlir.register_lowering(_call_p, _lower_custom_call)
