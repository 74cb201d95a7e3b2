"""Argument checks shared by the public functions.

Each error message names the argument, the value that it got, and the fix.
"""

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer
from jax.extend.core import concrete_or_error
from jax.typing import ArrayLike

from jax_segops._core.shapes import DType, Shape, ShapedArray, broadcasts_to, exceeds_int32

Implementation = Literal["native", "xla"] | None
Mode = jax.lax.GatherScatterMode | str | None
OutSharding = jax.sharding.NamedSharding | jax.sharding.PartitionSpec | None
# Unlike a JAX array, these are never traced, so their values can be checked.
OnHost = int | float | complex | np.generic | np.ndarray
_T = TypeVar("_T")
_Static = ParamSpec("_Static")
# An eager call is compiled for the values of these types, and for the ints of these names.
_OPTION_TYPES = (type(None), bool, str)
_INTEGERS = ("num_segments", "size", "k", "axis", "ddof", "fill_value")


def always_jitted(
    function: Callable[Concatenate[Any, _Static], _T],
) -> Callable[Concatenate[object, _Static], _T]:
    """Compiles `function(pytree of arrays, *static arguments)`, even under `disable_jit`.

    `jax_debug_nans` and `jax_debug_infs` then see only its results.
    """

    # To trace a NaN to its source, JAX calls this again with the arguments as they were given.
    def on_arrays(arrays: object, static: Any) -> _T:
        return function(jax.tree.map(jnp.asarray, arrays), *static)  # type: ignore[call-arg]

    on_arrays.__name__ = function.__name__
    compiled: Callable[..., _T] = jax.jit(on_arrays, static_argnums=1, inline=True)

    def run(arrays: object, /, *static: _Static.args, **_: _Static.kwargs) -> _T:
        if not jax.config.jax_disable_jit:  # type: ignore[attr-defined]
            return compiled(arrays, static)
        with jax.disable_jit(False):
            return compiled(arrays, static)

    return run


def quick_when_eager(function: Callable[_Static, _T]) -> Callable[_Static, _T]:
    """Runs a public function's checks under `jit` too, so that a repeated call skips them.

    That suits a call whose arguments are JAX arrays and plain options. All others, and any call
    that fails in this way, go to `function` itself, so results and errors are its own. The price is
    that each way of writing a call is compiled on its own.
    """
    names = list(inspect.signature(function).parameters)
    # The key says which arguments a call has, and their types. None stands for `function`.
    compiled: dict[tuple[object, ...], Callable[..., _T] | None] = {}

    def compile_for(
        args: tuple[object, ...], kwargs: dict[str, object]
    ) -> Callable[..., _T] | None:
        given = dict(zip(names, args, strict=False)) | kwargs
        static = [n for n, x in given.items() if isinstance(x, Tracer) or not isinstance(x, Array)]
        # Any other number stands for an array, whose values must not be compiled in.
        if all(type(given[n]) in _OPTION_TYPES + (int,) * (n in _INTEGERS) for n in static):
            return jax.jit(function, static_argnames=set(static) & set(names), inline=True)
        return None

    @functools.wraps(function)
    def run(*args: _Static.args, **kwargs: _Static.kwargs) -> _T:
        # Only the usual fill values are worth a program of their own.
        if type(fill := kwargs.get("fill_value")) is int and fill not in (0, -1):
            return function(*args, **kwargs)
        key = (*map(type, args), *kwargs, *map(type, kwargs.values()))
        if key not in compiled:
            compiled[key] = compile_for(args, kwargs)
        if (jitted := compiled[key]) is not None:
            try:
                return jitted(*args, **kwargs)
            except jax.errors.ConcretizationTypeError:  # A size depends on an array's values.
                compiled[key] = None
            except (TypeError, ValueError):
                pass
        return function(*args, **kwargs)

    return run


def index_dtype() -> DType:
    return np.dtype(jax.dtypes.canonicalize_dtype(np.int64))


