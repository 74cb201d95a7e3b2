"""`python -m jax_segops --check`."""

import itertools
import sys

import pytest

from jax_segops import __main__, _check, _extensions
from jax_segops._extremum import Reduction


@pytest.fixture
def run(monkeypatch):
    def exit_code():
        with pytest.raises(SystemExit) as stop:
            __main__._main()
        return stop.value.code

    monkeypatch.setattr(sys, "argv", ["jax_segops", "--check"])
    return exit_code


def test_it_fails_on_a_planted_fault(run, monkeypatch, capsys):
    first = list(itertools.islice(_check._problems(), 1))
    monkeypatch.setattr(_check, "_problems", lambda: first)
    monkeypatch.setattr(Reduction, "kernel_options", {"smallest": False, "skip_nan": True})
    assert run() == 1
    assert capsys.readouterr().out.count("MISMATCH") == 1


def test_it_says_if_there_are_no_kernels(run, monkeypatch):
    for name in ("cpu", "cuda"):
        monkeypatch.setitem(_extensions.EXTENSIONS, name, _extensions.Extension(name, problem="."))
    assert "no kernels to check" in run()
