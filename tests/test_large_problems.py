import pytest
from large_problems import PROBLEMS, build
from oracle import assert_same
from processes import run_python


@pytest.mark.parametrize("name", PROBLEMS)
def test_on_the_default_backend(name, implementation, x64):
    call, expected = build(name)
    assert_same(call(implementation), expected)


@pytest.mark.cpu_kernels
def test_each_instruction_set(instruction_set, x64):
    for name in PROBLEMS:
        call, expected = build(name)
        assert_same(call("native"), expected)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("threads", ["1", "8"])
def test_other_numbers_of_threads(threads):
    output = run_python("large_problems.py", PJRT_NPROC=threads, JAX_PLATFORMS="cpu")
    assert output.splitlines() == list(PROBLEMS)
