"""Times jax_segops beside plain JAX and any installed peers, on the default backend."""

import argparse
import dataclasses
import functools
import importlib.util
import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_segops
from benchmarks.contest import Call, time_in_turns
from benchmarks.result import Result
from benchmarks.workloads import SWEEP, TYPICAL, Workload
from jax_segops import _explain, _extensions

Race = Callable[[dict[str, Call]], dict[str, float]]


def lower_levels(call: Call) -> dict[str, Call]:
    """Versions of `call` that each use one of the instruction sets below the active one."""
    cpu = _extensions.EXTENSIONS["cpu"].module
    if cpu is None or jax.default_backend() != "cpu":
        return {}
    active, levels = cpu.instruction_set(), cpu.instruction_sets()

    def call_with(level: str) -> Any:
        cpu.use_instruction_set(level)
        try:
            return call()
        finally:
            cpu.use_instruction_set(active)

    return {x: functools.partial(call_with, x) for x in reversed(levels[: levels.index(active)])}


def measure(
    name: str, workload: Workload, seed: int, race: Race, with_peers: bool, strategy: str | None
) -> Result:
    with jax.enable_x64(workload.dtype in ("int64", "float64")):
        contest = workload.contest(np.random.default_rng(seed))
        if not with_peers:
            contest.peers.clear()
        with _explain.watch(strategy) as runs:
            contest.ours()
        ran = (
            strategy or kernel
            for run in runs
            for kernel, strategy in run.kernels or [("plain JAX", "")]
        )
        contest.check()
        levels = lower_levels(contest.ours)
        peers = {name: peer.call for name, peer in contest.peers.items()}
        calls: dict[str, Call] = {
            "ours": contest.ours,
            **({"xla": contest.our_xla} if contest.our_xla else {}),
            **contest.plain_jax,
            **peers,
            **levels,
        }
        times = race(calls)
        groups = ({n: times[n] for n in group} for group in (contest.plain_jax, peers, levels))
        plain_jax, peer_times, level_times = groups
        share = contest.ours.temporary_share()
    return Result(
        name,
        workload.sizes(),
        times["ours"],
        times.get("xla"),
        plain_jax,
        peer_times,
        level_times,
        share,
        list(dict.fromkeys(ran)),
    )


def eager_overheads(race: Race) -> dict[str, float]:
    """How many seconds longer a tiny call takes without `jit`."""
    data, ids = jnp.arange(10.0), jnp.arange(10) % 3
    functions = {
        "segment_argmax": lambda x, i: jax_segops.segment_argmax(x, i, 3),
        "segment_max": lambda x, i: jax_segops.segment_max(x, i, 3, fill_value=0),
        "nonzero": lambda x, _: jax_segops.nonzero(x, size=3, fill_value=-1),
    }

    def finished(function: Any) -> Call:
        return lambda: jax.block_until_ready(function(data, ids))

    overheads = {}
    for name, f in functions.items():
        times = race({"eager": finished(f), "jit": finished(jax.jit(f))})
        overheads[name] = times["eager"] - times["jit"]
    return overheads


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--sweep", action="store_true", help="many more shapes, without peers")
    parser.add_argument(
        "--only", default="", type=re.compile, metavar="REGEX", help="workloads to run"
    )
    parser.add_argument(
        "--strategy",
        choices=_explain.strategies(),
        help="force this strategy of the CPU kernels where it exists",
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--runs", type=int, default=1, help="run everything this often, and keep each worst lead"
    )
    parser.add_argument("--even-if-busy", action="store_true", help="do not wait for a free core")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--output",
        type=Path,
        default=Path(),
        metavar="FOLDER",
        help="for benchmark.json and benchmark.png",
    )
    args = parser.parse_args()
    # With asynchronous dispatch, plain JAX would pay for handing work to another thread, which a
    # kernel call does not do.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    chosen = {
        n: w for n, w in (SWEEP if args.sweep else TYPICAL).items() if re.search(args.only, n)
    }
    for name, workload in list(chosen.items()):
        if (module := getattr(workload, "needs", None)) and not importlib.util.find_spec(module):
            print(f'Leaving out "{name}", which needs {module}.')
            del chosen[name]
    if not chosen or min(args.rounds, args.runs) < 1:
        parser.error("nothing to measure: check --only, --rounds and --runs")
    args.output.mkdir(parents=True, exist_ok=True)

    setting = f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} cores"
    print(setting, end="\n\n")
    worst: dict[str, Result] = {}
    race = functools.partial(time_in_turns, rounds=args.rounds, even_if_busy=args.even_if_busy)
    for run in range(1, args.runs + 1):
        for number, (name, workload) in enumerate(chosen.items()):
            if sys.stderr.isatty():
                print(f"Run {run}: {number + 1}/{len(chosen)}  ", end="\r", file=sys.stderr)
            result = measure(name, workload, args.seed, race, not args.sweep, args.strategy)
            worst[name] = min(
                worst.get(name, result), result, key=lambda r: r.speed_up(r.plain_jax)
            )
            if run < args.runs:
                continue
            cells = worst[name].cells()
            if number == 0:
                print("|", " | ".join(cells), "|\n" + "|---" * len(cells) + "|")
            print("|", " | ".join(cells.values()), "|", flush=True)

    results = list(worst.values())
    overheads = eager_overheads(race)
    print("\nEager overhead:", ", ".join(f"{n} {t * 1e6:.0f} µs" for n, t in overheads.items()))
    report = {
        "setting": setting,
        "eager_overhead": overheads,
        "results": [dataclasses.asdict(r) for r in results],
    }
    (args.output / "benchmark.json").write_text(json.dumps(report, indent=1))
    print(f"Wrote {args.output / 'benchmark.json'}")
    if importlib.util.find_spec("matplotlib") is None:
        print("Install matplotlib to get a chart.")
        return
    from benchmarks.chart import save_chart

    save_chart(results, f"jax_segops: {setting}", args.output / "benchmark.png")
    print(f"Wrote {args.output / 'benchmark.png'}")


if __name__ == "__main__":
    main()
