"""Counts the instructions per element and the registers of the commonest CUDA kernels, for sm_90.

Needs nvcc, and nvdisasm, which PyPI has as nvidia-cuda-nvdisasm. The count covers the whole loop
over the elements, every branch of it included, and the loops within it once each.
"""

import argparse
import functools
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).parents[1] / "csrc"
# More registers per thread would leave a multiprocessor too few threads to hide memory latency.
MAX_REGISTERS = 64


class Target(NamedTuple):
    file: str
    # Part of the mangled name of the kernel for 32-bit values.
    name_part: str
    elements_per_step: int
    # The limit per element. It is just above the measured count, so that CI catches a regression.
    max_instructions: int
    # An instruction that tells the loop from others with wide loads.
    marker: str = ""


TARGETS = {
    "single values, shared table": Target("extremum/key_table.cu", "FoldInSharedIj", 4, 70),
    "single values, global table": Target("extremum/key_table.cu", "FoldInGlobalIjLb0E", 4, 81),
    "single values, short keys": Target("extremum/key_table.cu", "FoldInGlobalIjLb1E", 4, 102),
    "wide rows": Target("extremum/grouped_rows.cu", "ReduceSegmentsIjLi4ELb0E", 16, 15),
    "sums": Target("sum/sum.cu", "SumProblemEjLi4E", 12, 15, marker="FFMA"),
}


def loops(code: str) -> Iterator[list[str]]:
    """The instructions from each label to a branch back to it."""
    instructions: list[str] = []
    labels: dict[str, int] = {}
    for label, instruction in re.findall(r"(?m)^(\.L_\w+):|^\s+/\*\w+\*/\s+(.*);", code):
        if label:
            labels[label] = len(instructions)
            continue
        instructions.append(instruction)
        if (branch := re.search(r"BRA.*\((\.L_\w+)\)", instruction)) and branch[1] in labels:
            yield instructions[labels[branch[1]] :]


def element_loop(code: str, marker: str) -> list[str]:
    """The shortest loop that loads 16 bytes at a time, and has the marker."""
    wanted = ("LDG.E.128", marker)
    return min((x for x in loops(code) if all(part in " ".join(x) for part in wanted)), key=len)


@functools.cache
def compile_kernels(file: str, nvcc: str, nvdisasm: str) -> dict[str, tuple[str, int]]:
    """The machine code and the number of registers of each kernel, by its mangled name."""
    with tempfile.TemporaryDirectory() as folder:
        cubin, source = Path(folder, "kernels.cubin"), SOURCES / "cuda" / file
        flags = ["-std=c++20", "-O3", "-arch=sm_90", "-cubin", "--resource-usage", f"-I{SOURCES}"]
        log = subprocess.check_output(
            [nvcc, *flags, source, "-o", cubin], stderr=subprocess.STDOUT, text=True
        )
        listing = subprocess.check_output([nvdisasm, "--print-code", cubin], text=True)
    registers = dict(re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", log, re.S))
    kernels = re.findall(r"(?ms)^\.text\.(\w+):(.*?)(?=^\s+\.section|\Z)", listing)
    return {name: (code, int(registers[name])) for name, code in kernels if name in registers}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nvcc", default="nvcc")
    parser.add_argument("--nvdisasm", default="nvdisasm")
    args = parser.parse_args()
    holds = True
    for title, target in TARGETS.items():
        kernels = compile_kernels(target.file, args.nvcc, args.nvdisasm)
        ((code, registers),) = (kernels[name] for name in kernels if target.name_part in name)
        count = len(element_loop(code, target.marker)) / target.elements_per_step
        print(f"{title}: {count:.0f} instructions per element, {registers} registers")
        holds &= count <= target.max_instructions and registers <= MAX_REGISTERS
    sys.exit(0 if holds else "A kernel is over its limit.")


if __name__ == "__main__":
    main()
