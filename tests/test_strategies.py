import pytest
from large_problems import PROBLEMS
from oracle import assert_same
from processes import run_python


@pytest.mark.parametrize("threads", ["1", "2", "8"])
def test_each_instruction_set_with_threads(threads):
    output = run_python("large_problems.py", PJRT_NPROC=threads, JAX_PLATFORMS="cpu")
    assert output.splitlines() == list(PROBLEMS)


@pytest.mark.parametrize("name", PROBLEMS)
def test_on_the_default_backend(name, x64):
    call, expected = PROBLEMS[name]()
    assert_same(call("native"), expected)
