"""Where the kernels cannot run, calls warn once and use plain JAX."""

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
    """Stands in for a CUDA 13 build, on a machine with that driver and GPUs of those kinds."""

    def set_up(driver, *capabilities):
        def local_devices(backend):
            if not capabilities:
                raise RuntimeError(f"Unknown backend {backend}")
            return [SimpleNamespace(compute_capability=c, device_kind="card") for c in capabilities]

        module = SimpleNamespace(
            kernels=["nonzero"],
            scratch_bytes=lambda *_: 0,
            driver_version=lambda: driver,
            toolkit_version=13020,
            oldest_architecture=75,
        )
        monkeypatch.setitem(_extensions.EXTENSIONS, "cuda", _extensions.Extension("cuda", module))
        monkeypatch.setattr(jax, "local_devices", local_devices)

    return set_up


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (
            (13000, "9.0", "7.0"),
            "built for sm_75 and later, and the card is sm_70. .* CUDAARCHS=70",
        ),
        ((12080, "9.0"), "CUDA 13 and the driver supports only CUDA 12. Update the driver"),
    ],
)
def test_an_old_card_or_driver(found, message, machine):
    machine(*found)
    with pytest.warns(RuntimeWarning, match=message) as caught:
        assert "jax_segops_" not in lower_for_cuda()
    assert len(caught) == 1
    with pytest.raises(RuntimeError, match=message):
        lower_for_cuda("native")


@pytest.mark.parametrize("found", [(13000, "7.5"), (14000, "12.0"), (0,)], ids=str)
def test_a_fit_machine_and_one_without_a_gpu_get_the_kernels(found, machine):
    machine(*found)
    with warnings.catch_warnings(action="error"):
        assert "jax_segops_nonzero" in lower_for_cuda()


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
