import collections
import importlib
import os
import random
import sys

import hypothesis
import jax
import pytest
from meshes import AUTO, EXPLICIT, make_mesh

from jax_segops import _explain, _extensions
from jax_segops._core import primitive
from jax_segops._grouping import planning

# Child processes and parallel workers share the GPU with this one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")


def context_of_a_gpu(platform, *rest, context=primitive.LoweringContext):
    """Has calls that are compiled for the CPU make the choices that they would on a GPU."""
    return context(platform and "cuda", *rest)


def pytest_addoption(parser):
    parser.addoption(
        "--emulator",
        metavar="FOLDER",
        help="run the CUDA kernels in place of the CPU's, from the build of tests/native in FOLDER",
    )
    parser.addoption("--all-cases", action="store_true", help="run every case of every test")
    parser.addoption(
        "--sample",
        type=int,
        default=0,
        metavar="NUMBER",
        help="which two cases of each test to run; all but sample 0 use XLA's normal settings",
    )


def pytest_configure(config):
    # XLA's compiler takes most of the tests' time, so the default sample turns much of it off.
    is_default = not (config.getoption("--all-cases") or config.getoption("--sample"))
    jax.config.update("jax_disable_most_optimizations", is_default)
    # XLA's older code generator is quicker to compile with. Later versions of JAX lack it.
    if is_default and jax.__version_info__ < (0, 11):
        flags = os.environ.get("XLA_FLAGS", "")
        os.environ["XLA_FLAGS"] = f"{flags} --xla_cpu_use_fusion_emitters=false"
    hypothesis.settings.register_profile(
        "seeded",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=30 if config.getoption("--all-cases") else 5,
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
        primitive.LoweringContext = context_of_a_gpu


CASES_PER_TEST = 2


def sample_of(cases, number):
    """A few of one test's cases. Samples share none, until the test has run out of cases."""
    left = random.Random(cases[0].originalname).sample(cases, len(cases))
    places = {(CASES_PER_TEST * number + i) % len(cases) for i in range(CASES_PER_TEST)}
    values = {case: [(n, repr(x)) for n, x in parameters_of(case).items()] for case in cases}
    uses = collections.Counter()
    for place in range(max(places) + 1):
        # The next case is the one whose parameters the earlier ones have used least.
        case = min(left, key=lambda case: sum(uses[value] for value in values[case]))
        left.remove(case)
        uses.update(values[case])
        if place in places:
            yield case


def sampled(items, number):
    kept, by_test = set(), collections.defaultdict(list)
    for item in items:
        if item.get_closest_marker("always"):
            kept.add(item)
        else:
            by_test[item.function].append(item)
    return kept.union(*(sample_of(cases, number) for cases in by_test.values()))


def parameters_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    def suits_the_kernels(item):
        if not config.getoption("--emulator"):
            return not item.get_closest_marker("emulated")
        is_plain = parameters_of(item).get("implementation") == "xla"
        return not is_plain and not item.get_closest_marker("cpu_kernels")

    chosen = list(filter(suits_the_kernels, items))
    is_whole = config.getoption("--all-cases")
    chosen = set(chosen) if is_whole else sampled(chosen, config.getoption("--sample"))
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]


def pytest_report_header():
    backend = "cpu" if jax.default_backend() == "cpu" else "cuda"
    extension = _extensions.EXTENSIONS[backend]
    return f"jax {jax.__version__}, {backend} kernels: {extension.module or extension.describe()}"


KERNEL_FLOATS = {"float16", "bfloat16", "float32", "float64"}


def lacks_a_kernel(op, operands, on_gpu):
    """All calls that have none. This must not ask the package, which is what it checks."""
    if op.name in ("sort", "rank", "deviations", "exponentials"):
        return on_gpu
    if op.name == "top-k":
        return on_gpu and (op.k > 32 or operands.data.dtype.itemsize > 4)
    if op.name == "derivative of winners":
        return (
            operands.per_segment is None
            or not operands.has_segments
            or operands.varies_in_row(operands.ids, operands.borders)
            or operands.per_segment.dtype.name not in KERNEL_FLOATS
            or bool(op.summed_axes or jax.typeof(operands.winners).sharding.mesh.auto_axes)
            or (on_gpu and operands.take is None)
        )
    if op.name == "count":
        return on_gpu or operands.ids is operands.take is operands.mask is None
    if op.name in ("sum", "spread", "dot product", "building the rows"):
        dtypes = {x.dtype.name for x in op.factors(operands).values()}
        if on_gpu:
            return op.result_has_rows(operands) or not dtypes <= KERNEL_FLOATS
        return not dtypes <= KERNEL_FLOATS | {f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32)}
    return False


@pytest.fixture(autouse=True)
def native_calls_reach_a_kernel(request):
    """Plain JAX gives the same results, so it could otherwise hide a kernel that never ran."""
    with _explain.watch() as runs:
        yield
    has_cuda_kernels = request.config.getoption("--emulator") or jax.default_backend() == "gpu"
    assert not [
        (op.name, plan.why_plain)
        for plan, op, operands, _ in runs
        if plan.why_plain not in ("", "XLA cannot partition a custom call on empty arrays")
        and op.implementation == "native"
        and not lacks_a_kernel(op, operands, has_cuda_kernels)
        and not request.node.get_closest_marker("declined")
    ]


@pytest.fixture(params=["native", "xla", None])
def implementation(request):
    """None is what users run, and "native" fails if the kernels are missing."""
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
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(primitive, "LoweringContext", context_of_a_gpu)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(
    params=[(EXPLICIT, EXPLICIT), (AUTO, AUTO), (EXPLICIT, AUTO)], ids=["explicit", "auto", "mixed"]
)
def mesh(request, monkeypatch):
    """The default then takes the kernels wherever the layout allows, however small the shards."""
    choose = planning.choose
    monkeypatch.setattr(
        planning, "choose", lambda *args, **rest: choose(*args[:-1], lambda: "", **rest)
    )
    with jax.set_mesh(mesh := make_mesh(*request.param)):
        yield mesh
