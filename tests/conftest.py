import importlib
import os
import sys

import hypothesis
import jax
import pytest

from jax_segops import _extensions

# Child processes and parallel workers share the GPU with this one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--emulator",
        metavar="FOLDER",
        help="run the CUDA kernels in place of the CPU's, from the build of tests/native in FOLDER",
    )


def pytest_configure(config):
    if folder := config.getoption("--emulator"):
        sys.path.append(folder)
        module = importlib.import_module("_cuda")
        own_name = _extensions.target_name
        _extensions.target_name = lambda *args, **kwargs: "emulated_" + own_name(*args, **kwargs)
        _extensions.register(module, "cpu")
        _extensions.EXTENSIONS["cpu"] = _extensions.Extension("cpu", module)


def pytest_report_header():
    backend = "cpu" if jax.default_backend() == "cpu" else "cuda"
    extension = _extensions.EXTENSIONS[backend]
    return f"jax {jax.__version__}, {backend} kernels: {extension.module or extension.describe()}"


@pytest.fixture(params=["native", "xla"])
def implementation(request):
    """Never None, so that missing kernels fail a test and do not fall back."""
    return request.param


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield
