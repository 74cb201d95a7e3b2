"""Compiles for an H100 that is not there. test_gpu_compiler.py runs this as a script."""

import functools
import json
import re
import sys
import tempfile
from pathlib import Path

import cuda_graph
import jax
import jax.numpy as jnp
import numpy as np
from graphs import with_gradients
from jax.experimental import topologies
from processes import ROOT

import jax_segops as so

H100 = """
gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 core_count: 132 fpus_per_core: 128
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98
  device_memory_size: 85000000000 registers_per_core_limit: 65536 registers_per_block_limit: 65536
  cuda_compute_capability { major: 9 } cub_version: "3.1.2"
}
device_description_str: "NVIDIA H100 80GB HBM3"
platform_name: "CUDA"
"""


ROWS, SEGMENTS = 10**6, 800_000


def array(*shape, dtype=np.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def calls():
    """By name, a function and the types of its arguments."""
    single, wide, ids = array(ROWS), array(ROWS, 128), array(ROWS, dtype=np.int32)
    offsets = array(SEGMENTS + 1, dtype=np.int32)
    small = array(2048, 4096), array(2048, 4096, dtype=np.int32)
    return {
        "single values": (lambda x, ids: so.segment_argmax(x, ids, 1024), single, ids),
        "small entries": (jax.vmap(lambda x, ids: so.segment_argmax(x, ids, 1024)), *small),
        "wide rows": (lambda x, ids: so.segment_argmax(x, ids, SEGMENTS), wide, ids),
        "wide values": (lambda x, ids: so.segment_max(x, ids, SEGMENTS), wide, ids),
        "offsets": (lambda x, offsets: so.segment_argmax(x, offsets=offsets), wide, offsets),
        "take": (lambda x, ids, t: so.segment_argmax(x, ids, SEGMENTS, take=t), wide, ids, ids),
        "top-k": (lambda x, ids: so.segment_top_k(x, ids, 1000, k=32)[1], single, ids),
        "nonzero": (lambda x: so.nonzero(x, size=1000), single),
        "dense top-k": (lambda x: so.top_k(x, 8), array(2048, 4096)),
        "dense top 100": (lambda x: so.top_k(x, 100), array(2048, 4096)),
        "short integer rows": (
            lambda x, ids: so.segment_max(x, ids, SEGMENTS),
            array(ROWS, 4, dtype=np.int32),
            ids,
        ),
    }


def three_layers(h, weights, senders, **receivers):
    """Attention, a mean and a maximum, whose ids have different ranks once they are aligned."""
    shares = so.segment_softmax(weights[:, None] * jnp.arange(4.0), **receivers)
    h = so.segment_sum(h.reshape(-1, 4, 16), take=senders, weights=shares, **receivers)
    h = so.segment_mean(jnp.tanh(h).reshape(-1, 64), take=senders, **receivers)
    return so.segment_max(h, take=senders, weights=weights, fill_value=0, **receivers)


def graph_calls():
    """As `calls`, for two million edges between 200,000 nodes of 64 features."""
    nodes, edges = 200_000, array(2 * 10**6, dtype=np.int32)
    graph = array(nodes, 64), array(*edges.shape), edges

    def layer(function):
        return lambda h, w, senders, ids: function(h, ids, nodes, take=senders, weights=w)

    def plain(h, w, senders, ids):
        return jax.ops.segment_sum(w[:, None] * h[senders], ids, nodes)

    def by_ids(h, w, senders, ids):
        return three_layers(h, w, senders, segment_ids=ids, num_segments=nodes)

    def by_offsets(h, w, senders, offsets):
        return three_layers(h, w, senders, offsets=offsets)

    return {
        "weighted sum and gradients": (with_gradients(layer(so.segment_sum)), *graph, edges),
        "in plain JAX": (with_gradients(plain), *graph, edges),
        "weighted maximum": (layer(so.segment_max), *graph, edges),
        "three layers and gradients": (with_gradients(by_ids), *graph, edges),
        "a batch of graphs": (
            jax.vmap(layer(so.segment_sum)),
            *(array(2, *x.shape, dtype=x.dtype) for x in (*graph, edges)),
        ),
        "three layers by offsets": (by_offsets, *graph, array(nodes + 1, dtype=np.int32)),
    }


def sum_calls():
    """As `calls`, for small or narrow sums by ids with 20 rows a segment."""

    def call(function, rows, *width, dtype=np.float32):
        types = array(rows, *width, dtype=dtype), array(rows, dtype=np.int32)
        return functools.partial(function, num_segments=rows // 20), *types

    def gradient(x, ids, num_segments):
        return jax.grad(lambda h: so.segment_sum(h, ids, 7, take=ids[::-1]).std())(x[:num_segments])

    mapped, *types = call(so.segment_sum, 256)
    by_lengths = array(10_000, 128), array(256, dtype=np.int32)
    return {
        "2,000 x 128": call(so.segment_sum, 2000, 128),
        "50,000 x 3": call(so.segment_sum, 50_000, 3),
        "2 million x 3": call(so.segment_sum, 2 * 10**6, 3),
        "bfloat16": call(so.segment_sum, 50_000, 3, dtype=jnp.bfloat16),
        "mapped": (jax.vmap(mapped), *(array(1024, 256, dtype=x.dtype) for x in types)),
        "jax.ops": call(jax.ops.segment_sum, 50_000, 3),
        "jax.ops products": call(jax.ops.segment_prod, 50_000, 3),
        "complex": call(so.segment_sum, 50_000, 3, dtype=np.complex64),
        "xla": call(functools.partial(so.segment_sum, implementation="xla"), 50_000, 128),
        "softmax": call(so.segment_softmax, 10**6, 4),
        "gradient": call(gradient, 10**6, 3),
        "energies": (
            functools.partial(so.segment_sum, num_segments=16),
            *call(so.segment_sum, ROWS)[1:],
        ),
        "sum by lengths": (lambda x, n: so.segment_sum(x, lengths=n), *by_lengths),
        "mean by lengths": (lambda x, n: so.segment_mean(x, lengths=n), *by_lengths),
        "forces": (forces, array(2500, 3), array(10, 2, 50_000, dtype=np.int32)),
    }


def forces(positions, pairs):
    def step(x, pair):
        return x + so.segment_sum(jnp.tanh(x[pair[0]] - x[pair[1]]), pair[1], len(x)), None

    return jax.lax.scan(step, positions, pairs)[0]


def sharded_calls():
    """As `calls`, with a first axis that is sharded over the Auto axis of a mesh."""

    def batch(function, rows, segments, width):
        call = jax.vmap(functools.partial(function, num_segments=segments))
        return call, array(8, rows, width), array(8, rows, dtype=np.int32)

    return {
        "wide": batch(so.segment_sum, 100_000, 5000, 128),
        "wide, few rows a segment": batch(so.segment_sum, 100_000, 50_000, 128),
        "wide means": batch(so.segment_mean, 100_000, 5000, 128),
        "narrow": batch(so.segment_sum, 100_000, 5000, 3),
        "rows": (
            functools.partial(so.segment_sum, num_segments=5000),
            array(10**6, 128),
            array(10**6, dtype=np.int32),
        ),
    }


def sort_calls():
    """As `calls`. Each of ours is followed by its namesake."""
    unique = {"size": 1000, "return_inverse": True, "axis": 0}
    jobs = [
        ("argsort", {}, array(ROWS)),
        ("argsort", {"descending": True}, array(2000, 500, dtype=jnp.bfloat16)),
        ("sort", {}, array(ROWS)),
        ("sort", {}, array(2000, 500)),
        ("sort", {}, array(2000, 500, dtype=jnp.bfloat16)),
        ("sort", {}, array(ROWS, dtype=np.int32)),
        ("sort", {}, array(ROWS, dtype=np.complex64)),
        ("unique", unique, array(ROWS)),
        ("unique", unique, array(ROWS, 3, dtype=np.int32)),
    ]
    return {
        f"{module.__name__}.{name} {x.dtype}{x.shape}": (
            functools.partial(getattr(module, name), **options),
            x,
        )
        for name, options, x in jobs
        for module in (so, jnp)
    }


def running_sums():
    sys.path.insert(0, str(ROOT))
    from benchmarks.recipes import page

    return {
        "within segments": (page()["running_sum"], array(ROWS), array(ROWS, dtype=np.int32)),
        "cumsum": (jnp.cumsum, array(ROWS)),
    }


def describe(lowered):
    with tempfile.TemporaryDirectory() as folder:
        compiled = lowered.compile({"xla_dump_to": folder, "xla_dump_emitter_re": "ptx|llvm"})
        ptx = "".join(file.read_text() for file in Path(folder).glob("*.ptx"))
        steps = cuda_graph.read_steps(folder)
    text = compiled.as_text()
    return {
        "calls": text.count('custom_call_target="jax_segops_'),
        "cub sorts": len(re.findall(r'custom_call_target="[^"]*cub[^"]*[sS]ort', text)),
        "other sorts": text.count(" sort("),
        "float scatters": len(re.findall(r"= (?:b?f|c)\d+\[[^=]* scatter\(", text)),
        "scattered into": [int(n) for n in re.findall(r"= \w+\[(\d+)[^=]* scatter\(", text)],
        "loops": text.count(" while("),
        "exchanges": re.findall(r" (all-\w+(?:-all)?|collective-permute)(?:-start)?\(", text),
        "compare-and-swaps": ptx.count(".cas."),
        "steps": steps,
        "temporary": compiled.memory_analysis().temp_size_in_bytes,
    }


def main():
    topology = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x4")

    def lowered(function, *types, devices=1):
        mesh = jax.sharding.Mesh(topology.devices[:devices], ("x",))
        sharding = jax.NamedSharding(mesh, jax.P("x"))
        return jax.jit(function).lower(*(x.update(sharding=sharding) for x in types))

    if sys.argv[1] == "single":
        programs = {name: lowered(*call) for name, call in calls().items()}
        for name, (function, *types) in calls().items():
            batched = (array(2, *x.shape, dtype=x.dtype) for x in types)
            programs[f"{name} vmap"] = lowered(jax.vmap(function), *batched)
        types = array(cuda_graph.ROWS), array(cuda_graph.ROWS, dtype=np.int32)
        programs["everything"] = lowered(cuda_graph.everything, *types)
    elif sys.argv[1] == "sharded":
        programs = {name: lowered(*call, devices=4) for name, call in sharded_calls().items()}
        function, data, ids = sharded_calls()["wide"]
        mesh = jax.sharding.Mesh(np.reshape(topology.devices, (2, 2)), ("x", "y"))
        programs["batch and features"] = jax.jit(function).lower(
            data.update(sharding=jax.NamedSharding(mesh, jax.P("x", None, "y"))),
            ids.update(sharding=jax.NamedSharding(mesh, jax.P("x"))),
        )
    else:
        sets = {
            "graphs": graph_calls,
            "sums": sum_calls,
            "sorts": sort_calls,
            "scans": running_sums,
        }
        programs = {name: lowered(*call) for name, call in sets[sys.argv[1]]().items()}
    print(json.dumps({name: describe(program) for name, program in programs.items()}))


if __name__ == "__main__":
    main()
