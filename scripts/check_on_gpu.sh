#!/usr/bin/env bash
# check_on_gpu.sh [FOLDER]: builds for this machine's GPU, runs every check that needs one, and
# writes FOLDER/results.txt. It stops within 10 minutes on a dozen cores. It needs no network, but
# nvcc, compute-sanitizer, CMake, jax[cuda13], scikit-build-core, pybind11 and the packages of the
# `test` extra.
#
# With REHEARSE=1 it runs without a GPU: on the CPU kernels, and without compute-sanitizer.
# SLOWDOWN multiplies the time limits. TESTS holds extra pytest arguments that select the tests to
# run, and WORKLOADS is a regular expression that selects the benchmarks.
set -uo pipefail
out=$(realpath -m "${1:-gpu-results}")
cd "$(dirname "$0")/.."
mkdir -p "$out"
: >"$out/results.txt"
python=${PYTHON:-python3}
export XLA_PYTHON_CLIENT_PREALLOCATE=false
unset PYTHONDONTWRITEBYTECODE

# step NAME SECONDS COMMAND...: a step that runs out of time fails, and the others still run.
step() {
  local start=$SECONDS verdict=passed
  timeout -s INT -k 3 "$((${2} * ${SLOWDOWN:-1}))" "${@:3}" >"$out/$1.log" 2>&1 || verdict="FAILED with status $?"
  { echo "=== $1: $verdict, in $((SECONDS - start)) s" && tail -n 45 "$out/$1.log"; } >"$out/$1.txt"
  cat "$out/$1.txt" | tee -a "$out/results.txt"
  rm "$out/$1.txt"
}

none_failed() { ! grep '^=== .*FAILED' "$out/results.txt"; }

# Give each array its own allocation, because the sanitizer would miss an out-of-bounds access that
# stays inside XLA's memory pool. Do not report CUDA API errors: XLA probes the machine with calls
# that fail, and our code checks its own calls anyway.
sanitize() {
  local tool=(compute-sanitizer --tool "$1" --error-exitcode 1 --report-api-errors no --kernel-name kns=segops)
  [ -z "${REHEARSE:-}" ] || tool=()
  step "$1" 150 env XLA_PYTHON_CLIENT_ALLOCATOR=platform "${tool[@]}" "$python" tests/large_problems.py
}

if [ -n "${REHEARSE:-}" ]; then
  export JAX_PLATFORMS=cpu CUDAARCHS=90
else
  step machine 5 nvidia-smi
  step backend 20 "$python" -c 'import jax; assert jax.default_backend() == "gpu", jax.devices()'
fi

# The time limits add up to less than 10 minutes. Steps that measure speed run alone, and the other
# checks run in parallel.
step build 90 env JAX_SEGOPS_CUDA=ON "$python" -m pip install --no-index --no-build-isolation --no-deps .
none_failed || exit 1
step check 60 "$python" -m jax_segops --check
step tests 240 "$python" -m pytest -q --all-cases -n "$(($(nproc) < 12 ? $(nproc) : 12))" -m "not extended and not cpu_kernels" ${TESTS:-} &
step graph 150 "$python" tests/cuda_graph.py &
sanitize memcheck &
sanitize racecheck &
wait
step benchmark 140 "$python" -m benchmarks --rounds 3 --output "$out" --only "${WORKLOADS:-}"
# With this flag plain JAX is reproducible too, which makes it the fair rival for sums.
step deterministic 40 env XLA_FLAGS="${XLA_FLAGS:-} --xla_gpu_deterministic_ops=true" \
  "$python" -m benchmarks --rounds 1 --output "$out/deterministic" --only "^weighted sum|^softmax"

echo "Wrote $out/results.txt"
none_failed
