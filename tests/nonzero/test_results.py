import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from oracle import assert_same

import jax_segops as so


def check(a, size, implementation, fill=-1):
    options = {"size": size, "fill_value": fill, "implementation": implementation}
    assert_same(so.nonzero(a, return_count=True, **options), oracle.nonzero(a, size, fill))


@pytest.mark.parametrize("dtype", inputs.DTYPES + inputs.NARROW_DTYPES, ids=str)
def test_dtypes(dtype, implementation):
    if dtype in inputs.NARROW_DTYPES:
        a = inputs.every_value(dtype)
    else:
        a = inputs.values(np.random.default_rng(0), 1500, dtype)
    with jax.enable_x64(dtype.itemsize == 8):
        check(a, len(a), implementation)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, np.float32, np.float64])
def test_subnormals_that_were_computed_in_the_same_jit(dtype, implementation, x64):
    # It is the optimiser that turns tests of bits into comparisons of floats.
    @jax.jit(compiler_options={"xla_backend_optimization_level": 3})
    def find(x):
        y = -x
        ids = jnp.zeros(len(x), int)
        options = {"implementation": implementation}
        return y, so.nonzero(y, size=99, **options), so.segment_argmin(y, ids, 1, **options)

    y, found, lowest = find(np.tile(np.array([0, jnp.finfo(dtype).smallest_subnormal], dtype), 50))
    assert_same(
        (found, lowest),
        (oracle.nonzero(y, 99)[0], oracle.segment_arg(y, [0] * 100, 1, smallest=True)),
    )


@pytest.mark.parametrize("part", [np.float32, np.float64])
def test_complex(part, implementation, x64):
    parts = np.array([0, -0.0, np.finfo(part).smallest_subnormal, np.nan, 1], part)
    pairs = np.stack(np.meshgrid(parts, parts), -1)
    check(pairs.view(f"c{2 * parts.itemsize}")[..., 0], 25, implementation)


@pytest.mark.parametrize("shape", [(0,), (3, 0), (1,), (7, 1, 5), (2,) * 9, (3, 70_000), (9000, 3)])
@pytest.mark.parametrize("size", [0, 11, 30_000])
def test_shapes_and_sizes(shape, size, implementation):
    a = np.random.default_rng(0).random(shape) < 0.1
    check(a, size, implementation, fill=tuple(range(-len(shape), 0)))


@pytest.mark.parametrize("name", ["nonzero", "flatnonzero", "argwhere"])
@pytest.mark.parametrize("options", [{}, {"size": 2}, {"size": 6, "fill_value": 9}], ids=str)
def test_same_as_jax_numpy(name, options, implementation):
    a = jnp.array([[0, 3, 0], [1, 0, 2]])
    result = getattr(so, name)(a, implementation=implementation, **options)
    assert_same(result, getattr(jnp, name)(a, **options))


@pytest.mark.parametrize("name", ["flatnonzero", "argwhere"])
@pytest.mark.parametrize("scalar", [0, 5])
def test_scalars(name, scalar):
    assert_same(getattr(so, name)(scalar), getattr(np, name)(scalar).astype(np.int32))


@pytest.mark.parametrize("name", ["flatnonzero", "argwhere"])
def test_count_shows_overflow(name, implementation):
    a = jnp.ones((2, 3))
    result, count = getattr(so, name)(a, size=2, return_count=True, implementation=implementation)
    assert (len(result), count) == (2, 6)


def test_traced_fill_per_axis(implementation):
    @jax.jit
    def find(fill):
        return so.argwhere(
            jnp.eye(1, 2), size=2, fill_value=(fill, 7), implementation=implementation
        )

    assert find(np.int8(-3)).tolist() == [[0, 0], [-3, 7]]


def test_a_float_fill_gives_floats(implementation):
    result = so.flatnonzero(jnp.arange(2), size=2, fill_value=np.nan, implementation=implementation)
    assert_same(result, np.float32([1, np.nan]))
