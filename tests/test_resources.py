import platform
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from processes import run_python

import jax_segops as so


@pytest.mark.cpu_kernels
@pytest.mark.parametrize(
    ("scenario", "threads"),
    [
        ("independent_calls", "2"),
        ("independent_calls", "8"),
        ("python_threads", "4"),
        pytest.param(
            "flat_memory",
            "2",
            marks=pytest.mark.skipif(
                platform.libc_ver()[0] != "glibc", reason="needs /proc and glibc"
            ),
        ),
        ("out_of_memory", "2"),
    ],
)
def test_stress(scenario, threads):
    assert run_python("stress.py", scenario, PJRT_NPROC=threads, JAX_PLATFORMS="cpu") == "done\n"


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 3, 8, 1000])
def test_temporary_memory_is_at_most_twice_input_plus_output(dtype, width, x64):
    """Scratch is sized before the number of threads is known, so this holds for any number."""
    for rows, k in [(10**6, 1), (10**6, 10**4), (10**6, 10**5), (10**6, 2 * 10**6), (36, 250_000)]:
        shapes = jax.ShapeDtypeStruct((rows, width), dtype), jax.ShapeDtypeStruct((rows,), np.int32)
        argmax = jax.jit(so.segment_argmax, static_argnums=2)
        memory = argmax.lower(*shapes, k).compile().memory_analysis()
        moved = memory.argument_size_in_bytes + memory.output_size_in_bytes
        assert memory.temp_size_in_bytes <= 2 * moved


@pytest.mark.cpu_kernels
def test_offsets_keep_that_limit_although_they_take_less_memory_than_ids():
    shapes = jax.ShapeDtypeStruct((16 * 10**6,), np.uint8), jax.ShapeDtypeStruct((10**5,), np.int32)
    argmax = jax.jit(
        lambda x, offsets: so.segment_argmax(x, offsets=offsets, implementation="native")
    )
    memory = argmax.lower(*shapes).compile().memory_analysis()
    assert memory.temp_size_in_bytes <= 2 * (
        memory.argument_size_in_bytes + memory.output_size_in_bytes
    )


@pytest.mark.always
@pytest.mark.parametrize("function", [so.segment_mean, so.segment_std])
def test_xla_does_not_count_constant_ids_while_it_compiles(function):
    """That takes it seconds for a million ids. It would leave the counts as a constant."""
    call = jax.jit(
        lambda x: function(x, np.arange(3000, dtype=np.int32) % 7, 7, implementation="xla")
    )
    program = call.lower(jax.ShapeDtypeStruct((3000,), np.float32)).compile().as_text()
    assert not re.search(r"\[7[],][^=]* constant\(", program)


@pytest.mark.extended
def test_segments_past_two_to_the_31_elements():
    rows = 2**23 + 1
    data = np.zeros((rows, 256), np.int8)
    data[-1, 1:] = 1
    data[-2, -1] = 2
    ids = jnp.zeros(rows, int)
    values, indices = so.segment_max(data, ids, 1, return_index=True, implementation="native")
    assert values.tolist() == [[0] + [1] * 254 + [2]]
    assert indices.tolist() == [[0] + [rows - 1] * 254 + [rows - 2]]


@pytest.mark.extended
def test_flatnonzero_past_two_to_the_31_elements(x64):
    a, hits = np.zeros(2**31 + 8, bool), [5, 2**31 - 1, 2**31, 2**31 + 7]
    a[hits] = True
    found, count = so.flatnonzero(a, size=5, return_count=True, implementation="native")
    assert (found.tolist(), count) == ([*hits, 0], 4)


@pytest.mark.extended
def test_coordinates_past_two_to_the_31_elements_without_x64():
    a = np.zeros((3, 2**30), bool)
    a[2, -1] = True
    assert so.argwhere(a, size=1, implementation="native").tolist() == [[2, 2**30 - 1]]


@pytest.mark.always
@pytest.mark.cpu_kernels
def test_top_k_of_shared_data_takes_no_scratch_for_each_entry():
    shapes = jax.ShapeDtypeStruct((6000, 30), np.float32), jax.ShapeDtypeStruct((100, 20), np.int32)
    best = jax.vmap(lambda x, lengths: so.segment_top_k(x, lengths=lengths, k=2), (None, 0))
    memory = jax.jit(best).lower(*shapes).compile().memory_analysis()
    moved = memory.argument_size_in_bytes + memory.output_size_in_bytes
    assert memory.temp_size_in_bytes <= 8 * moved
