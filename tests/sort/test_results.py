"""NumPy is the reference, since it keeps subnormals apart. JAX's namesakes are for the rest."""

import functools

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from meshes import BOTH, check, put
from oracle import assert_same

import jax_segops as so


def comparable(x):
    with np.errstate(invalid="ignore"):
        return oracle.comparable(x)


def assert_sorts(x, axis, implementation):
    options = {"axis": axis, "implementation": implementation}
    order = np.argsort(comparable(x), axis, stable=True)
    # The largest come first if the reversed array is sorted, and read from its end.
    from_the_end = np.argsort(np.flip(comparable(x), axis), axis, stable=True)
    values = np.take_along_axis(x, order, axis)
    found = jax.jit(
        lambda x: [
            f(x, descending=d, **options) for f in (so.argsort, so.sort) for d in (False, True)
        ]
    )(x)
    descending = x.shape[axis] - 1 - np.flip(from_the_end, axis)
    assert_same(found, [order, descending, values, np.flip(values, axis)])


@pytest.mark.parametrize("dtype", inputs.DTYPES)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((70_001,), 0), ((5, 501), -1), ((30, 7, 2), 1), ((4, 300), 0), ((3, 1), 1), ((0, 3), 0)],
)
def test_sorts_are_stable_and_keep_all_bits(shape, axis, dtype, implementation, x64):
    assert_sorts(inputs.values(np.random.default_rng(0), shape, dtype), axis, implementation)


@pytest.mark.parametrize("dtype", inputs.NARROW_DTYPES)
def test_every_value_of_a_narrow_type(dtype, implementation, x64):
    x = np.random.default_rng(0).permutation(np.tile(inputs.every_value(dtype), 2))
    assert_sorts(x, 0, implementation)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_whose_high_bytes_only_repeat_the_sign(dtype, x64):
    rng, sizes = np.random.default_rng(0), [1, 127, 128, 129, 256, 257, 2**15, 2**23 + 1, 2**30]
    ranges = [(-low, high) for low in sizes for high in [0, *sizes]]
    x = np.stack([np.append(rng.integers(low, high, 600), [low, high]) for low, high in ranges])
    assert_sorts(x.astype(dtype), 1, "native")


@pytest.mark.always
@pytest.mark.parametrize("dtype", [jnp.int2, jnp.uint2])
def test_integers_of_two_bits(dtype, implementation):
    x = np.random.default_rng(0).integers(0, 4, 3000).astype(dtype)
    assert so.sort(x, implementation=implementation).tolist() == sorted(x.tolist())


def test_unique_of_a_constant_needs_no_size_under_jit():
    assert jax.jit(lambda: so.unique(np.array([1, 1, 0])))().tolist() == [0, 1]


def tied(shape, dtype):
    """Few distinct values, among them NaN and both zeros, but no subnormals."""
    rng, choices = np.random.default_rng(0), [0.0, -0.0, 1, -2, 3]
    if np.dtype(dtype).kind not in "fc":
        return rng.choice(choices, shape).astype(int).astype(dtype)
    x = rng.choice([*choices, np.nan, np.inf], shape).astype(dtype)
    if x.dtype.kind == "c":
        x.imag = rng.choice([*choices, np.nan], shape)
    return x


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("name", ["argsort", "sort"])
@pytest.mark.parametrize(("dtype", "axis"), [("c8", 0), ("c8", 1), ("f4", None)])
def test_as_in_jax_numpy(name, dtype, axis, descending, implementation):
    x, options = tied((3, 200), dtype), {"axis": axis, "descending": descending}
    found = getattr(so, name)(x, implementation=implementation, **options)
    assert_same(found, getattr(jnp, name)(x, **options))


