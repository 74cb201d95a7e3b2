"""`python -m jax_segops --check`."""

import itertools
import sys

import jax
import numpy as np
import pytest

import jax_segops as so
from jax_segops import __main__, _explain, _extensions
from jax_segops._extremum.plan import Reduction


@pytest.fixture
def run(monkeypatch):
    def exit_code():
        with pytest.raises(SystemExit) as stop:
            __main__._main()
        return stop.value.code

    monkeypatch.setattr(sys, "argv", ["jax_segops", "--check"])
    return exit_code


def test_it_fails_on_a_planted_fault(run, monkeypatch, capsys):
    first = list(itertools.islice(__main__._problems(), 1))
    monkeypatch.setattr(__main__, "_problems", lambda: first)
    monkeypatch.setattr(Reduction, "kernel_options", {"smallest": False, "skip_nan": True})
    assert run() == 1
    assert capsys.readouterr().out.count("MISMATCH") == 1


def test_it_fails_if_the_bits_change_from_run_to_run(run, monkeypatch, capsys):
    nudges = itertools.count()

    def drifting(data, implementation):
        nudge = jax.pure_callback(lambda: np.float32(next(nudges)), jax.ShapeDtypeStruct((), "f4"))
        return so.segment_argmax(
            data, offsets=np.int32([0, 1]), implementation=implementation
        ), 1 + 1e-6 * nudge

    problem = __main__.Problem("drift", drifting, {"data": np.float32([0])}, rounds=True)
    monkeypatch.setattr(__main__, "_problems", lambda: [problem])
    assert run() == 1
    report = capsys.readouterr().out
    assert "CHANGES FROM RUN TO RUN" in report
    assert "MISMATCH" not in report


def test_it_says_if_there_are_no_kernels(run, monkeypatch):
    for name in ("cpu", "cuda"):
        monkeypatch.setitem(_extensions.EXTENSIONS, name, _extensions.Extension(name, problem="."))
    assert "no kernels to check" in run()


@pytest.mark.cpu_kernels
def test_its_problems_reach_every_cpu_kernel_and_strategy():
    with _explain.watch() as runs, jax.default_device(jax.devices("cpu")[0]):
        for problem in __main__._problems():
            with jax.enable_x64(problem.needs_x64):
                assert __main__._has_kernel(problem), problem.name
    kernels = _extensions.EXTENSIONS["cpu"].module.kernels
    listed = {(kernel, name) for kernel, names in kernels.items() for name in names or [""]}
    assert listed - {called for run in runs for called in run.kernels} == set()