def array(
    name: str,
    value: Any,
    narrow: Callable[[Any], Any] | None = None,
    if_several: str = "use jnp.stack",
) -> tuple[ArrayLike, ShapedArray]:
    """`value` in a form that `jax.jit` takes, and its type.

    Without x64, JAX would wrap integers that need 64 bits around to 32, so these are refused. An
    argument that need not keep them exactly can pass `narrow`, which converts them instead.
    `if_several` is the advice for a list or tuple of arrays.
    """
    if (unwrap := getattr(value, "__jax_array__", None)) is not None:
        value = unwrap()
    if (limits := _limits_exceeded(value)) is not None:
        if narrow is None:
            raise ValueError(
                f"{name} must fit {limits.dtype} while x64 is off, got integers from "
                f"{np.min(stored(value))} to {np.max(stored(value))}. Enable jax_enable_x64, "
                "or rescale them."
            )
        value = np.broadcast_to(narrow(stored(value)), np.shape(value))
    try:
        aval = jax.typeof(value)
    except TypeError:
        aval = None
    if not isinstance(aval, ShapedArray) or not isinstance(aval.dtype, np.dtype):
        given = getattr(value, "dtype", None)
        what = type(value).__name__ + ("" if given is None else f" of dtype {given}")
        advice = _advice(value, if_several)
        raise TypeError(f"{name} must be an array of numbers or bools, got {what}. {advice}.")
    return value, aval


def _advice(value: Any, if_several: str) -> str:
    """How to make an array of `value`. NumPy keeps the wide integers that `jnp.asarray` wraps."""
    if isinstance(value, Array):
        return "Convert it with jax.random.key_data"
    if isinstance(value, np.ndarray | np.generic):
        return "Convert it with astype" + (
            "" if value.dtype.isnative else '(x.dtype.newbyteorder("="))'
        )
    if hasattr(value, "__array__") or isinstance(value, range):
        return "Convert it with np.asarray"
    if isinstance(value, list | tuple):
        return f"If it holds numbers, convert it with np.asarray. If it holds arrays, {if_several}"
    if value is None or jax.tree_util.all_leaves([value]):
        return "Pass a JAX or NumPy array"
    return "To make a call for each of its arrays, use jax.tree.map"


def stored(value: Any) -> Any:
    """A NumPy array without the repeats of a broadcast, which may be too many to read."""
    if isinstance(value, np.ndarray) and 0 in value.strides:
        return value[tuple(slice(None if step else 1) for step in value.strides)]
    return value


def _limits_exceeded(value: object) -> "np.iinfo[Any] | None":
    """The range of the type to which JAX would narrow integers on the host, if they exceed it."""
    if not isinstance(value, int | np.integer | np.ndarray) or index_dtype() == np.int64:
        return None
    dtype = np.dtype(np.int64) if isinstance(value, int) else value.dtype
    if dtype.kind not in "iu" or dtype.itemsize < 8 or np.size(value) == 0:
        return None
    limits, numbers = np.iinfo(f"{dtype.kind}4"), stored(value)
    return None if limits.min <= np.min(numbers) and np.max(numbers) <= limits.max else limits


def concrete(name: str, value: _T) -> _T:
    """Returns `value`, or raises an error saying that `name` must be static if it is traced.

    `value` is either the argument `name` itself, or the array that its default is computed from.
    """
    advice = f"`{name}` must be static. Pass a Python int, or list it in static_argnames."
    known: _T = concrete_or_error(None, value, advice)
    return known


def integer(name: str, value: Any) -> int:
    if type(value) is int:
        return value
    value = concrete(name, value)
    if not isinstance(value, bool):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{name} must be an integer, got {value!r}. Pass a Python int.")


def length(name: str, value: Any) -> int:
    """Checks the length of a result, which is a static integer or a symbolic size."""
    if not jax.export.is_symbolic_dim(value):
        value = integer(name, value)
        if value < 0:
            raise ValueError(f"{name} must not be negative, got {value}. Pass zero or more.")
    return value  # type: ignore[no-any-return]


def check_rows(name: str, rows: int) -> None:
    """The kernels number the rows along an axis with int32."""
    if exceeds_int32(rows):
        raise ValueError(
            f"{name} must have at most 2**31 - 1 entries along axis, got {rows}. Split the call."
        )


