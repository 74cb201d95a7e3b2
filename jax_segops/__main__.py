"""Prints the versions and which kernels are in use."""

import argparse
import platform
import sys

import jax
import jaxlib
import numpy

import jax_segops
from jax_segops import _check, _extensions


def _default_extension() -> _extensions.Extension | None:
    device = jax.devices()[0]
    # JAX calls the GPUs of all makers "gpu".
    is_cuda = device.platform == "gpu" and "cuda" in device.client.platform_version.lower()
    return _extensions.EXTENSIONS.get("cuda" if is_cuda else device.platform)


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m jax_segops", description=__doc__)
    parser.add_argument("--check", action="store_true", help=_check.__doc__)
    options = parser.parse_args()

    packages = (f"{p.__name__} {p.__version__}" for p in (jax_segops, jax, jaxlib, numpy))
    print(*packages, f"Python {platform.python_version()}", sep=", ")
    print(f"Default backend: {jax.default_backend()}")
    for name, extension in _extensions.EXTENSIONS.items():
        print(f"{name.upper()} kernels: {extension.describe()}")
    if options.check:
        print(f"Device: {jax.devices()[0].device_kind}, on {platform.platform()}")
        if (default := _default_extension()) is None or default.module is None:
            sys.exit("There are no kernels to check on the default backend.")
        sys.exit(0 if _check.check() else 1)


if __name__ == "__main__":
    _main()