@pytest.mark.parametrize("size", [None, 0, 3, 400])
@pytest.mark.parametrize(
    ("shape", "axis"), [((9, 20), None), ((300, 3), 0), ((2, 50, 2), -2), ((40, 19), 0), ((), None)]
)
@pytest.mark.parametrize("dtype", ["bool", "i1", "u4", "f4", "c8"])
def test_unique_as_in_jax_numpy(shape, axis, dtype, size, implementation):
    x = tied(shape, dtype)
    if shape == (40, 19):  # Only the columns of a later pass tell these rows apart.
        x[:, :12] = x[:1, :12]
    for options in [{}, {"equal_nan": False, "fill_value": 1}]:
        found = so.unique(
            x, True, True, True, axis, size=size, implementation=implementation, **options
        )
        assert_same(found, jnp.unique(x, True, True, True, axis, size=size, **options))


def test_unique_keeps_subnormals_apart(implementation):
    x = np.float32([1e-45, 0, -1e-45, -0.0, 1e-45])
    found = so.unique(x, return_inverse=True, size=3, implementation=implementation)
    assert_same(found, (x[[2, 1, 0]], np.int32([2, 1, 0, 1, 2])))


def test_keys_that_do_not_fit_get_ids_that_are_dropped(implementation):
    keys = np.int32([9, -4, 9, 7, 100])
    _, ids = so.unique(keys, return_inverse=True, size=2, implementation=implementation)
    assert ids.tolist() == [2, 0, 2, 1, 3]
    assert so.segment_sum(keys, ids, 2).tolist() == [-4, 7]


@pytest.mark.parametrize(
    ("shape", "size", "expected"),
    [
        ((0,), None, [[], [], [], []]),
        ((0, 2), 2, [[[7, 7], [7, 7]], [0, 0], [], [0, 0]]),
        ((3, 0), 2, [[[], []], [0, 0], [0, 0, 0], [3, 0]]),
    ],
)
def test_unique_of_empty_arrays(shape, size, expected, implementation):
    options = {"size": size, "fill_value": 7, "implementation": implementation}
    found = so.unique(np.zeros(shape, np.int32), True, True, True, 0, **options)
    assert [x.tolist() for x in found] == expected


@pytest.mark.parametrize("dtype", ["f4", "c8"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sort", {"axis": 0, "descending": True}),
        ("unique", {"size": 9}),
        ("unique", {"axis": 0, "size": 40, "fill_value": 0}),
    ],
)
def test_derivatives_as_in_jax_numpy(name, options, dtype, implementation):
    rng = np.random.default_rng(0)
    x, tangent = (inputs.whole_numbers(rng, (30, 2), dtype) for _ in "xt")

    def derivatives(function):
        result, pull_back = jax.vjp(function, x)
        cotangent = jnp.arange(result.size).reshape(result.shape).astype(dtype)
        return jax.jvp(function, (x,), (tangent,)), pull_back(cotangent)

    ours = functools.partial(getattr(so, name), implementation=implementation, **options)
    expected = derivatives(functools.partial(getattr(jnp, name), **options))
    jax.tree.map(np.testing.assert_array_equal, derivatives(ours), expected)


def test_unique_without_a_size_has_a_gradient():
    """That of `jax.numpy` is zero then."""
    assert jax.grad(lambda x: so.unique(x)[0])(jnp.array([2.0, 1, 1])).tolist() == [0, 1, 0]


def everything(module, x, **options):
    return (
        module.argsort(x, 0, **options),
        module.sort(x, 0, descending=True, **options),
        module.unique(x, True, True, True, 0, size=5, **options),
    )


@pytest.mark.parametrize("axis", [0, 2])
def test_vmap(axis, implementation):
    x, ours = (
        tied((6, 30, 3), "i4"),
        functools.partial(everything, so, implementation=implementation),
    )
    assert_same(jax.vmap(ours, axis)(x), jax.vmap(functools.partial(everything, jnp), axis)(x))


