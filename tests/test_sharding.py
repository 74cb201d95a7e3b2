import re

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from oracle import assert_same

import jax_segops as so

RNG = np.random.default_rng(0)
EXPLICIT, AUTO = AxisType.Explicit, AxisType.Auto
ROWS, SEGMENTS = 4096, 5
BOTH = ("x", "y")


def make_mesh(*axis_types):
    return jax.make_mesh((2, 2), BOTH, axis_types, devices=jax.devices("cpu"))


@pytest.fixture(
    params=[(EXPLICIT, EXPLICIT), (AUTO, AUTO), (EXPLICIT, AUTO)], ids=["explicit", "auto", "mixed"]
)
def mesh(request):
    with jax.set_mesh(mesh := make_mesh(*request.param)):
        yield mesh


def put(mesh, x, *spec):
    return jax.device_put(x, NamedSharding(mesh, P(*spec)))


def exchanged(text):
    """The number of elements in each array that a collective of a compiled program returns."""
    collective = (
        r"= (.*?) (?:all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)\S*\("
    )
    shapes = re.findall(r"\[([\d,]*)\]", " ".join(re.findall(collective, text)))
    return [int(np.prod([int(n) for n in shape.split(",") if n])) for shape in shapes]


def check(f, args, expected, *, most, kernel=True):
    """Compares results, and that no collective moves more than `most` elements."""
    compiled = jax.jit(f).lower(*args).compile()
    assert_same(compiled(*args), expected)
    mesh = args[0].sharding.mesh
    if mesh.auto_axes and mesh.explicit_axes:
        return  # XLA gathers over the Auto axes of a mixed mesh.
    assert max(exchanged(compiled.as_text()), default=0) <= most
    if kernel:
        assert "jax_segops_" in compiled.as_text()


