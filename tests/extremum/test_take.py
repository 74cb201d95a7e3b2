"""`take` and `offsets`, against the same call on `data[take]` with ids."""

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from batching import ONE_CALL, count_kernel_calls, looped
from jax import export
from jax.test_util import check_grads
from meshes import AUTO, BOTH, check, is_mixed, put
from oracle import assert_same

import jax_segops as so

RNG = np.random.default_rng(0)
NODES, EDGES, SEGMENTS = 30, 200, 12
FORMS = ["take", "offsets", "both"]


def edges(form, count=EDGES):
    """Keyword arguments. Some edges lie in no segment, and some name no node."""
    arrays = {"take": inputs.ids(RNG, count, NODES)} if form != "offsets" else {}
    if form == "take":
        return arrays | {"segment_ids": inputs.ids(RNG, count, SEGMENTS - 2)}
    return arrays | {"offsets": inputs.offsets(RNG, count, SEGMENTS)}


def nodes(form, *features, count=EDGES):
    shape = (count if form == "offsets" else NODES, *features)
    return RNG.permutation(np.prod(shape)).reshape(shape).astype(np.float32)


def expected_of(data, arrays, **options):
    rows, ids = oracle.rows_and_ids(data, options.get("axis", 0), **arrays)
    return oracle.segment_extreme(rows, ids, SEGMENTS, **options)


def gradient_of(data, arrays, cotangent):
    _, winners = expected_of(data, arrays)
    sources = np.append(arrays.get("take", np.arange(len(data))), [len(data)])
    gradient = np.zeros((len(data) + 1, *data.shape[1:]), cotangent.dtype)
    np.add.at(gradient, (sources[winners], *np.indices(winners.shape)[1:]), cotangent)
    return gradient[:-1]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("features", "dtype"), [((), np.float32), ((3,), jnp.bfloat16), ((7, 6), np.float32)]
)
def test_values_indices_and_gradient(form, features, dtype, implementation):
    data, arrays = nodes(form, *features).astype(dtype), edges(form)
    cotangent = RNG.integers(1, 9, (SEGMENTS, *features)).astype(dtype)

    @jax.jit
    def everything(x, arrays):
        options = {"num_segments": SEGMENTS, "implementation": implementation, **arrays}
        values, pull_back = jax.vjp(lambda x: so.segment_max(x, **options), x)
        return (
            so.segment_max(x, **options),
            values,
            so.segment_argmax(x, **options),
            *pull_back(cotangent),
        )

    values, indices = expected_of(data, arrays)
    expected = values, values, indices, gradient_of(data, arrays, cotangent)
    assert_same(everything(data, arrays), expected)


def test_a_narrow_gradient_is_added_up_in_float32(implementation):
    def total(x):
        arrays = {"offsets": jnp.arange(1001), "take": jnp.zeros(1000, int)}
        return so.segment_max(x, **arrays, implementation=implementation).astype(np.float32).sum()

    assert jax.jit(jax.grad(total))(jnp.ones(1, jnp.bfloat16)).tolist() == [1000]


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.uint64])
def test_no_offset_or_entry_of_take_wraps(dtype, implementation, x64):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    arrays = {
        "offsets": np.array([low, 2, 1, high, 3], dtype),
        "take": np.array([1, high, min(2**32, high), 0, low or high], dtype),
    }
    result = so.segment_argmax(
        np.int8([4, 5]), **arrays, mode="clip", implementation=implementation
    )
    assert result.tolist() == [0, 5, 3, 5]


@pytest.mark.parametrize(("rows", "count", "segments"), [(0, 3, 2), (3, 0, 2), (3, 3, 0)])
def test_zero_sizes(rows, count, segments, implementation):
    def pool(x):
        arrays = {"take": np.zeros(count, np.int32), "offsets": np.arange(segments + 1)}
        return so.segment_max(x, **arrays, fill_value=7, implementation=implementation)

    values, pull_back = jax.vjp(jax.jit(pool), np.ones((rows, 2), np.float32))
    assert_same(
        (values, *pull_back(values)), (np.full((segments, 2), 7, "f4"), np.zeros((rows, 2), "f4"))
    )


