"""Predicts how much faster the CPU kernels run on many cores than on one.

FOLDER must come from scripts/simulate_cores.sh. Only the kernels' time counts. The command fails if
a result depends on the number of cores.
"""

import argparse
import ctypes
import hashlib
import importlib
import re
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import jax
import numpy as np

CORES = (1, 2, 8, 16, 64)
# A job for each way in which the kernels share their work.
_USUAL = (
    "^(niches|many segments|graph (messages|layer)|max without indices|sum of .*|weighted sum"
    "|matrix times vector|(softmax|variance) and gradient|top 4 per niche|rank by .*|argsort"
    "|nonzero, 50%)$"
)


class Simulation(ctypes.Structure):
    """This must match the struct in tests/native/simulated_cores.cc."""

    _fields_ = [(name, ctypes.c_double) for name in ("cores", "work", "span")]


def import_simulation(folder: Path) -> Simulation:
    """Imports the package from `folder`, and returns the state of its simulator."""
    sys.path.insert(0, str(folder))
    # An editable install has a finder of its own, which would otherwise come before the path.
    sys.meta_path.insert(0, PathFinder)
    library = ctypes.CDLL(importlib.import_module("jax_segops._cpu").__file__)
    library.SegopsSimulation.restype = ctypes.POINTER(Simulation)
    simulation: Simulation = library.SegopsSimulation().contents
    return simulation


def predict(
    simulation: Simulation, call: Callable[[], Any], rounds: int
) -> tuple[dict[int, float], bool]:
    """Returns the seconds on each number of cores, and whether all gave the same bits."""
    spans, digests = dict.fromkeys(CORES, np.inf), set()
    for _ in range(rounds):
        for cores in CORES:
            simulation.cores, simulation.span = cores, 0
            leaves = jax.tree.leaves(jax.device_get(call()))
            spans[cores] = min(spans[cores], simulation.span)
            digests.add(hashlib.sha256(b"".join(x.tobytes() for x in leaves)).digest())
    return spans, len(digests) == 1


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cores", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument(
        "--only", default=_USUAL, type=re.compile, metavar="REGEX", help="workloads to run"
    )
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if not (args.folder / "jax_segops" / "simulated").exists():
        parser.error(f"run scripts/simulate_cores.sh {args.folder} first")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    simulation = import_simulation(args.folder)
    from benchmarks.workloads import TYPICAL  # It imports the package, so it must come after that.

    chosen = {name: workload for name, workload in TYPICAL.items() if args.only.search(name)}
    if not chosen or args.rounds < 1:
        parser.error("nothing to predict: check --only and --rounds")
    print("| Predicted gain | ms on 1 core |", *(f"{cores} cores |" for cores in CORES[1:]))
    print("|---" + "|--:" * len(CORES) + "|")
    for name, workload in chosen.items():
        with jax.enable_x64(workload.dtype in ("int64", "float64")):
            call = workload.contest(np.random.default_rng(0)).ours
            spans, same_bits = predict(simulation, call, args.rounds)
        if not same_bits:
            sys.exit(f'The result of "{name}" depends on the number of cores.')
        if spans[1] > 0:  # Otherwise plain JAX did all the work.
            gains = (f"{spans[1] / spans[cores]:.1f} |" for cores in CORES[1:])
            print(f"| {name}: {workload.sizes()} | {spans[1] * 1e3:.3g} |", *gains, flush=True)


if __name__ == "__main__":
    main()
