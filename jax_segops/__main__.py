"""`python -m jax_segops` prints the versions and which kernels are in use."""

import platform
from importlib import metadata

import jax

from jax_segops import _extensions


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(not installed)"


def _main() -> None:
    packages = (f"{name} {_version(name)}" for name in ("jax_segops", "jax", "jaxlib", "numpy"))
    print(*packages, f"Python {platform.python_version()}", sep=", ")
    print(f"Default backend: {jax.default_backend()}")
    for name, extension in _extensions.EXTENSIONS.items():
        print(f"{name.upper()} kernels: {extension.describe()}")


if __name__ == "__main__":
    _main()