def test_to_second_order(implementation, x64):
    arrays = edges("both")

    def f(x):
        return so.segment_min(x, **arrays, fill_value=0, implementation=implementation) ** 2

    check_grads(jax.jit(f), (nodes("both", 2).astype(np.float64),), order=2)


@pytest.mark.parametrize(
    "in_axes", [(1, None, None), (None, 0, None), (None, None, 0), (0, 0, 0)], ids=str
)
def test_vmap(in_axes, implementation):
    samples = [(nodes("both", 4), *edges("both").values()) for _ in range(3)]
    args = [
        x[0] if a is None else np.stack(x, a)
        for x, a in zip(zip(*samples, strict=True), in_axes, strict=True)
    ]

    def ours(x, take, offsets):
        options = {"take": take, "offsets": offsets, "implementation": implementation}
        values, pull_back = jax.vjp(lambda x: so.segment_max(x, **options), x)
        return values, *pull_back(jnp.ones_like(values))

    def naive(x, take, offsets):
        arrays = {"take": take, "offsets": offsets}
        return expected_of(x, arrays)[0], gradient_of(x, arrays, np.ones((SEGMENTS, 4), np.float32))

    assert_same(jax.jit(jax.vmap(ours, in_axes))(*args), looped(naive, args, in_axes))
    calls = count_kernel_calls(lambda *args: jax.vmap(ours, in_axes)(*args)[0], *args)
    assert calls in ONE_CALL[implementation]


@pytest.mark.parametrize("form", FORMS)
def test_sharded_edges_gather_nothing(mesh, form):
    count = 4096
    data, arrays = nodes(form, 8, count=count), edges(form, count)
    ones = np.ones((SEGMENTS, 8), np.float32)

    def both_ways(x, arrays):
        values, pull_back = jax.vjp(lambda x: so.segment_max(x, num_segments=SEGMENTS, **arrays), x)
        return values, *pull_back(jnp.ones_like(values))

    sharded = {n: put(mesh, x, None if n == "offsets" else BOTH) for n, x in arrays.items()}
    args = put(mesh, data, BOTH if form == "offsets" else None), sharded
    expected = expected_of(data, arrays)[0], gradient_of(data, arrays, ones)
    # On a mixed mesh, XLA may gather the rows taken over the Auto axis.
    rows = count // 4 if is_mixed(mesh) else NODES
    check(both_ways, args, expected, most=rows * 8, kernel=form != "offsets" or not mesh.auto_axes)


def test_sharded_single_values_and_sharded_nodes(mesh):
    data, arrays = nodes("both")[:28], edges("both")
    options = {"take": put(mesh, arrays["take"], BOTH), "offsets": arrays["offsets"]}
    result = so.segment_max(
        put(mesh, data, "x"), **options, return_index=True, implementation="native"
    )
    assert_same(result, expected_of(data, arrays))


