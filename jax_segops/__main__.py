"""`python -m jax_segops` prints the versions and which kernels are in use."""

import platform

import jax
import jaxlib
import numpy

import jax_segops
from jax_segops import _extensions


def _main() -> None:
    packages = (f"{p.__name__} {p.__version__}" for p in (jax_segops, jax, jaxlib, numpy))
    print(*packages, f"Python {platform.python_version()}", sep=", ")
    print(f"Default backend: {jax.default_backend()}")
    for name, extension in _extensions.EXTENSIONS.items():
        print(f"{name.upper()} kernels: {extension.describe()}")


if __name__ == "__main__":
    _main()
