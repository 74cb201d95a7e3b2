import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from meshes import AUTO, BOTH, EXPLICIT, ROWS, SEGMENTS, check, make_mesh, pool, put, tied_problem
from oracle import assert_same

import jax_segops as so

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("axis_type", [EXPLICIT, AUTO])
def test_without_a_mesh_in_context(axis_type):
    mesh, (data, ids) = make_mesh(axis_type, axis_type), tied_problem((ROWS // 4,))

    def f(x):
        return pool(x, ids), so.nonzero(x, size=9, return_count=True)

    expected = oracle.segment_extreme(data, ids, SEGMENTS), oracle.nonzero(data, 9)
    check(f, [put(mesh, data, BOTH)], expected, most=18)
    assert_same(f(put(mesh, data, BOTH)), expected)


@pytest.mark.parametrize("wrap", [jax.jit, lambda f: f], ids=["jit", "eager"])
def test_inside_shard_map(wrap, implementation):
    mesh = make_mesh(EXPLICIT, EXPLICIT)

    def local(shared, ids):
        def f(x):
            return so.segment_max(x, ids, 1, implementation=implementation)

        results = f(shared), so.flatnonzero(ids, size=1, implementation=implementation)
        assert all(jax.typeof(x).manual_axis_type.varying == {"x"} for x in results)
        return *results, jax.grad(lambda x: f(x).sum())(shared)

    f = jax.shard_map(local, mesh=mesh, in_specs=(P(), P("x")), out_specs=(P("x"), P("x"), P()))
    with jax.set_mesh(mesh):
        results = wrap(f)(jnp.array([5.0, 7.0]), put(mesh, np.int32([0, 1, 1, 0]), "x"))
    assert [x.tolist() for x in results] == [[5, 7], [1, 0], [1, 1]]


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


def test_the_check_notices_a_gather():
    mesh, x = make_mesh(EXPLICIT, EXPLICIT), np.arange(ROWS, dtype=np.int32)
    with jax.set_mesh(mesh), pytest.raises(AssertionError, match="moves too much"):
        check(lambda x: jax.reshard(x, P()), [put(mesh, x, BOTH)], x, most=ROWS - 1, kernel=False)
