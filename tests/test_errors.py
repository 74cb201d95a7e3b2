import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import ShapeDtypeStruct as Shape
from processes import ROOT

import jax_segops as so

DATA, IDS = np.ones((4, 2), np.float32), np.zeros(4, np.int32)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda ids: so.segment_argmax(DATA, ids), "num_segments"),
        (lambda ids: so.segment_argmax(DATA, IDS, ids[0]), "num_segments"),
        (lambda ids: so.nonzero(ids), "size"),
        (lambda ids: so.nonzero(DATA, size=ids[0]), "size"),
    ],
)
def test_traced_sizes(call, name):
    with pytest.raises(jax.errors.ConcretizationTypeError, match=f"`{name}` must be static"):
        jax.jit(call)(IDS)


@pytest.mark.parametrize(
    ("call", "shape", "message"),
    [
        (lambda x: so.segment_argmax(x, x, 1), (2**31,), r"at most 2\*\*31 - 1 entries along axis"),
        (lambda x: so.nonzero(x, size=1), (2**31 + 1,), "an index into a must fit int32"),
        (lambda x: so.flatnonzero(x, size=1), (2**16, 2**16), "an index into a must fit int32"),
        (
            lambda x: so.argwhere(x, size=1, return_count=True),
            (2**16, 2**15),
            "count of a must fit",
        ),
    ],
)
def test_limits_are_refused_from_shapes_alone(call, shape, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(call, Shape(shape, np.int8))


def test_native_needs_kernels_and_static_shapes():
    find = jax.jit(lambda a: so.nonzero(a, size=1, implementation="native"))
    with pytest.raises(RuntimeError, match="no kernels for this platform"):
        jax.export.export(find, platforms=["tpu"])(DATA)
    with pytest.raises(ValueError, match="needs static shapes"):
        jax.export.export(find)(Shape(jax.export.symbolic_shape("n"), np.int8))


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        (np.float16, -1e9),
        (np.float16, 10**5),
        (np.float32, np.float64(1e300)),
        (jnp.float8_e4m3fn, 1e3),
    ],
)
def test_a_finite_fill_value_must_stay_finite(dtype, fill):
    data = DATA.astype(dtype)
    for call in [
        functools.partial(so.segment_max, data, IDS, 2),
        functools.partial(so.segment_mean, data, IDS, 2),
        functools.partial(so.segment_std, data, IDS, 2),
        functools.partial(so.top_k, data, 3),
        functools.partial(so.compress, IDS, data, size=2),
    ]:
        with pytest.raises(ValueError, match="fill_value must fit the result's dtype"):
            call(fill_value=fill)


def test_fill_values_at_the_limits():
    for fill in (-65504, -65519.0, -np.inf):
        assert so.segment_max(np.float16([1]), IDS[:1], 2, fill_value=fill)[1] == np.float16(fill)
    for dtype, fill in [(np.float32, 10**400), (np.complex64, 1e300j)]:
        with pytest.raises(ValueError, match="fill_value must fit"):
            so.segment_mean(DATA.astype(dtype), IDS, 2, fill_value=fill)


class Tensor:
    """Stands for the arrays of another library, such as PyTorch."""

    def __array__(self, dtype=None, copy=None):
        return np.int64([2**40])


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (Tensor(), "with np.asarray"),
        ([1, 2], "with np.asarray"),
        (np.ones(4, ">f4" if np.little_endian else "<f4"), "newbyteorder"),
        (np.array(["1"]), "with astype"),
        ({"nodes": DATA}, "jax.tree.map"),
        (None, "Pass a JAX or NumPy array"),
    ],
    ids=["tensor", "list", "byte order", "strings", "dict", "None"],
)
def test_the_advice_suits_what_was_given(data, advice):
    with pytest.raises(TypeError, match=f"^data must be an array .*{advice}"):
        so.segment_sum(data, IDS, 1)


@pytest.mark.parametrize("function", [so.argsort, so.sort])
def test_several_sort_keys_lead_to_the_recipe(function):
    with pytest.raises(TypeError, match=r"^a must be an array .* in docs/recipes\.md") as error:
        function((DATA, DATA))
    assert "stack" not in str(error.value)
    heading = str(error.value).split('"')[1]
    assert f"## {heading}\n" in (ROOT / "docs" / "recipes.md").read_text("utf-8")


@pytest.mark.parametrize("value", [1, 2**40])
def test_a_vast_broadcast_is_refused_without_being_read(value):
    vast = np.broadcast_to(np.int64(value), (2**40,))
    for call in [
        lambda: so.segment_sum(vast, vast, 1),
        lambda: so.segment_max(1.0, vast),
        lambda: so.segment_sum(DATA, vast, 1),
        lambda: so.segment_sum(DATA, lengths=vast),
        lambda: so.segment_sum(DATA, lengths=IDS, take=vast),
        lambda: so.top_k(vast, 1),
        lambda: so.flatnonzero(vast),
    ]:
        with pytest.raises(ValueError, match=" must "):
            call()
