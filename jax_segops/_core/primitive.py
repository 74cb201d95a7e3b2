"""JAX primitives whose operands and results have names, and may be absent.

Defining a primitive takes parts of JAX that may change in any release. Operations use this class
instead, so that such a change is dealt with in one place.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import jax
from jax import Array
from jax.extend.core import JaxprEqn, Primitive
from jax.interpreters import ad, batching, partial_eval, xla

from jax_segops._core import lowering
from jax_segops._core.shapes import present

Op = TypeVar("Op")
Operands = TypeVar("Operands")
Results = TypeVar("Results")

# The arguments of a rule are untyped, because JAX passes other things in place of the arrays, such
# as their types or batch axes.
Rule = Callable[..., Any]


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
        per_device: Callable[[lowering.LoweringContext, Op, Operands], Results],
    ) -> None:
        self._types = types
        self._primitive = primitive = Primitive(name)
        primitive.multiple_results = True
        primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
        primitive.def_abstract_eval(
            lambda *avals, op, tree: jax.tree.leaves(types(op, tree.unflatten(avals)))
        )

        def run(
            context: lowering.LoweringContext, *arrays: Array, op: Op, tree: Any
        ) -> list[Array]:
            return jax.tree.leaves(per_device(context, op, tree.unflatten(arrays)))

        lowering.register_lowering(primitive, run)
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
        the operand of this name. `rule(op, cotangent, name, type, operands)` gives the cotangent of
        an operand in which the primitive is linear. That operand is None in `operands`.
        """

        def jvp(
            primals: Sequence[Array], tangents: Sequence[object], *, op: Op, tree: Any
        ) -> tuple[list[Array], list[object]]:
            (result,) = self._primitive.bind(*primals, op=op, tree=tree)
            named = zip(lowering.field_names(tree), _zeros_as_none(tangents), strict=True)
            terms = [
                change(op, tree.unflatten(primals), name, tangent)
                for name, tangent in named
                if tangent is not None
            ]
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
                for name, x in zip(lowering.field_names(tree), arrays, strict=True)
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
