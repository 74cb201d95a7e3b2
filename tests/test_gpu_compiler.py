"""Needs jax-cuda13-plugin, nvcc and the CUDA kernels, and no GPU."""

import json
import os
import re

import cuda_graph
import pytest
from processes import run_python

from jax_segops import _extensions

SCRATCH_BYTES = {
    "single values": 8 * 1024,
    "small entries": 0,
    "wide rows": 34.5e6,
    "wide values": 34.5e6,
    "offsets": 19.3e6,
    "take": 34.5e6,
    "top-k": 2.4e6,
    "nonzero": 0.13e6,
}


def compile_for_an_h100(calls, flags=""):
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    output = run_python(
        "gpu_compiler.py",
        calls,
        JAX_PLATFORMS="cpu",
        JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1",
        JAX_ENABLE_COMPILATION_CACHE="0",
        XLA_FLAGS=f"--xla_gpu_autotune_level=0 --xla_gpu_cuda_data_dir={toolkit} {flags}",
    )
    print(output)
    return json.loads(output)


def sorts(call):
    return call["cub sorts"] + call["other sorts"]


def launches(call):
    return sum(not step.endswith("kCommandBuffer") for step in call["steps"])


@pytest.mark.extended
def test_xla_compiles_one_call_with_the_expected_scratch():
    report = compile_for_an_h100("single", cuda_graph.CAPTURE_ALL)
    assert report["everything"]["steps"].count(cuda_graph.CAPTURED_CALL) == cuda_graph.CALLS
    for name, scratch in SCRATCH_BYTES.items():
        for entries, call in [(1, report[name]), (2, report[f"{name} vmap"])]:
            assert call["calls"] == 1, name
            # XLA adds alignment, a table of the results, and nonzero's count and fill.
            assert 0.9 * entries * scratch <= call["temporary"] <= entries * scratch + 2048, name
    assert report["short integer rows"]["calls"] == 0
    assert report["dense top-k"]["calls"] == 1
    assert sorts(report["dense top-k"]) == sorts(report["dense top 100"]) == 0


@pytest.mark.extended
def test_small_and_narrow_sums_need_neither_a_sort_nor_float_atomics():
    report = compile_for_an_h100("sums")
    # These two show that the faults would be noticed.
    assert report.pop("jax.ops products")["compare-and-swaps"] > 0
    plain = report.pop("jax.ops")
    assert (plain["float scatters"], launches(plain)) == (1, 2)
    for name, call in report.items():
        assert sorts(call) == call["float scatters"] == call["compare-and-swaps"] == 0, name
    for name in ("2,000 x 128", "50,000 x 3", "2 million x 3", "bfloat16", "mapped"):
        assert launches(report[name]) <= 6, name
    assert set(report["energies"]["scattered into"]) == {16 * 1024}
    assert launches(report["energies"]) <= 8
    assert report["mean by lengths"]["scattered into"] == []
    assert launches(report["mean by lengths"]) <= launches(report["sum by lengths"]) + 2
    # The one other step of the loop is its condition.
    loop = [step for step in report["forces"]["steps"] if step.count("/") == 1]
    assert loop == ["kWhile/kCustomKernel", "kWhile/kCommandBuffer"]


@pytest.mark.extended
def test_sorts_cost_no_more_than_their_namesakes():
    report = list(compile_for_an_h100("sorts").items())
    for (name, ours), (_, theirs) in zip(report[::2], report[1::2], strict=True):
        assert ours["cub sorts"] == theirs["cub sorts"], name
        assert launches(ours) <= launches(theirs), name
        assert ours["temporary"] <= theirs["temporary"] + 1024, name


@pytest.mark.extended
def test_the_running_sum_of_the_recipes_has_no_loop_and_no_scatter():
    report = compile_for_an_h100("scans")
    print({name: launches(call) for name, call in report.items()})
    ours = report["within segments"]
    assert ours["loops"] == ours["float scatters"] == 0
    assert launches(ours) <= 25


@pytest.mark.extended
def test_sums_sharded_over_auto_axes_stay_on_their_devices():
    report = compile_for_an_h100("sharded")
    for name, call in report.items():
        assert call["float scatters"] == 0, name
        assert call["calls"] == name.startswith("wide"), name
        assert set(call["exchanges"]) == ({"all-reduce"} if name == "rows" else set()), name


@pytest.mark.extended
@pytest.mark.parametrize("flags", ["", "--xla_gpu_deterministic_ops=true"])
def test_graph_layers_need_no_atomic_sums_and_no_array_of_edges(flags):
    report = compile_for_an_h100("graphs", flags)
    plain = report.pop("in plain JAX")  # It shows that these faults would be noticed.
    assert plain["other sorts" if flags else "float scatters"] > 0
    assert [call["cub sorts"] for call in report.values()] == [2, 0, 2, 1, 0]
    for name, call in report.items():
        assert call["float scatters"] == call["other sorts"] == call["loops"] == 0, name
    for call, megabytes in zip(report.values(), [52, 42, 259, 66, 103], strict=True):
        assert call["temporary"] < 1.1e6 * megabytes


@pytest.mark.extended
def test_the_module_says_what_it_was_built_with_and_why_it_cannot_run():
    module = _extensions.EXTENSIONS["cuda"].module
    assert re.fullmatch(r"CUDA 1\d\.\d for sm_\d+(, sm_\d+)*", module.built_with)
    # The first is CUDA's answer on a machine without a driver.
    assert re.search(
        "driver version is insufficient|invalid device", module.why_kernels_cannot_run(9999)
    )


@pytest.mark.extended
def test_the_plugin_refuses_an_old_handler_without_harm():
    settings = {"JAX_PLATFORMS": "cpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}
    result, warning = run_python("old_handler.py", "cuda", **settings).splitlines()
    assert result == "[2 3]"
    assert "built for XLA FFI 0.0" in warning
