import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from processes import ROOT, load_example, run_python

import jax_segops

pytestmark = pytest.mark.extended


def run_example(name, folder, *args):
    return run_python(ROOT / "examples" / f"{name}.py", *args, cwd=folder)


def percentages(label, output):
    return [float(x) for x in re.findall(rf"{label} ([\d.]+)%", output)]


def test_quickstart(tmp_path):
    output = run_example("quickstart", tmp_path)
    assert "CPU kernels: loaded" in output
    assert output.count("matches NumPy") == 2


def test_graph_pooling(tmp_path):
    output = run_example("graph_pooling", tmp_path, "--steps", 300)
    assert percentages("accuracy", output)[-1] >= 92
    assert (tmp_path / "graph_pooling.png").exists()


def test_graph_attention(tmp_path):
    output = run_example("graph_attention", tmp_path, "--steps", 100)
    assert percentages("accuracy", output)[-1] >= 93
    assert "with plain JAX" in output


def test_map_elites(tmp_path):
    output = run_example("map_elites", tmp_path, "--generations", 300, "--seeds", 2)
    assert [coverage > 70 for coverage in percentages("coverage", output)] == [True, True]
    assert (tmp_path / "map_elites.png").exists()


@pytest.mark.usefixtures("standard_promotion")
def test_adding_to_an_archive_takes_no_memory_per_cell():
    example, cells = load_example("map_elites"), 1000**2
    archive = example.Archive(jnp.zeros((cells, example.JOINTS)), jnp.full(cells, -jnp.inf))
    batch = jnp.zeros((100, example.JOINTS)), jax.random.key(0), 0.0
    memory = (
        jax.jit(example.add, donate_argnums=0).lower(archive, *batch).compile().memory_analysis()
    )
    assert memory.temp_size_in_bytes < cells / 4
    assert memory.alias_size_in_bytes == sum(x.nbytes for x in archive)


def test_point_cloud(tmp_path):
    output = run_example("point_cloud", tmp_path)
    assert "576 pillars hold 18,432 points" in output
    assert (tmp_path / "point_cloud.png").exists()


@pytest.mark.usefixtures("standard_promotion")
def test_point_cloud_jobs_agree_with_loops():
    example, n = load_example("point_cloud"), 200
    points = np.float32(np.random.default_rng(0).integers(-40, 40, (n, 3)) / 32)

    receivers, senders, count = example.radius_graph(points, 0.4, max_edges=2000)
    squares = ((points[:, None] - points) ** 2).sum(-1) + np.eye(n)
    assert count == np.sum(squares < 0.16) < 2000
    for row, found in zip(
        squares, example.nearest_senders(points, receivers, senders, 3).tolist(), strict=True
    ):
        assert found == [j if row[j] < 0.16 else n for j in row.argsort(kind="stable")[:3]]

    def members(x, y):
        column, row = np.floor(2 * x + 2), np.floor(2 * y + 2)
        return [np.flatnonzero((row == cell // 4) & (column == cell % 4)) for cell in range(16)]

    x, y, z = points.T
    for pillar, rows in zip(example.pillars(points, 4, 7), members(x, y), strict=True):
        padded = np.concatenate([points[rows], np.full((7, 3), np.nan)])
        np.testing.assert_array_equal(pillar, padded[:7])
    nearest = [
        rows[np.argmin((0.866 * y - 0.5 * z)[rows])] for rows in members(x, 0.5 * y + 0.866 * z)
    ]
    assert example.depth_buffer(points, 4).ravel().tolist() == nearest


@pytest.mark.usefixtures("standard_promotion")
@pytest.mark.parametrize(
    ("side", "capacity", "dtype"),
    [(6, 30, "float32"), (20, 1, "float32"), (1, 50, "float32"), (40, 8, "bfloat16")],
)
def test_a_cell_list_in_scan_agrees_with_all_pairs(side, capacity, dtype):
    """The radius is traced, and both wider and narrower than a cell. Some cells overflow."""
    example, n, k = load_example("point_cloud"), 1100, 5
    # These coordinates are exact in both types, and so are their squared distances.
    points = np.float32(np.random.default_rng(0).integers(-140, 140, (n, 3)) / 128)
    points[5], points[6], points[8, 0], points[-100:] = np.nan, points[7], np.inf, 0.125
    radii = np.float32([0, 0.0625, 0.25, 0.75, 5, np.inf])

    def step(_, radius):
        return None, example.cell_list_neighbours(
            jnp.array(points, dtype), radius, side, capacity, k
        )

    _, (neighbours, fullest) = jax.lax.scan(step, None, radii)
    assert fullest.min() >= 100
    with np.errstate(invalid="ignore"):
        squares = ((points[:, None] - points) ** 2).sum(-1)
    np.fill_diagonal(squares, np.inf)
    for radius, found in zip(radii, np.asarray(neighbours), strict=True):
        within = np.where(squares < radius**2, squares, np.inf)
        expected = np.sort(within)[:, :k]
        np.testing.assert_array_equal(found < n, expected < np.inf)
        distances = np.take_along_axis(within, found % n, 1)
        np.testing.assert_array_equal(distances[found < n], expected[found < n])
        assert all(len(set(row[row < n])) == np.sum(row < n) for row in found)


@pytest.mark.usefixtures("standard_promotion")
def test_points_without_edges_have_no_nearest_senders():
    none = jnp.zeros(0, int)
    found = load_example("point_cloud").nearest_senders(jnp.eye(3), none, none, 2)
    assert found.tolist() == [[3, 3]] * 3


@pytest.mark.usefixtures("standard_promotion")
def test_a_missing_point_takes_no_cell():
    example = load_example("point_cloud")
    points = jnp.array([[np.nan] * 4, [0.5, 0.5, np.nan, 1], [-0.75, -0.75, -0.5, 7]])
    assert example.pillars(points, 2, 1)[0].tolist() == [[-0.75, -0.75, -0.5, 7]]
    assert example.depth_buffer(points[:, :3], 2).tolist() == [[2, 3], [3, 3]]


def test_sharded(tmp_path):
    output = run_example("sharded", tmp_path)
    assert "the same bits" in output
    assert set(re.findall(r"(?m)^  (\S+) of ", output)) == {"all-reduce"}


def test_a_padded_jraph_batch_has_finite_gradients():
    import jraph

    graph = jraph.get_fully_connected_graph(3, 1)._replace(nodes=jnp.arange(3.0)[:, None])
    padded = jraph.pad_with_graphs(graph, n_node=6, n_edge=12)

    def gradient(pool):
        def loss(weight):
            pooled = pool(weight * padded.nodes[padded.senders], padded.receivers, 6)
            return jnp.where(jraph.get_node_padding_mask(padded)[:, None], weight * pooled, 0).sum()

        return jax.grad(loss)(1.0)

    assert jnp.isnan(gradient(jraph.segment_max))
    assert gradient(lambda *args: jax_segops.segment_max(*args, fill_value=0)) == 12


@pytest.mark.usefixtures("standard_promotion")
@pytest.mark.parametrize("name", ["segment_sum", "segment_mean"])
def test_jraph_models_take_our_aggregators(name):
    import jraph

    graph = jraph.get_fully_connected_graph(3, 2)
    graph = graph._replace(
        nodes=jnp.arange(12.0).reshape(6, 2) / 9, edges=jnp.ones((18, 1)), globals=jnp.ones((2, 1))
    )

    def joined(*parts):
        return jnp.concatenate(parts, 1)

    def outputs(library):
        aggregate = getattr(library, name)
        network = jraph.GraphNetwork(
            *(joined, joined, joined, aggregate, aggregate, aggregate),
            attention_logit_fn=lambda edges, *_: edges.sum(1, keepdims=True),
            attention_normalize_fn=library.segment_softmax,
            attention_reduce_fn=jnp.multiply,
        )
        convolution = jraph.GraphConvolution(jnp.tanh, aggregate, add_self_edges=True)

        def loss(nodes):
            return (network(convolution(graph._replace(nodes=nodes))).globals ** 2).sum()

        return jax.jit(jax.value_and_grad(loss))(graph.nodes)

    for ours, theirs in zip(outputs(jax_segops), outputs(jraph), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)


@pytest.mark.parametrize(
    "args",
    [
        (
            "--only",
            "small|2-D|neighbour list|nearest 16|pillars|30,000|router|recipe|transf|vector|varia"
            "|NDCG|sampler|bags|tree|k-means|expert|^sort$|^unique$",
        ),
        ("--sweep", "--only", "option|rows=4 "),
        ("--sweep", "--only", "^edges=1000 |width=4 .*split", "--runs", 2),
    ],
)
def test_benchmark(args, tmp_path):
    run_python(
        "-m", "benchmarks", *args, "--rounds", 1, "--even-if-busy", "--output", tmp_path, cwd=ROOT
    )
    results = json.loads((tmp_path / "benchmark.json").read_text())["results"]
    assert len({result["name"] for result in results}) == len(results) >= 3
    assert all(result["plain_jax"] for result in results)
    assert (tmp_path / "benchmark.png").exists()


def test_the_benchmark_keeps_only_rounds_with_a_free_core(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import contest

    # It asks before and after each round, and the second answer spoils the round that took 9.
    answers, times = iter([True, False, True, False, False]), iter([9, 1])
    monkeypatch.setattr(contest, "second_core_is_busy", lambda: next(answers, True))
    monkeypatch.setattr(contest, "_best_time", lambda *_: next(times))
    assert contest.time_in_turns({"ours": int}, 1, even_if_busy=False) == {"ours": 1}
    monkeypatch.setattr(contest, "_PATIENCE", 0.01)
    with pytest.raises(SystemExit, match="Another core is busy"):
        contest.time_in_turns({"ours": int}, 1, even_if_busy=False)
