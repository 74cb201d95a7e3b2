"""JAX primitives whose operands and results have names, and may be absent.

Defining a primitive takes parts of JAX that may change in any release. Operations use this class
instead, so that such a change is dealt with in one place.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import jax
from jax import Array
from jax.extend.core import JaxprEqn, Primitive
from jax.interpreters import ad, batching, partial_eval, xla

from jax_segops._core import lowering
from jax_segops._core.shapes import present
from jax_segops._core.unstable import ShapedArray

Op = TypeVar("Op")
Operands = TypeVar("Operands", bound=NamedTuple)
Results = TypeVar("Results", bound=NamedTuple)

# The arguments of a rule are untyped, because JAX passes other things in place of the arrays, such
# as their types or batch axes.
Rule = Callable[..., Any]


class NamedPrimitive(Generic[Op, Operands, Results]):
    """Maps a named tuple of arrays to another. None stands for an absent array.

    `op` is the one static value that says what a call asks for. `types(op, operand types)` gives
    the results' types. `per_device(context, op, operands)` computes them, and under Explicit mesh
    axes it gets one device's shards. Results have no tangent until `def_jvp` gives them one.
    """

    def __init__(
        self,
        name: str,
        operands: type[Operands],
        types: Rule,
        per_device: Callable[[lowering.LoweringContext, Op, Operands], Results],
    ) -> None:
        self._operands, self._types = operands, types
        self._primitive = primitive = Primitive(name)
        primitive.multiple_results = True
        primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
        primitive.def_abstract_eval(
            lambda *avals, op, names: jax.tree.leaves(types(op, self._named(names, avals)))
        )

        def run(
            context: lowering.LoweringContext, *arrays: Array, op: Op, names: Sequence[str]
        ) -> list[Array]:
            return jax.tree.leaves(per_device(context, op, self._named(names, arrays)))

        lowering.register_lowering(primitive, run)
        self.def_jvp(lambda op, primals, _: (self.bind(op, primals), None))

    def _named(self, names: Sequence[str], items: Sequence[object]) -> Operands:
        given = dict(zip(names, items, strict=True))
        return self._operands._make(given.get(name) for name in self._operands._fields)

    def _structure(self, op: Op, operand_types: Operands) -> Any:
        return jax.tree.structure(self._types(op, operand_types))

    def bind(self, op: Op, operands: Operands) -> Results:
        names = tuple(name for name, x in operands._asdict().items() if x is not None)
        arrays = self._primitive.bind(*present(operands), op=op, names=names)
        structure = self._structure(op, jax.tree.map(jax.typeof, operands))
        results: Results = structure.unflatten(arrays)
        return results

    def def_batching(self, rule: Rule) -> None:
        """`rule(op, operands, their batch axes)` gives the results, and their batch axes."""

        def batch(
            axis_data: object,
            arrays: Sequence[Array],
            axes: Sequence[int | None],
            *,
            op: Op,
            names: Sequence[str],
        ) -> tuple[list[Array], list[int | None]]:
            operands = self._named(names, arrays)
            if not present(axes):
                flat = jax.tree.leaves(self.bind(op, operands))
                return flat, [None] * len(flat)
            results, result_axes = rule(op, operands, self._named(names, axes))
            return jax.tree.leaves(results), _leaves_matching(results, result_axes)

        batching.fancy_primitive_batchers[self._primitive] = batch

    def def_jvp(self, rule: Rule) -> None:
        """`rule(op, primals, tangents)` gives the results and their tangents. None is zero."""

        def jvp(
            primals: Sequence[Array], tangents: Sequence[object], *, op: Op, names: Sequence[str]
        ) -> tuple[list[Array], list[object]]:
            given = self._named(names, _zeros_as_none(tangents))
            results, result_tangents = rule(op, self._named(names, primals), given)
            flat = jax.tree.leaves(results)
            found = (
                _leaves_matching(results, result_tangents)
                if result_tangents
                else [None] * len(flat)
            )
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
            op, names = call.params["op"], call.params["names"]
            structure = self._structure(op, self._named(names, [x.aval for x in call.invars]))
            return [True] * len(call.invars), call.replace(
                params={"op": rule(op, structure.unflatten(used)), "names": names},
                outvars=list(itertools.compress(call.outvars, used)),
            )

        partial_eval.dce_rules[self._primitive] = drop

    def def_transpose(self, linear: Sequence[str], rule: Rule) -> None:
        """Defines the JVP and transpose of a primitive that is linear in each operand of `linear`.

        The primitive must have one result, and its other operands are treated as constants.
        `rule(op, cotangent, name, type, operands)` gives the cotangent of the operand that has this
        name and type. That operand is None in `operands`.
        """

        def jvp(op: Op, primals: Operands, tangents: Operands) -> tuple[Results, Results | None]:
            results = self.bind(op, primals)
            terms = [
                self.bind(op, primals._replace(**{name: tangent}))
                for name in linear
                if (tangent := getattr(tangents, name)) is not None
            ]
            if not terms:
                return results, None
            return results, jax.tree.map(lambda *xs: functools.reduce(operator.add, xs), *terms)

        def transpose(
            cotangents: Sequence[object], *arrays: Any, op: Op, names: Sequence[str]
        ) -> list[Array | None]:
            (cotangent,) = _zeros_as_none(cotangents)
            known = self._named(names, [None if ad.is_undefined_primal(x) else x for x in arrays])
            return [
                rule(op, cotangent, name, x.aval, known)
                if cotangent is not None and ad.is_undefined_primal(x)
                else None
                for name, x in zip(names, arrays, strict=True)
            ]

        self.def_jvp(jvp)
        ad.primitive_transposes[self._primitive] = transpose


def shared_axes(axis: int, operand: ShapedArray, result: Array) -> list[int]:
    """The axes besides `axis` along which the operand was broadcast to the shape of the result."""
    return [d for d, size in enumerate(operand.shape) if d != axis and size != result.shape[d]]


def sum_over(axes: Sequence[int], x: Array) -> Array:
    """The transpose of a broadcast along `axes`."""
    return x.sum(axes, keepdims=True) if axes else x


def _zeros_as_none(tangents: Sequence[Any]) -> list[Array | None]:
    return [None if isinstance(tangent, ad.Zero) else tangent for tangent in tangents]


def _leaves_matching(results: object, others: object) -> list[Any]:
    """For each array in `results`, the entry at the same place in `others`.

    `jax.tree.leaves(others)` would drop the entries that are None, which here mean "not batched" or
    "zero tangent" and must keep their place.
    """
    structure: Any = jax.tree.structure(results)
    return list(structure.flatten_up_to(others))
