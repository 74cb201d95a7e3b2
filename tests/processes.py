"""Runs scripts. A fresh interpreter shows what is decided when JAX or the package starts."""

import os
import runpy
import subprocess
import sys
import types
from pathlib import Path

TESTS = Path(__file__).parent
ROOT = TESTS.parent


def start_python(*args, cwd=TESTS, **environment):
    return subprocess.Popen(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process, timeout=600):
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == 0, stdout + stderr
    return stdout


def run_python(*args, **options):
    return output_of(start_python(*args, **options))


def load_example(name):
    return types.SimpleNamespace(**runpy.run_path(ROOT / "examples" / f"{name}.py"))
