"""The package's modules import each other in one direction only."""

import ast
from pathlib import Path

from processes import run_python

import jax_segops

# Each may import only those before it.
LAYERS = [
    "_core",
    "_sources",
    "_extensions",
    "_dispatch",
    "_explain",
    "_grouping",
    "_sum",
    "_nonzero",
    "_extremum",
    "_order",
    "_softmax",
    "_sort",
    "_variance",
    "qdax",
]


def imports_of(layer):
    """The dotted names that a layer imports from the rest of the package, as lists."""
    root = Path(jax_segops.__file__).parent
    files = [*root.glob(f"{layer}/*.py"), *root.glob(f"{layer}.py")]
    assert files
    return [
        (node.module.split(".")[1:] or [alias.name])
        for file in files
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jax_segops")
        for alias in node.names
    ]


def test_each_layer_imports_only_lower_ones():
    for position, layer in enumerate(LAYERS):
        assert {name[0] for name in imports_of(layer)} <= set(LAYERS[: position + 1]), layer


def test_only_its_own_module_needs_qdax():
    program = """
import sys
sys.modules["qdax"] = None  # This makes importing it fail.
import jax_segops
try:
    import jax_segops.qdax
except ImportError as error:
    print(error)
"""
    assert "pip install 'jax-segops[qdax]'" in run_python("-c", program)