def test_symbolic_sizes_that_may_be_zero():
    def call(x):
        return so.sort(x[1:], 0, implementation="xla"), *so.unique(
            x[1:], True, True, True, 0, size=x.shape[0], fill_value=0, implementation="xla"
        )

    exported = jax.export.export(jax.jit(call))(
        jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 2"), np.float32)
    )
    for x in (tied((1, 2), "f4"), tied((30, 2), "f4")):
        assert_same(exported.call(x), call(x))


@pytest.mark.cpu_kernels
def test_a_sharded_batch_stays_on_its_devices(mesh):
    x = tied((8, 1000), "f4")
    expected = np.argsort(x, stable=True).astype(np.int32), np.sort(x, stable=True)
    check(lambda x: (so.argsort(x), so.sort(x)), [put(mesh, x, BOTH)], expected, most=0)


@pytest.mark.cpu_kernels
def test_a_sharded_axis_is_gathered(mesh, implementation):
    x = tied((800, 2), "f4")
    found = everything(so, put(mesh, x, "x", "y"), implementation=implementation)
    with jax.set_mesh(None):
        assert_same(found, everything(jnp, x))


def test_the_dtype_of_positions():
    assert_same(so.argsort(-np.arange(256), dtype=np.uint8), np.arange(256, dtype=np.uint8)[::-1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: so.sort(x, kind="stable"), TypeError, "kind must be None"),
        (lambda x: so.argsort(x, order="a"), TypeError, "order must be None"),
        (lambda x: so.sort(x, descending=x[0]), TypeError, "descending must be a static bool"),
        (lambda x: so.sort(x, 1), ValueError, "axis must be from -1 to 0 for a "),
        (lambda x: so.sort(x[0]), ValueError, "a must have an axis"),
        (lambda x: so.sort(list(x)), TypeError, "a must be an array"),
        (lambda x: so.argsort(x, dtype=float), TypeError, "dtype must be an integer type"),
        (lambda x: so.argsort(x, dtype="i1"), ValueError, "dtype must hold the last position, 299"),
        (lambda x: so.unique(x << 32), ValueError, "ar must fit int32 while x64 is off"),
        (lambda x: so.unique(x, size=-1), ValueError, "size must not be negative"),
        (lambda x: so.unique(x, 2), TypeError, "return_index must be a static bool"),
        (lambda x: so.unique(x[:0], size=1), ValueError, "fill_value must be given"),
        (lambda x: so.unique(x, size=2, fill_value=x), ValueError, "fill_value must broadcast"),
        (
            lambda x: so.unique(np.float16(x), size=2, fill_value=-1e9),
            ValueError,
            "fill_value must fit",
        ),
        (lambda x: so.unique(x[0], axis=0), ValueError, "ar must have an axis"),
        (
            lambda _: jax.eval_shape(
                functools.partial(so.unique, axis=0, size=1),
                jax.ShapeDtypeStruct(jax.export.symbolic_shape("2, columns"), np.int8),
            ),
            ValueError,
            "ar must have static sizes",
        ),
        (jax.jit(so.unique), jax.errors.ConcretizationTypeError, "`size` must be static"),
        (
            lambda _: jax.eval_shape(so.sort, jax.ShapeDtypeStruct((2**31,), np.int8)),
            ValueError,
            r"a must have at most 2\*\*31 - 1 entries",
        ),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(np.arange(300))


@pytest.mark.always
def test_sizes_are_found_on_any_mesh(mesh):
    x = jnp.array([3, 1, 3, 2])
    assert so.unique(x).tolist() == [1, 2, 3]
    assert so.unique(put(mesh, x, BOTH), return_counts=True)[1].tolist() == [1, 1, 2]
    assert jax.jit(lambda: so.unique(np.array([3, 1, 3])))().tolist() == [1, 3]


@pytest.mark.always
def test_unique_of_wide_integers_once_x64_is_off():
    with jax.enable_x64(True):
        x = jnp.array([3, 1, 3])
    with pytest.raises(ValueError, match="ar has dtype int64, which needs jax_enable_x64"):
        so.unique(x, size=2)
