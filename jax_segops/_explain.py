"""Tells users, tests and benchmarks how calls run."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jax_segops import _dispatch, _extensions
from jax_segops._core.primitive import LoweringContext, custom_call, observers
from jax_segops._core.shapes import ShapedArray

# The name of a function or of a custom call, in the text of a program.
_SYMBOL = r'@(?:"[^"]*"|[\w.$]+)'


class Explanation(NamedTuple):
    operation: str
    uses_kernel: bool
    reason: str


class Explanations(list[Explanation]):
    def __repr__(self) -> str:
        rows = [(each.operation, "yes" if each.uses_kernel else "no", each.reason) for each in self]
        rows.insert(0, ("operation", "kernel", "reason"))
        width = max(len(row[0]) for row in rows)
        return "\n".join(f"{name:{width}}  {kernel:6}  {reason}" for name, kernel, reason in rows)


def explain(fun: Callable[..., object], /, *args: Any, **kwargs: Any) -> list[Explanation]:
    """Says whether each operation of this package in `fun` gets a kernel, and why.

    It traces and lowers `fun` as `jax.jit` would, for the default backend, and runs nothing. A
    function may take several operations, and a backward pass adds its own.

    Args:
        fun: Any function that `jax.jit` takes, or one that is jitted already.
        args: Its arguments. Arrays may be `jax.ShapeDtypeStruct`s. Other values, such as Python
            numbers and strings, stay static.
        kwargs: Its keyword arguments, likewise.

    Returns:
        A list of named tuples `(operation, uses_kernel, reason)` in the order of the program, which
        prints as a table. `reason` names the kernel's strategy, or says why plain JAX runs. It also
        says whether the rows that `take` and `weights` stand for are built. Its wording may change.

    Examples:
        >>> data, ids = jnp.ones(5), jnp.array([0, 0, 1, 2, 2])
        >>> explain(lambda x: segment_mean(x, ids, 3, implementation="xla"), data)
        operation  kernel  reason
        sum        no      implementation="xla" asks for it
        count      no      implementation="xla" asks for it
    """
    if not callable(fun):
        raise TypeError(f"fun must be a function, got {type(fun).__name__}. Pass it uncalled.")
    tree: Any
    leaves, tree = jax.tree.flatten((args, kwargs))
    arrays = {i: x for i, x in enumerate(leaves) if _is_array(x)}

    # JAX has cached nothing for this new function, so it lowers each operation again.
    def call(traced: dict[int, jax.Array]) -> object:
        args, kwargs = tree.unflatten(traced.get(i, x) for i, x in enumerate(leaves))
        return fun(*args, **kwargs)

    traced = jax.jit(call).trace(arrays)
    found: dict[str, Explanation] = {}

    # JAX lowers equal calls only once. So each leaves a mark in the program, which gets copied.
    def mark(op: Any, context: LoweringContext) -> None:
        name = f"jax_segops_explained_{len(found)}"
        custom_call(name, [], [ShapedArray((), np.uint8)], {}, None)
        found[f"@{name}"] = _explanation(op.name, context)

    with _observing(mark):
        program = traced.lower().as_text()
    bodies = dict(re.findall(rf"(?ms)^  func\.func \w+ ({_SYMBOL})(.*?)^  }}", program))

    def explanations_in(function: str) -> Iterator[Explanation]:
        for symbol in re.findall(_SYMBOL, bodies.get(function, "")):
            yield from [found[symbol]] if symbol in found else explanations_in(symbol)

    return Explanations(explanations_in("@main"))


def _is_array(x: object) -> bool:
    return hasattr(x, "shape") and hasattr(x, "dtype") and not isinstance(x, type | np.generic)


def _explanation(operation: str, context: LoweringContext) -> Explanation:
    notes, runs = [], context.runs
    for plan, _, _, kernels in runs:
        notes += [strategy or "the kernel has one strategy" for _, strategy in kernels]
        notes += [plan.why_plain] if plan.why_plain else plan.steps()
    if runs and operation != "count" and context.operand_types.keys() & {"take", "weights"}:
        is_built = any(run.plan.builds_rows for run in runs)
        notes.append("the rows are built" if is_built else "the rows are not built")
    reason = "; ".join(dict.fromkeys(notes)) or "the call is empty"
    return Explanation(operation, any(run.kernels for run in runs), reason)


@contextlib.contextmanager
def _observing(observer: Callable[[Any, LoweringContext], None]) -> Iterator[None]:
    token = observers.set((*observers.get(), observer))
    try:
        yield
    finally:
        observers.reset(token)


def strategies() -> list[str]:
    cpu = _extensions.EXTENSIONS["cpu"].module
    return sorted({name for names in cpu.kernels.values() for name in names}) if cpu else []


@contextlib.contextmanager
def watch(strategy: str | None = None) -> Iterator[list[_dispatch.Run]]:
    """For tests and benchmarks: lists the runs of all that is compiled inside it.

    It can also force a strategy of the CPU kernels. Wrap a function in a new `jax.jit` to have it
    compiled again.
    """
    if strategy is not None and strategy not in strategies():
        raise ValueError(f"strategy must be one of {strategies()}, got {strategy!r}.")
    runs: list[_dispatch.Run] = []
    token = _dispatch.forced_strategy.set(strategy)
    try:
        with _observing(lambda _, context: runs.extend(context.runs)):
            yield runs
    finally:
        _dispatch.forced_strategy.reset(token)
