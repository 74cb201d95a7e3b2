"""Where the kernels cannot run, calls warn once and use plain JAX."""

import functools
import warnings
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from processes import run_python

import jax_segops as so
from jax_segops import _extensions

pytestmark = pytest.mark.cpu_kernels


def lower_for_cuda(implementation=None):
    find = jax.jit(lambda a: [so.nonzero(a, size=n, implementation=implementation) for n in (2, 3)])
    return jax.export.export(
        find,
        platforms=["cuda"],
        disabled_checks=[jax.export.DisabledSafetyCheck.custom_call("jax_segops_nonzero")],
    )(np.ones(3)).mlir_module()


@pytest.fixture
def machine(monkeypatch):
    """Stands in for a CUDA build, on a machine whose GPUs each give that reason to refuse it."""

    def set_up(*reasons):
        def local_devices(backend):
            if not reasons:
                raise RuntimeError(f"Unknown backend {backend}")
            return [
                SimpleNamespace(local_hardware_id=i, compute_capability="7.0", device_kind="card")
                for i in range(len(reasons))
            ]

        module = SimpleNamespace(
            kernels={"nonzero": [], "segment_extremum": []},
            plan=lambda *call: None if call[-1].get("only_if_fewer_atomics") else (0, ""),
            built_with="CUDA 13.0 for sm_90",
            why_kernels_cannot_run=reasons.__getitem__,
        )
        monkeypatch.setitem(_extensions.EXTENSIONS, "cuda", _extensions.Extension("cuda", module))
        monkeypatch.setattr(jax, "local_devices", local_devices)

    return set_up


def test_a_gpu_that_cannot_run_the_build(machine):
    machine(None, "no kernel image")
    message = r'CUDA 13.0 for sm_90, and on the card \(sm_70\) .*"no kernel image".*`CUDAARCHS=70'
    with pytest.warns(RuntimeWarning, match=message) as caught:
        assert "jax_segops_" not in lower_for_cuda()
    assert len(caught) == 1
    with pytest.raises(RuntimeError, match=message):
        lower_for_cuda("native")


@pytest.mark.parametrize("reasons", [(None, None), ()], ids=["two GPUs", "none"])
def test_a_fit_machine_and_one_without_a_gpu_get_the_kernels(reasons, machine):
    machine(*reasons)
    with warnings.catch_warnings(action="error"):
        assert "jax_segops_nonzero" in lower_for_cuda()


@pytest.mark.parametrize("function", [so.segment_argmax, so.segment_max])
@pytest.mark.parametrize("dtype", ["i4", "f4"])
@pytest.mark.parametrize("options", [{}, {"fill_value": 0}], ids=str)
def test_a_gpu_leaves_a_small_maximum_to_xla_only_if_it_is_one_scatter(
    function, dtype, options, machine
):
    def lowered(implementation):
        call = functools.partial(function, num_segments=3, implementation=implementation, **options)
        traced = jax.jit(call).trace(np.ones((100, 4), dtype), np.zeros(100, np.int32))
        return traced.lower(lowering_platforms=("cuda",)).as_text()

    machine()
    plain = lowered("xla")
    is_one_scatter = plain.count('"stablehlo.scatter"') == 1 and "ui64" not in plain
    assert (lowered(None) == plain) == is_one_scatter


def test_a_handler_that_xla_finds_too_old_leaves_the_backend_whole():
    result, warning = run_python("old_handler.py", "cpu", JAX_PLATFORMS="cpu").splitlines()
    assert result == "[2 3]"
    assert "built for XLA FFI 0.0" in warning
    assert "Upgrade jax_segops" in warning


def test_a_jaxlib_of_an_unknown_version_gets_the_kernels_if_it_takes_them(monkeypatch):
    monkeypatch.setattr(_extensions, "_NEWEST_KNOWN_FFI", (0, 0))
    monkeypatch.setattr(_extensions, "_jaxlib_ffi_version", lambda: (0, 99))
    monkeypatch.setattr(
        _extensions, "target_name", lambda kernel, partitionable: f"late_{kernel}_{partitionable}"
    )
    monkeypatch.setitem(_extensions.EXTENSIONS, "cpu", _extensions._load("cpu"))
    assert not _extensions.EXTENSIONS["cpu"].is_registered
    with jax.default_device(jax.devices("cpu")[0]):
        assert so.flatnonzero(np.arange(77), size=1, implementation="native").tolist() == [1]


def test_importing_starts_no_backend():
    # This setting is refused once a backend runs.
    script = "import jax, jax_segops; jax.config.update('jax_num_cpu_devices', 3)"
    assert run_python("-c", f"{script}; print(jax.device_count())", JAX_PLATFORMS="cpu") == "3\n"
