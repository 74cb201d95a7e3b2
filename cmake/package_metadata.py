"""The metadata that depends on the build: the page for PyPI, the URLs, and the licences.

pyproject.toml names this file, and the build calls the methods of `Provider`.

- JAX_SEGOPS_REPOSITORY is the repository's address on GitHub. An sdist remembers it.
- JAX_SEGOPS_BUNDLES lists the requirements for other packages of `_BUNDLED` that the wheel holds.
"""

import email
import importlib.metadata
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# For each package whose code can end up in a wheel: its licences, and its files that hold them.
_BUNDLED = {
    "pybind11": ("BSD-3-Clause", r"licenses/LICENSE$"),
    "jaxlib": ("Apache-2.0", r"licenses/LICENSE\.txt$"),
    "nvidia-cuda-runtime-cu12": ("LicenseRef-NVIDIA-CUDA-EULA", r"/License\.txt$"),
    # Zig's own runtime, LLVM's C++ library, and MinGW's start-up code.
    "ziglang": (
        "MIT AND Apache-2.0 WITH LLVM-exception AND ZPL-2.1",
        r"licenses/ziglang/(LICENSE|lib/(libcxx|libcxxabi|libunwind|libc/mingw)/.*)$",
    ),
}


def _address() -> str | None:
    if Path("PKG-INFO").exists():
        urls = email.message_from_bytes(Path("PKG-INFO").read_bytes()).get_all("Project-URL", [])
        return dict(url.split(", ") for url in urls).get("Source")
    return os.environ.get("JAX_SEGOPS_REPOSITORY")


def _page(address: str | None, tag: str) -> str:
    """The README, as it must read away from the repository."""
    text = Path("README.md").read_text("utf-8")
    if address is None:
        return text

    def absolute(link: re.Match[str]) -> str:
        view = "raw" if link[1].endswith(".png") else "blob"
        return f"]({address}/{view}/{tag}/{link[1]})"

    text = text.replace("`pip install .`", "`pip install jax-segops`")
    return re.sub(r"\]\((?!https?:|#)([^)]+)\)", absolute, text)


def _notices(package: str) -> list[str]:
    """Copies a package's licence files into the project, since a wheel takes them from there."""
    copies = []
    for file in importlib.metadata.files(package) or []:
        if re.search(_BUNDLED[package][1], file.as_posix()):
            copy = Path("build", "notices", package, "-".join(file.parts[-2:]))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(file.read_binary())
            copies.append(copy.as_posix())
    if not copies:
        raise FileNotFoundError(f"The installed {package} has no licence where one is expected.")
    return copies


class Provider:
    is_compiled = False

    def build_state(self, state: str) -> None:
        is_off = re.fullmatch("(?i)off|0|false|no", os.environ.get("JAX_SEGOPS_NATIVE", ""))
        self.is_compiled = state.endswith("wheel") and not is_off

    def get_requires_for_dynamic_metadata(self, _: Mapping[str, Any]) -> list[str]:
        return os.environ.get("JAX_SEGOPS_BUNDLES", "").split()

    def dynamic_wheel(self, _: Mapping[str, Any]) -> dict[str, bool]:
        return {"license": True, "license-files": True}

    def dynamic_metadata(self, _: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
        address, tag = _address(), f"v{project['version']}"
        bundled = ["pybind11", "jaxlib", *self.get_requires_for_dynamic_metadata({})]
        bundled = [name.partition("=")[0] for name in bundled if self.is_compiled]
        licences = ["Apache-2.0", *(_BUNDLED[name][0] for name in bundled)]
        paths = {
            "Source": "",
            "Documentation": f"/blob/{tag}/README.md#manual",
            "Changelog": f"/blob/{tag}/CHANGELOG.md",
            "Issues": "/issues",
        }
        return {
            "readme": {"content-type": "text/markdown", "text": _page(address, tag)},
            "urls": {name: address + path for name, path in paths.items()} if address else {},
            "license": " AND ".join(dict.fromkeys(licences)),
            "license-files": ["LICENSE", *(file for name in bundled for file in _notices(name))],
        }