def axis(value: object, name: str, shape: Shape) -> int:
    """Checks that `value` is an axis of the array `name`, and returns it as non-negative."""
    if value is None:
        raise TypeError(
            f"axis must be an integer, got None. To treat all of {name} as one axis, use ravel."
        )
    number = integer("axis", value)
    if not shape:
        raise ValueError(f"{name} must have an axis, got a scalar. Use jnp.atleast_1d.")
    if not -len(shape) <= number < len(shape):
        raise ValueError(
            f"axis must be from {-len(shape)} to {len(shape) - 1} for {name} of shape {shape}, "
            f"got {number}."
        )
    return number % len(shape)


def check_broadcast(name: str, x: Array, of: str, shape: Shape) -> None:
    if not broadcasts_to(x.shape, shape):
        lacks_last_axes = x.shape == shape[: x.ndim]
        advice = f"Add the last axes, as in {name}[..., None]" if lacks_last_axes else "Reshape it"
        raise ValueError(
            f"{name} must broadcast to the shape {shape} of {of}, got shape {x.shape}. {advice}."
        )


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be a static bool, got {value!r}. Pass True or False.")
    return bool(value)


def bucket_size(value: Any) -> None:
    """Checks an argument that `jax.ops` has, and that our sums are accurate without."""
    if value is None or jax.export.is_symbolic_dim(value):
        return
    if integer("bucket_size", value) < 1:
        raise ValueError(f"bucket_size must be positive or None, got {value}.")


def implementation(value: object) -> Implementation:
    if value is not None and (not isinstance(value, str) or value not in ("native", "xla")):
        raise ValueError(f'implementation must be "native", "xla" or None, got {value!r}.')
    return value  # type: ignore[return-value]


def fill_value(value: Any, dtype: DType) -> ArrayLike:
    """Checks a fill value, and returns a scalar that the caller can convert to `dtype`.

    Only Python and NumPy values are checked for their range, since a JAX array may be traced.
    """
    if type(value) is int:
        return _convert_fill_value(value, dtype)
    on_host = isinstance(value, OnHost)
    if type(value) is not float:
        value, aval = array("fill_value", value, narrow=lambda x: x)  # Its range is checked below.
        if aval.shape:
            raise ValueError(
                f"fill_value must be a scalar, got shape {aval.shape}. "
                "Pass one number, or to a nonzero function a tuple with one per axis."
            )
        is_integer = aval.dtype == np.bool_ or jnp.issubdtype(aval.dtype, jnp.integer)
        is_float = jnp.issubdtype(aval.dtype, jnp.floating)
        suits = is_integer or (is_float and (on_host or jnp.issubdtype(dtype, jnp.floating)))
        if not suits and dtype.kind != "c":
            raise TypeError(
                f"fill_value must suit the result's dtype {dtype}, got dtype {aval.dtype}. "
                "Convert it with astype."
            )
    return _convert_fill_value(value, dtype) if on_host else value


def rounded_fill_value(value: Any, dtype: DType) -> ArrayLike:
    """Rounds numbers on the host to an inexact `dtype`, in which finite ones must stay finite."""
    is_vast = type(value) is int and abs(value) > sys.float_info.max
    exact = np.asarray(np.inf if is_vast else float(value) if type(value) is int else value)
    with np.errstate(over="ignore"):
        rounded = exact.astype(dtype)
    overflows = np.isfinite(exact) & ~np.isfinite(rounded)
    lacks_infinity = np.isinf(exact) & np.isnan(rounded)
    if is_vast or (overflows | lacks_infinity).any():
        reason = ", which has no infinity" if np.isnan(rounded).any() else ""
        raise ValueError(
            f"fill_value must fit the result's dtype {dtype}{reason}; got {value!r}. "
            f"Pass a number up to {float(jnp.finfo(dtype).max):g} in size."
        )
    return rounded


def _convert_fill_value(value: Any, dtype: DType) -> ArrayLike:
    if jnp.issubdtype(dtype, jnp.inexact):
        return rounded_fill_value(value, dtype)
    number = value if isinstance(value, int | float) else value.item()
    low, high = (0, 1) if dtype == np.bool_ else (jnp.iinfo(dtype).min, jnp.iinfo(dtype).max)
    if not (low <= number <= high and number == int(number)):
        raise ValueError(
            f"fill_value must fit the result's dtype {dtype}, got {value!r}. "
            f"Pass an integer from {low} to {high}."
        )
    return np.asarray(int(number), dtype)
