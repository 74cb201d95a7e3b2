"""Needs jax-cuda13-plugin, nvcc and the CUDA kernels, and no GPU."""

import json
import os

import cuda_graph
import pytest
from processes import run_python

from jax_segops import _extensions


@pytest.mark.extended
def test_xla_compiles_one_call_with_the_expected_scratch(tmp_path):
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    output = run_python(
        "gpu_compiler.py",
        JAX_PLATFORMS="cpu",
        JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1",
        XLA_FLAGS=f"--xla_gpu_autotune_level=0 --xla_gpu_cuda_data_dir={toolkit} "
        + cuda_graph.capturing_flags(tmp_path),
    )
    report = json.loads(output)
    keys, marks = 8 * 1024, (1 << 20) // 8 + 8 * 128  # A bit per element and a count per tile.
    scratch = {"argmax": keys, "argmax vmap": 8 * keys, "nonzero": marks, "nonzero vmap": 8 * marks}
    scratch |= {"top-k": keys, "top-k vmap": 8 * keys}
    assert cuda_graph.count_captured_calls(tmp_path) == 3
    for name, expected in scratch.items():
        assert report[name]["calls"] == 1
        # XLA adds alignment, a table of the results, and nonzero's count and fill.
        assert expected <= report[name]["temporary"] <= expected + 1024


@pytest.mark.extended
def test_the_module_knows_what_it_needs():
    module = _extensions.EXTENSIONS["cuda"].module
    assert (module.toolkit_version // 1000, module.oldest_architecture) == (13, 75)
    assert module.driver_version() >= 0


@pytest.mark.extended
def test_the_plugin_refuses_an_old_handler_without_harm():
    settings = {"JAX_PLATFORMS": "cpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}
    result, warning = run_python("old_handler.py", "cuda", **settings).splitlines()
    assert result == "[2 3]"
    assert "built for XLA FFI 0.0" in warning
