"""What happens at import, with and without working kernels."""

import functools
import importlib.metadata
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from processes import ROOT, run_python

import jax_segops as so
from jax_segops import _extensions

pytestmark = pytest.mark.cpu_kernels

USE_WITHOUT_KERNELS = """
import sys, types, warnings
from unittest.mock import ANY
sys.modules["jax_segops._cpu"] = {module}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    import jax.numpy as jnp, jax_segops
    assert jax_segops.segment_argmax(jnp.arange(3), jnp.array([0, 0, 1])).tolist() == [1, 2]
    assert jax_segops.flatnonzero(jnp.arange(3)).tolist() == [1, 2]
(warning,) = caught
print(warning.message)
try:
    jax_segops.nonzero(jnp.arange(3), implementation="native")
except RuntimeError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("module", "cause", "fix"),
    [
        (
            "None",
            "they were not built",
            "win_amd64" if sys.platform == "win32" else "JAX_SEGOPS_NATIVE=ON pip install",
        ),
        (
            "types.SimpleNamespace(fingerprint=ANY, ffi_version=(0, 999))",
            "built for XLA FFI 0.999",
            "Upgrade jax",
        ),
    ],
    ids=["missing", "too new"],
)
def test_without_kernels_calls_warn_once_and_native_fails(module, cause, fix):
    script = USE_WITHOUT_KERNELS.format(module=module)
    warning, error = run_python("-c", script, JAX_PLATFORMS="cpu").splitlines()
    assert "using slower plain JAX" in warning
    assert 'implementation="native" is unavailable' in error
    assert all(part in text for part in (cause, fix) for text in (warning, error))


def test_a_checkout_refuses_kernels_of_other_sources(tmp_path):
    """The copy has no kernels of its own, and so finds those of the installed package."""
    # The default way to copy needs a function that Wine lacks.
    copy = functools.partial(shutil.copytree, copy_function=shutil.copyfile)
    copy(ROOT / "csrc", tmp_path / "csrc")
    copy(
        Path(so.__file__).parent,
        tmp_path / "jax_segops",
        ignore=shutil.ignore_patterns("*.so", "*.pyd"),
    )
    beside = Path(_extensions.EXTENSIONS["cpu"].module.__file__).parents[1]

    path = os.pathsep.join([str(beside), *sys.path])

    def report():
        # Without -S, an editable install would lead the import back to its own checkout.
        return run_python(
            "-S", "-m", "jax_segops", cwd=tmp_path, PYTHONPATH=path, JAX_PLATFORMS="cpu"
        )

    assert "CPU kernels: loaded" in report()
    with (tmp_path / "csrc" / "sum" / "problem.h").open("a") as source:
        source.write("// A later commit.\n")
    assert re.search("CPU kernels: not loaded, .* other sources .* `pip install -e .`", report())


def test_a_gpu_without_kernels_warns_once(monkeypatch):
    monkeypatch.setitem(_extensions.sys.modules, "jax_segops._cuda", None)
    monkeypatch.setitem(_extensions.EXTENSIONS, "cuda", _extensions._load("cuda"))
    find = jax.jit(lambda a: (so.nonzero(a, size=2), so.nonzero(a, size=3)))
    advice = "JAX_SEGOPS_CUDA=ON" if sys.platform == "linux" else "CUDA only on Linux"
    with pytest.warns(RuntimeWarning, match=advice) as caught:
        exported = jax.export.export(find, platforms=["cuda"])(jnp.ones(3))
    assert len(caught) == 1
    assert "jax_segops_" not in exported.mlir_module()


def test_report_from_the_repository_root():
    report = run_python("-m", "jax_segops", cwd=ROOT, JAX_SEGOPS_ISA="baseline")
    assert f"jax {jax.__version__}" in report
    assert "CPU kernels: loaded, instruction set baseline" in report
    assert "CUDA kernels: " in report


def test_the_report_advises_no_cuda_without_a_gpu():
    script = """
import runpy, sys
sys.modules["jax_segops._cuda"] = None
runpy.run_module("jax_segops", run_name="__main__")
"""
    assert "CUDA kernels: not needed" in run_python("-c", script, JAX_PLATFORMS="cpu")


def test_the_instruction_set_is_a_cap():
    class Cpu:
        def instruction_sets(self):
            return ["baseline", "avx2"]

        def use_instruction_set(self, name):
            chosen.append(name)

    chosen = []
    for cap in ("baseline", "avx2", "avx512"):
        _extensions._cap_instruction_set(Cpu(), cap)
    with pytest.warns(RuntimeWarning, match="Ignoring JAX_SEGOPS_ISA=sse"):
        _extensions._cap_instruction_set(Cpu(), "sse")
    assert chosen == ["baseline", "avx2", "avx2"]


def test_the_version_is_that_of_the_installed_package():
    assert so.__version__ == importlib.metadata.version("jax_segops")


def test_a_new_process_loads_a_saved_executable(tmp_path):
    """It needs the handlers at import, so this fails on an FFI version that is not listed."""
    script = """
import pathlib, pickle, sys, jax, jax_segops
from jax.experimental import serialize_executable
path, a = pathlib.Path(sys.argv[1]), jax.numpy.arange(3)
if path.exists():
    print(serialize_executable.deserialize_and_load(*pickle.loads(path.read_bytes()))(a))
else:
    find = jax.jit(lambda a: jax_segops.flatnonzero(a, size=2, implementation="native"))
    path.write_bytes(pickle.dumps(serialize_executable.serialize(find.lower(a).compile())))
"""
    outputs = [run_python("-c", script, tmp_path / "saved", JAX_PLATFORMS="cpu") for _ in range(2)]
    assert outputs == ["", "[1 2]\n"]


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="the GIL is always on")
def test_an_import_leaves_the_gil_off():
    """Free-threaded Python turns it on for a module that does not declare itself safe."""
    assert (
        run_python("-c", "import jax_segops._cpu, sys; print(sys._is_gil_enabled())") == "False\n"
    )
