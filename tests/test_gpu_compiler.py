"""Needs jax-cuda13-plugin, nvcc and the CUDA kernels, and no GPU."""

import json
import os

import pytest
from processes import run_python


@pytest.mark.extended
def test_xla_compiles_one_call_with_the_expected_scratch():
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    output = run_python(
        "gpu_compiler.py",
        JAX_PLATFORMS="cpu",
        JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1",
        XLA_FLAGS=f"--xla_gpu_autotune_level=0 --xla_gpu_cuda_data_dir={toolkit}",
    )
    report = json.loads(output)
    keys, marks = 8 * 1024, (1 << 20) // 8 + 8 * 128  # A bit per element and a count per tile.
    scratch = {"argmax": keys, "argmax vmap": 8 * keys, "nonzero": marks, "nonzero vmap": 8 * marks}
    for name, expected in scratch.items():
        assert report[name]["calls"] == 1
        # XLA adds alignment, a table of the results, and nonzero's count and fill.
        assert expected <= report[name]["temporary"] <= expected + 1024
