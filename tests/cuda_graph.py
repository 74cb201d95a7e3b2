"""Has XLA capture the kernels in a CUDA graph, and replays that on new inputs.

XLA reads its flags once, so this is a script. On a CPU it checks the results alone.
"""

import os
import re
import tempfile
from pathlib import Path

import jax
import numpy as np
import oracle

import jax_segops as so

CALLS, ROWS = 8, 140_000


def everything(data, ids, implementation="native"):
    """A call for each algorithm. That with 10,000 segments must ask for more shared memory."""
    options = {"implementation": implementation}
    wide = data[:, None] * np.arange(32, dtype=np.float32)[None]
    return (
        so.segment_max(data, ids, 50, return_index=True, **options),
        so.segment_argmax(data, ids, 10_000, **options),
        so.segment_argmax(wide, ids, 10_000, **options),
        so.segment_argmax(wide, offsets=np.arange(0, len(data), 100), **options),
        so.segment_max(data, ids, 100_000, **options),
        so.segment_sum(wide, offsets=np.arange(0, len(data), 1000), **options),
        so.segment_top_k(data, ids, 50, k=3, **options),
        so.nonzero(data, size=999, return_count=True, **options),
    )


def capturing_flags(folder):
    """XLA captures only programs of some size unless told otherwise."""
    dump = f"--xla_dump_to={folder} --xla_dump_hlo_module_re=everything"
    return f"--xla_gpu_graph_min_graph_size=1 {dump}"


def count_captured_calls(folder):
    """A captured call is listed below its command buffer, and so is indented."""
    (listing,) = Path(folder).glob("*thunk_sequence_after_thunk_passes.txt")
    return len(re.findall(r"(?m)^ +(?:\d+: )?kCustomCall", listing.read_text()))


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {capturing_flags(folder)}"
        rng, compiled = np.random.default_rng(0), jax.jit(everything)
        for _ in range(5):
            data, ids = rng.integers(-9, 9, ROWS).astype("f4"), rng.integers(-1, 50, ROWS, "i4")
            oracle.assert_same(compiled(data, ids), everything(data, ids, "xla"))
        print("5 runs gave the right results")
        if jax.default_backend() == "gpu":
            assert count_captured_calls(folder) == CALLS
            print("in a CUDA graph")


if __name__ == "__main__":
    main()
