import collections
import importlib
import os
import sys

import hypothesis
import jax
import pytest
from meshes import AUTO, EXPLICIT, make_mesh

from jax_segops import _extensions, _probe
from jax_segops._core import lowering
from jax_segops._extremum import costs
from jax_segops._sum import costs as sum_costs

# Child processes and parallel workers share the GPU with this one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")


def pytest_addoption(parser):
    parser.addoption(
        "--emulator",
        metavar="FOLDER",
        help="run the CUDA kernels in place of the CPU's, from the build of tests/native in FOLDER",
    )
    parser.addoption(
        "--optimised",
        action="store_true",
        help="let XLA optimise as it does for users, and run other cases of the sampled tests",
    )
    parser.addoption("--thorough", action="store_true", help="as --optimised, but run every case")


def pytest_configure(config):
    thorough = config.getoption("--thorough")
    is_optimised = thorough or config.getoption("--optimised")
    jax.config.update("jax_disable_most_optimizations", not is_optimised)
    hypothesis.settings.register_profile(
        "seeded",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=30 if thorough else 10,
    )
    hypothesis.settings.load_profile("seeded")
    if folder := config.getoption("--emulator"):
        sys.path.append(folder)
        module = importlib.import_module("_cuda")
        own_name = _extensions.target_name
        _extensions.target_name = lambda *args, **kwargs: "emulated_" + own_name(*args, **kwargs)
        _extensions.register(module, "cpu")
        for platform in ("cpu", "cuda"):
            _extensions.EXTENSIONS[platform] = _extensions.Extension(platform, module)
        # Calls that are compiled for the CPU then make the choices that they would on a GPU.
        context = lowering.LoweringContext
        lowering.LoweringContext = lambda platform, *rest: context(platform and "cuda", *rest)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    cases = collections.Counter()

    def is_left_out(item):
        # The emulator gets every test that could reach it, so that no list of them needs keeping.
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if config.getoption("--emulator") and (
            item.get_closest_marker("cpu_kernels") or parameters.get("implementation") == "xla"
        ):
            return True
        if item.get_closest_marker("emulated") and not config.getoption("--emulator"):
            return True
        cases[item.function] += 1
        is_sampled = item.get_closest_marker("sampled") and not config.getoption("--thorough")
        # Five shares no factor with the numbers of implementations and of meshes.
        return is_sampled and cases[item.function] % 5 != 1 + config.getoption("--optimised")

    left_out = set(filter(is_left_out, items))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_report_header():
    backend = "cpu" if jax.default_backend() == "cpu" else "cuda"
    extension = _extensions.EXTENSIONS[backend]
    return f"jax {jax.__version__}, {backend} kernels: {extension.module or extension.describe()}"


def may_use_plain_jax(run, has_cuda_kernels):
    """Whether docs/semantics.md lists this as a call that has no kernel."""
    if run.reason == "XLA cannot partition a custom call on empty arrays":
        return True
    if run.kernel in ("segment_gradient", "segment_sum", "segment_spread", "segment_dot"):
        return has_cuda_kernels or run.reason == "the kernel does not support the call"
    if run.kernel == "segment_top_k" and has_cuda_kernels:
        op, operands = run.arguments
        return op.is_dense or op.k > 32 or operands.data.dtype.itemsize > 4
    return run.kernel == "segment_rank" and has_cuda_kernels


@pytest.fixture(autouse=True)
def native_calls_reach_a_kernel(request):
    """Plain JAX gives the same results, so it could otherwise hide a kernel that never ran."""
    with _probe.watch() as runs:
        yield
    has_cuda_kernels = request.config.getoption("--emulator") or jax.default_backend() == "gpu"
    assert not [
        (run.kernel, run.reason)
        for run in runs
        if isinstance(run, _probe.PlainRun)
        and run.implementation == "native"
        and not may_use_plain_jax(run, has_cuda_kernels)
        and not request.node.get_closest_marker("declined")
    ]


@pytest.fixture(params=["native", "xla"])
def implementation(request):
    """Never None, so that missing kernels fail a test and do not fall back."""
    return request.param


@pytest.fixture(params=_extensions.INSTRUCTION_SETS)
def instruction_set(request):
    cpu = _extensions.EXTENSIONS["cpu"].module
    if request.param not in cpu.instruction_sets():
        pytest.skip(f"this CPU cannot run the {request.param} kernels")
    active = cpu.instruction_set()
    cpu.use_instruction_set(request.param)
    with jax.default_device(jax.devices("cpu")[0]):
        yield request.param
    cpu.use_instruction_set(active)


@pytest.fixture
def standard_promotion():
    """As in users' programs. Other tests run with the strict settings."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(
    params=[(EXPLICIT, EXPLICIT), (AUTO, AUTO), (EXPLICIT, AUTO)], ids=["explicit", "auto", "mixed"]
)
def mesh(request, monkeypatch):
    """The default then takes the kernels wherever the layout allows, however small the shards."""
    for module in (costs, sum_costs):
        monkeypatch.setattr(module, "is_small", lambda *_: False)
    with jax.set_mesh(mesh := make_mesh(*request.param)):
        yield mesh
