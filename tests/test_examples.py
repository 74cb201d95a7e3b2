import json
import re

import pytest
from processes import ROOT, run_python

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


def test_map_elites(tmp_path):
    output = run_example("map_elites", tmp_path, "--generations", 300, "--seeds", 2)
    assert [coverage > 70 for coverage in percentages("coverage", output)] == [True, True]
    assert (tmp_path / "map_elites.png").exists()


def test_sharded(tmp_path):
    output = run_example("sharded", tmp_path)
    assert "the same bits" in output
    assert set(re.findall(r"(?m)^  (\S+) of ", output)) == {"all-reduce"}


def test_a_padded_jraph_batch_has_finite_gradients():
    import jax
    import jax.numpy as jnp
    import jraph

    import jax_segops

    graph = jraph.get_fully_connected_graph(3, 1)._replace(nodes=jnp.arange(3.0)[:, None])
    padded = jraph.pad_with_graphs(graph, n_node=6, n_edge=12)

    def gradient(pool):
        def loss(weight):
            pooled = pool(weight * padded.nodes[padded.senders], padded.receivers, 6)
            return jnp.where(jraph.get_node_padding_mask(padded)[:, None], weight * pooled, 0).sum()

        return jax.grad(loss)(1.0)

    assert jnp.isnan(gradient(jraph.segment_max))
    assert gradient(lambda *args: jax_segops.segment_max(*args, fill_value=0)) == 12


@pytest.mark.parametrize("args", [("--only", "small|2-D"), ("--sweep", "--only", "option|rows=4 ")])
def test_benchmark(args, tmp_path):
    run_python("-m", "benchmarks", *args, "--rounds", 1, "--output", tmp_path, cwd=ROOT)
    results = json.loads((tmp_path / "benchmark.json").read_text())["results"]
    assert len(results) >= 3
    assert all(result["plain_jax"] for result in results)
    assert (tmp_path / "benchmark.png").exists()