@pytest.mark.parametrize("form", FORMS)
def test_a_batch_that_shares_its_data_shares_its_gradient(form, implementation):
    data, samples = nodes(form, 3), [edges(form) for _ in range(4)]
    ones = np.ones((SEGMENTS, 3), np.float32)

    @jax.jit
    def gradient(x, arrays):
        def total(x, arrays):
            return so.segment_max(
                x, num_segments=SEGMENTS, **arrays, fill_value=0, implementation=implementation
            ).sum()

        return jax.grad(lambda x: jax.vmap(total, (None, 0))(x, arrays).sum())(x)

    stacked = jax.tree.map(lambda *x: np.stack(x), *samples)
    assert_same(gradient(data, stacked), sum(gradient_of(data, x, ones) for x in samples))


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("devices", [1, 4])
@pytest.mark.parametrize("features", [(), (16,)])
@pytest.mark.parametrize("name", [None, "native"])
def test_a_batch_copies_neither_its_shared_data_nor_the_gradient(name, features, devices):
    def loss(x, senders, receivers):
        def pool(senders, receivers):
            return so.segment_max(x, receivers, 100, take=senders, implementation=name)

        return (jax.vmap(pool)(senders, receivers) ** 2).sum()

    mesh = jax.make_mesh((devices,), ("x",), (AUTO,), devices=jax.devices("cpu")[:devices])
    data, integers = (
        jax.ShapeDtypeStruct(shape, dtype, sharding=jax.NamedSharding(mesh, jax.P()))
        for shape, dtype in [((10**6, *features), np.float32), ((64, 1000), np.int32)]
    )
    memory = jax.jit(jax.grad(loss)).lower(data, integers, integers).compile().memory_analysis()
    # A copy for each entry would take 64 times the data. Plain JAX's spare rows take a few.
    assert memory.temp_size_in_bytes <= (3 if devices == 1 else 6) * memory.argument_size_in_bytes


def test_export_with_symbolic_sizes():
    def f(x, take, offsets):
        options = {"take": take, "offsets": offsets, "implementation": "xla"}
        values, pull_back = jax.vjp(lambda x: so.segment_max(x, **options), x)
        return so.segment_max(x, **options), *pull_back(jnp.ones_like(values))

    data, arrays = nodes("both", 2), edges("both")
    shapes = export.symbolic_args_specs((data, *arrays.values()), ("n, 2", "e", "s"))
    results = export.export(jax.jit(f))(*shapes).call(data, *arrays.values())
    ones = np.ones((SEGMENTS, 2), np.float32)
    assert_same(results, (expected_of(data, arrays)[0], gradient_of(data, arrays, ones)))


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("width", [1, 4, 12, 256])
def test_neither_pass_builds_the_edges(width):
    count, rows = 10**6, 1000

    def both_ways(x, senders, receivers):
        def pool(x):
            return so.segment_max(x, receivers, rows, take=senders, implementation="native")

        values, pull_back = jax.vjp(pool, x)
        return pull_back(values)

    integers = jax.ShapeDtypeStruct((count,), np.int32)
    lowered = jax.jit(both_ways).lower(
        jax.ShapeDtypeStruct((rows, width), np.float32), integers, integers
    )
    assert lowered.compile().memory_analysis().temp_size_in_bytes <= 4 * (
        5 * count + 4 * rows * width
    )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"offsets": None}, TypeError, "exactly one of segment_ids, offsets and lengths, got none"),
        (
            {"segment_ids": np.arange(3)},
            TypeError,
            "got segment_ids and offsets",
        ),
        ({"offsets": np.ones(2)}, TypeError, "offsets must be integers, got dtype float32"),
        ({"offsets": np.ones((2, 2), int)}, ValueError, r"offsets must have shape .* \(2, 2\)"),
        ({"offsets": np.arange(0)}, ValueError, r"offsets must have one more .* \(0,\)"),
        ({"num_segments": 3}, ValueError, r"num_segments must be len\(offsets\) - 1 = 2, got 3"),
        (
            {"take": np.ones(3, bool)},
            TypeError,
            "take must be integers, got dtype bool. Pass a mask",
        ),
        ({"take": [0]}, TypeError, "take must be an array .* got list"),
        ({"take": 1}, ValueError, r"take must be 1-D, got shape \(\)"),
        (
            {"where": np.ones(5, bool)},
            ValueError,
            r"where must have shape \(3,\).* of the rows taken",
        ),
        ({"data": 1.0}, ValueError, "data must have an axis for offsets, lengths or take"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        so.segment_max(
            **{"data": np.ones(5), "offsets": np.arange(3), "take": np.arange(3)} | arguments
        )
