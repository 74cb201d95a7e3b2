"""Loads the compiled kernels and registers them with XLA, or records why they cannot run."""

import dataclasses
import importlib
import os
import pkgutil
import re
import sys
import warnings
from pathlib import Path
from types import ModuleType

import jax

from jax_segops import _sources
from jax_segops._core.primitive import KERNEL_PLATFORMS

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")
# Without these options, pip would keep what is installed, or take a wheel again.
_FROM_SOURCE = "pip install --force-reinstall --no-deps --no-cache-dir --no-binary jax-segops"
_FROM_SOURCE = "pip install -e ." if _sources.is_checkout() else f"{_FROM_SOURCE} jax-segops"
_HOW_TO_BUILD = {
    "cpu": (
        "Reinstall jax_segops from a wheel for win_amd64, in a 64-bit Python for x86, or use WSL."
        if sys.platform == "win32"
        else "Get GCC 11, Clang 14 or a later one, and Python's headers. Then reinstall with "
        f"`JAX_SEGOPS_NATIVE=ON {_FROM_SOURCE}`."
    ),
    "cuda": (
        f"Get nvcc, and reinstall with `JAX_SEGOPS_CUDA=ON {_FROM_SOURCE}`."
        if sys.platform == "linux"
        else "JAX supports CUDA only on Linux."
    ),
}
# Handlers and jaxlibs of these versions of XLA's FFI are known to work together.
_OLDEST_KNOWN_FFI, _NEWEST_KNOWN_FFI = (0, 3), (0, 6)


@dataclasses.dataclass
class Extension:
    """One platform's kernels. If `module` is None, `problem` says why and how to fix it."""

    platform: str
    module: ModuleType | None = None
    problem: str = ""
    is_registered: bool = True
    is_checked: bool = False
    has_warned: bool = False

    def check(self) -> None:
        """Runs the checks that need a running backend, which importing the package must not start.

        If one fails, `module` becomes None and `problem` gives the reason.
        """
        if self.module is None or self.is_checked:
            return
        problem = None if self.is_registered else _try_to_register(self.module, self.platform)
        if self.platform == "cuda":
            problem = problem or _gpu_problem(self.module)
        if problem:
            self.module, self.problem = None, problem
        self.is_checked = True

    def describe(self) -> str:
        self.check()
        if self.module is None:
            return f"not loaded, because {self.problem}"
        if hasattr(self.module, "instruction_set"):
            return f"loaded, instruction set {self.module.instruction_set()}"
        return "loaded"


def target_name(kernel: str, *, partitionable: bool) -> str:
    return f"jax_segops_{kernel}" + ("_partitionable" if partitionable else "")


def register(module: ModuleType, platform: str) -> None:
    xla_platform = {"cuda": "CUDA"}.get(platform, platform)
    for kernel in module.kernels:
        for partitionable in (False, True):
            name = target_name(kernel, partitionable=partitionable)
            jax.ffi.register_ffi_target(name, module.handler, platform=xla_platform)
            if partitionable:
                jax.ffi.register_ffi_target_as_batch_partitionable(name)


def _jaxlib_ffi_version() -> tuple[int, ...]:
    header = Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h").read_text("utf-8")
    return tuple(map(int, re.findall(r"#define XLA_FFI_API_(?:MAJOR|MINOR) (\d+)", header)))


def _version_problem(module: ModuleType, fix: str) -> str:
    built, installed = (".".join(map(str, v)) for v in (module.ffi_version, _jaxlib_ffi_version()))
    return f"they were built for XLA FFI {built} and the installed jaxlib has {installed}. {fix}"


def _load(platform: str) -> Extension:
    try:
        module = importlib.import_module(f"{__package__}._{platform}")
        installed = _jaxlib_ffi_version()
    except ModuleNotFoundError:
        return Extension(platform, problem=f"they were not built. {_HOW_TO_BUILD[platform]}")
    except (ImportError, OSError) as error:
        return Extension(platform, problem=f"of this error: {error}. {_HOW_TO_BUILD[platform]}")
    # An installed package came with its own kernels, but a checkout may find those of any version.
    if _sources.is_checkout() and getattr(module, "fingerprint", None) != _sources.fingerprint():
        problem = "they were built from other sources than those of this checkout"
        return Extension(platform, problem=f"{problem}. Reinstall with `{_FROM_SOURCE}`.")
    # JAX passes the registered handlers to XLA when a backend starts. If XLA refuses one at that
    # point, as too new or too old, the whole backend breaks and not just our calls. So register a
    # handler here only if its version is known to work.
    built = module.ffi_version
    if built > installed:
        fix = "Upgrade jax, or reinstall jax_segops with build isolation."
        return Extension(platform, problem=_version_problem(module, fix))
    if built != installed and not (built >= _OLDEST_KNOWN_FFI and installed <= _NEWEST_KNOWN_FFI):
        return Extension(platform, module, is_registered=False)
    register(module, platform)
    return Extension(platform, module)


def _try_to_register(module: ModuleType, platform: str) -> str | None:
    """Registers kernels that XLA may refuse as too old. Returns the problem, if there is one.

    No header states the oldest FFI version that XLA accepts, so the only way to find out is to try.
    The backend is started first, because a running backend can refuse a handler without breaking.
    """
    jax.devices()
    try:
        register(module, platform)
    except (RuntimeError, SystemError):  # The CUDA plugin fails to translate its own error.
        fix = f"Upgrade jax_segops, or reinstall it with `{_FROM_SOURCE} --no-build-isolation`."
        return _version_problem(module, fix)
    return None


def _gpu_problem(module: ModuleType) -> str | None:
    try:
        gpus = jax.local_devices(backend="cuda")
    except RuntimeError:
        return None  # The program is being lowered for another machine.
    for gpu in gpus:
        if reason := module.why_kernels_cannot_run(gpu.local_hardware_id):
            architecture = gpu.compute_capability.replace(".", "")
            return (
                f"they were built with {module.built_with}, and on the {gpu.device_kind} "
                f'(sm_{architecture}) CUDA says "{reason}". Update the driver, or get an '
                "nvcc that knows this GPU and is no newer than its driver, and reinstall with "
                f"`CUDAARCHS={architecture} {_FROM_SOURCE}`."
            )
    return None


def _cap_instruction_set(module: ModuleType, cap: str) -> None:
    if cap not in INSTRUCTION_SETS:
        message = f"Ignoring JAX_SEGOPS_ISA={cap}: use one of {', '.join(INSTRUCTION_SETS)}."
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return
    module.use_instruction_set(module.instruction_sets()[: INSTRUCTION_SETS.index(cap) + 1][-1])


# Python started in a checkout imports the source folder, which has no compiled modules. This
# lets it find those of the installed package.
if _sources.is_checkout():
    _package = sys.modules[__package__]
    _package.__path__ = pkgutil.extend_path(_package.__path__, __package__)

EXTENSIONS = {platform: _load(platform) for platform in KERNEL_PLATFORMS}

if (_cap := os.environ.get("JAX_SEGOPS_ISA")) and (_cpu := EXTENSIONS["cpu"].module):
    _cap_instruction_set(_cpu, _cap.lower())