def tied_problem(shape, dtype=np.float32, axis=0):
    """Each shard holds the same best values, and the last holds no valid id."""
    data = np.concatenate([inputs.values(RNG, shape, dtype)] * 4, axis)
    ids = inputs.ids(RNG, data.shape[axis], SEGMENTS - 2)
    ids[: len(ids) // 4] = np.minimum(ids[: len(ids) // 4], 1)
    ids[-len(ids) // 4 :] = -1
    return data, ids


def pool(x, ids, **options):
    return so.segment_max(x, ids, SEGMENTS, return_index=True, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.bool_])
@pytest.mark.parametrize("features", [(), (8,)])
def test_rows(mesh, dtype, features):
    data, ids = tied_problem((ROWS // 4, *features), dtype)
    with jax.enable_x64(dtype == np.float64):
        expected = oracle.segment_extreme(data, ids, SEGMENTS)
        args = put(mesh, data, BOTH), put(mesh, ids, BOTH)
        kernel = not (mesh.auto_axes and features)
        check(pool, args, expected, most=expected[0].size, kernel=kernel)


def test_rows_eagerly_with_options(mesh, implementation):
    (data, ids), where = tied_problem((ROWS // 4,)), RNG.random(ROWS) < 0.5
    options = {"where": where, "skip_nan": True}
    result = so.segment_argmin(
        put(mesh, data, BOTH),
        ids,
        SEGMENTS,
        fill_value=-1,
        implementation=implementation,
        **options,
    )
    expected = oracle.segment_arg(data, ids, SEGMENTS, smallest=True, **options)
    assert_same(result, np.where(expected == ROWS, -1, expected))


def test_features(mesh):
    data, ids = tied_problem((ROWS // 4, 8))
    expected = oracle.segment_extreme(data, ids, SEGMENTS)
    check(pool, (put(mesh, data, None, BOTH), ids), expected, most=0, kernel=not mesh.auto_axes)


@pytest.mark.parametrize(("spec", "most"), [((BOTH, None), 0), (BOTH, 4 * SEGMENTS)])
def test_batch(mesh, spec, most):
    data, ids = tied_problem((4, ROWS // 4), axis=1)
    expected = oracle.segment_extreme(data, ids, SEGMENTS, axis=1)
    check(jax.vmap(pool, (0, None)), (put(mesh, data, *spec), ids), expected, most=most)


def test_operands_that_disagree(mesh):
    data, ids = tied_problem((ROWS // 4, 8))
    result = pool(put(mesh, data, None, "x"), put(mesh, ids, BOTH))
    assert_same(result, oracle.segment_extreme(data, ids, SEGMENTS))


@pytest.mark.parametrize("spec", [(BOTH, None), BOTH])
def test_derivatives(mesh, spec):
    data = RNG.permutation(ROWS * 8).astype(np.float32).reshape(ROWS, 8)
    ids = inputs.ids(RNG, ROWS, SEGMENTS - 2)
    values, winners = oracle.segment_extreme(data, ids, SEGMENTS)
    gradient = np.float32(np.arange(ROWS)[:, None, None] == winners).sum(1)

    def derivatives(x, ids):
        def f(x):
            return so.segment_max(x, ids, SEGMENTS, fill_value=0)

        return jax.grad(lambda x: f(x).sum())(x), jax.jvp(f, (x,), (x,))[1]

    args = put(mesh, data, *spec), put(mesh, ids, spec[0])
    check(
        derivatives, args, (gradient, values.clip(0)), most=values.size, kernel=not mesh.auto_axes
    )
    assert derivatives(*args)[0].sharding.is_equivalent_to(args[0].sharding, 2)


@pytest.mark.parametrize("name", ["nonzero", "flatnonzero", "argwhere"])
@pytest.mark.parametrize("size", [25, 200])
def test_nonzero_over_rows(mesh, name, size):
    a = RNG.random((ROWS, 3)) < 0.01
    a[ROWS // 4 : ROWS // 2] = False
    found, count = oracle.nonzero(a.ravel() if name == "flatnonzero" else a, size, -1)
    found = {"nonzero": found, "flatnonzero": found[0], "argwhere": np.stack(found, 1)}[name]

    def find(x):
        return getattr(so, name)(x, size=size, fill_value=-1, return_count=True)

    check(find, [put(mesh, a, BOTH)], (found, count), most=2 * size)


@pytest.mark.parametrize("spec", [(BOTH,), (None, "x")])
def test_nonzero_eagerly_without_a_size(mesh, spec, implementation):
    a = RNG.random((8, 6)) < 0.4
    result = so.flatnonzero(put(mesh, a, *spec), implementation=implementation)
    assert result.tolist() == np.flatnonzero(a).tolist()


@pytest.mark.parametrize(("spec", "most"), [((BOTH, None), 0), (BOTH, 4 * 20)])
def test_nonzero_over_a_batch(mesh, spec, most):
    a = RNG.random((4, ROWS)) < 0.005
    expected = np.stack([oracle.nonzero(row, 20)[0][0] for row in a])
    find = jax.vmap(lambda x: so.flatnonzero(x, size=20))
    check(find, [put(mesh, a, *spec)], expected, most=most)


@pytest.mark.parametrize("spec", [(BOTH, None), BOTH])
def test_compress(mesh, spec):
    keep, a = RNG.random(ROWS) < 0.005, RNG.random((ROWS, 2), np.float32)
    expected = np.pad(a[keep], ((0, 40 - keep.sum()), (0, 0))), np.float32(keep[:, None] * [1, 1])

    def both_ways(a, keep):
        kept, pull_back = jax.vjp(lambda a: so.compress(keep, a, 0, size=40), a)
        return kept, *pull_back(jnp.ones_like(kept))

    check(both_ways, [put(mesh, a, *spec), put(mesh, keep, spec[0])], expected, most=80)


@pytest.mark.parametrize("axis_type", [EXPLICIT, AUTO])
def test_without_a_mesh_in_context(axis_type):
    mesh, (data, ids) = make_mesh(axis_type, axis_type), tied_problem((ROWS // 4,))

    def f(x):
        return pool(x, ids), so.nonzero(x, size=9, return_count=True)

    expected = oracle.segment_extreme(data, ids, SEGMENTS), oracle.nonzero(data, 9)
    check(f, [put(mesh, data, BOTH)], expected, most=18)
    assert_same(f(put(mesh, data, BOTH)), expected)


def test_out_sharding():
    with jax.set_mesh(mesh := make_mesh(EXPLICIT, EXPLICIT)):
        data, ids = put(mesh, np.arange(8.0), "x"), np.arange(8) // 2
        for sharding in (P("y"), NamedSharding(mesh, P("y"))):
            results = so.segment_max(data, ids, 4, return_index=True, out_sharding=sharding)
            assert [(x.sharding.spec, x.tolist()) for x in results] == [(P("y"), [1, 3, 5, 7])] * 2


@pytest.mark.parametrize("wrap", [jax.jit, lambda f: f], ids=["jit", "eager"])
def test_inside_shard_map(wrap, implementation):
    mesh = make_mesh(EXPLICIT, EXPLICIT)

    def local(shared, ids):
        def f(x):
            return so.segment_max(x, ids, 1, implementation=implementation)

        results = f(shared), so.flatnonzero(ids, size=1, implementation=implementation)
        assert all(jax.typeof(x).mat.varying == {"x"} for x in results)
        return *results, jax.grad(lambda x: f(x).sum())(shared)

    f = jax.shard_map(local, mesh=mesh, in_specs=(P(), P("x")), out_specs=(P("x"), P("x"), P()))
    with jax.set_mesh(mesh):
        results = wrap(f)(jnp.array([5.0, 7.0]), put(mesh, np.int32([0, 1, 1, 0]), "x"))
    assert [x.tolist() for x in results] == [[5, 7], [1, 0], [1, 1]]


def test_nonzero_over_a_batch_without_a_mesh_in_context(implementation):
    a = put(make_mesh(EXPLICIT, EXPLICIT), np.eye(4), BOTH)
    result = jax.vmap(lambda x: so.flatnonzero(x, size=2, implementation=implementation))(a)
    assert result.tolist() == [[0, 0], [1, 0], [2, 0], [3, 0]]


@pytest.mark.parametrize("spec", [(), ("x",)])
def test_no_rows(mesh, spec, implementation):
    data, ids = put(mesh, np.ones((0, 4)), *spec), np.zeros(0, np.int32)
    options = {"implementation": implementation}
    assert so.segment_argmax(data, ids, 1, **options).tolist() == [[0] * 4]
    assert so.flatnonzero(data, size=2, fill_value=-1, **options).tolist() == [-1, -1]
    if not (spec and mesh.auto_axes and mesh.explicit_axes):  # There JAX fails even for `2 * x`.
        assert jax.grad(lambda x: so.segment_max(x, ids, 1, **options).sum())(data).shape == (0, 4)


@pytest.mark.parametrize(("width", "segments"), [(2, 0), (0, 2)])
def test_no_results(mesh, width, segments, implementation):
    data, ids = put(mesh, np.ones((4, width), np.float32), "x"), np.zeros(4, np.int32)

    def pool(x):
        return so.segment_max(x, ids, segments, implementation=implementation)

    assert pool(data).shape == (segments, width)
    if width:  # JAX mishandles empty sharded results, even of `2 * x`.
        assert_same(jax.grad(lambda x: pool(x).sum())(data), np.zeros((4, width), np.float32))
    found, count = so.flatnonzero(data, size=0, return_count=True, implementation=implementation)
    assert (found.shape, count) == ((0,), 4 * width)


def test_reduced_and_unreduced_data():
    with jax.set_mesh(mesh := make_mesh(EXPLICIT, EXPLICIT)):
        ids, matrix = np.int32([0, 0, 1]), put(mesh, np.float32([[1, 5, 2], [3, 0, 2]]), "x")

        @jax.jit
        def pool_sums(m):
            sums = jnp.einsum("ij,ij->j", m, m, out_sharding=P(unreduced={"x"}))
            return so.segment_max(sums, ids, 2), so.flatnonzero(sums, size=3)

        assert [x.tolist() for x in pool_sums(matrix)] == [[25, 8], [0, 1, 2]]
        reduced = jax.device_put(np.float32([1, 5, 2]), P(reduced={"x"}))
        gradient = jax.jit(jax.grad(lambda x: so.segment_max(x, ids, 2).sum()))(reduced)
        assert jax.sharding.reshard(gradient, P()).tolist() == [0, 1, 1]


def test_symbolic_sizes_are_refused_under_explicit_axes():
    sharding = NamedSharding(make_mesh(EXPLICIT, EXPLICIT), P())
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.int8, sharding=sharding)
    with pytest.raises(ValueError, match="Symbolic sizes cannot be combined"):
        jax.export.export(jax.jit(lambda a: so.nonzero(a, size=1)))(shape)
