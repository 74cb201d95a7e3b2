"""Counts the instructions per element and the registers of the commonest CUDA kernels, for sm_90.

Needs nvcc, and nvdisasm, which PyPI has as nvidia-cuda-nvdisasm. The count covers the whole loop
over the elements, every branch of it included, and the loops within it once each.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).parents[1] / "csrc"
MAX_REGISTERS = 40
ELEMENTS_PER_STEP = 4


class Target(NamedTuple):
    # Matches the mangled name of the float32 kernel.
    pattern: str
    # Just above the count, so that CI notices a step back.
    max_instructions: int


TARGETS = {
    "1-D float32": Target(r"FoldLeanColumn.*thread_scopeE1E.*ScorerIjLb1E", 50),
    # Shared memory has no 64-bit maximum, so there each of those atomics is a loop.
    "1-D float32, shared table": Target(r"FoldLeanColumn.*thread_scopeE2E.*ScorerIjLb1E", 60),
    "wide float32": Target(r"FoldLeanRows.*ScorerIjLb1E", 30),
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


def element_loop(code: str) -> list[str]:
    """The shortest loop that loads a pack of values and issues atomics."""

    def has(pattern: str, loop: list[str]) -> bool:
        return any(re.search(pattern, instruction) for instruction in loop)

    folding = (x for x in loops(code) if has(r"LDG\.E\.128", x) and has(r"\b(RED|ATOM)", x))
    return min(folding, key=len)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nvcc", default="nvcc")
    parser.add_argument("--nvdisasm", default="nvdisasm")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cubin, source = Path(folder, "folds.cubin"), SOURCES / "cuda" / "segment" / "lean_folds.cu"
        flags = ["-std=c++20", "-O3", "-arch=sm_90", "-cubin", "--resource-usage", f"-I{SOURCES}"]
        log = subprocess.check_output(
            [args.nvcc, *flags, source, "-o", cubin], stderr=subprocess.STDOUT, text=True
        )
        listing = subprocess.check_output([args.nvdisasm, "--print-code", cubin], text=True)

    registers = dict(re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", log, re.S))
    kernels = dict(re.findall(r"(?ms)^\.text\.(\w+):(.*?)(?=^\s+\.section|\Z)", listing))
    holds = True
    for title, target in TARGETS.items():
        (name,) = (name for name in kernels if re.search(target.pattern, name))
        count = len(element_loop(kernels[name])) / ELEMENTS_PER_STEP
        print(f"{title}: {count:.0f} instructions per element, {registers[name]} registers")
        holds &= count <= target.max_instructions and int(registers[name]) <= MAX_REGISTERS
    sys.exit(0 if holds else "A kernel is over its limit.")


if __name__ == "__main__":
    main()
