# Steps that install the package as users do, and use it outside the checkout.

pypi_toolkit=$work/cuda/lib/python3.12/site-packages/nvidia/cu13

# Enough to show that a build's kernels load and are right.
short_tests=(--all-cases -k "(hard_case or handler) and not xla")

built_wheel() { ls "$work"/dist/*.whl; }

# pytest_outside ENVIRONMENT ARGUMENT...
pytest_outside() { (cd "$(copy_without_sources)" && "$work/$1/bin/pytest" -q "${@:2}"); }

# quickstart_says ENVIRONMENT TEXT
quickstart_says() {
  (cd "$(copy_without_sources)" && "$work/$1/bin/python" examples/quickstart.py) | grep "$2"
}

# Builds a wheel from the sdist, with the nvcc from PyPI.
build_wheel() {
  rm -rf "$work/dist"
  uv build -q --sdist -o "$work/dist"
  JAX_SEGOPS_CUDA=ON "$work/cuda/bin/pip" wheel -v --no-deps -w "$work/dist" \
    "$work"/dist/*.tar.gz 2>&1 | grep -E "$pypi_toolkit/bin/nvcc|error|Error"
  python3 -m zipfile -l "$(built_wheel)" >"$work/contents"
  grep -q jax_segops/py.typed "$work/contents"
  grep -q jax_segops/_cuda "$work/contents"
  grep -q licenses/build/notices/pybind11 "$work/contents"
  if grep -E 'tests/|\.(cc|h|cu|cuh) ' "$work/contents"; then return 1; fi
}

# One wheel, on the oldest and the newest JAX.
wheel() {
  CUDAARCHS=90 build_wheel
  new_environment oldest 3.12 "$(built_wheel)[test]" jax==0.10.2 jaxlib==0.10.2
  new_environment wheel 3.12 "$(built_wheel)[test,examples]" pybind11
  for environment in oldest wheel; do
    "$work/$environment/bin/python" -I -m jax_segops | grep -B3 "CUDA kernels: loaded"
  done
  pytest_outside oldest "${short_tests[@]}"
}

# The newest JAX needs a newer Python than the oldest. This build finds the kernels in ccache.
newest() {
  JAX_SEGOPS_CUDA=OFF new_environment newest 3.12 "${root}[test]" --refresh-package jax-segops
  pytest_outside newest -n 2 --sample=1
}

# The examples, the benchmark, and inputs of over 2**31 elements.
extended() {
  pytest_outside wheel -n 2 --all-cases -m extended --ignore=tests/test_{gpu_compiler,qdax}.py
}

all_cases() { without_compiler wheel pytest -q -n 2 --all-cases; }

# without_compiler ENVIRONMENT COMMAND... runs outside the checkout, with nothing else on PATH.
without_compiler() { (cd "$(copy_without_sources)" && unset CXX && PATH=$work/$1/bin "${@:2}"); }

# What XLA's GPU compiler makes of our calls. This needs no GPU.
gpu_compiler() {
  # That extra holds JAX to a version whose plugin is out.
  new_environment plugin 3.12 "$(built_wheel)[test]" "jax[cuda13-local]"
  CUDA_HOME=$pypi_toolkit pytest_outside plugin --all-cases -m extended tests/test_gpu_compiler.py
}

qdax() {
  new_environment qdax 3.12 "$(built_wheel)[test,qdax]"
  pytest_outside qdax --all-cases -m extended tests/test_qdax.py
}

# The wheel, the build switches, and how a build finds nvcc and the local GPU.
installs() {
  new_environment user 3.12 pip scikit-learn jax
  "$work/user/bin/pip" install -q "$(built_wheel)"
  quickstart_says user "CPU kernels: loaded"

  reinstall() { install_into "$work/user" "$root" --reinstall-package jax-segops; }
  CXX=false JAX_SEGOPS_NATIVE=OFF reinstall
  quickstart_says user "CPU kernels: not loaded"
  # These stand in for no compiler, MSVC, a compiler that is too old, and no headers for Python.
  for setting in CXX=false SKBUILD_CMAKE_DEFINE=MSVC=1 "CXXFLAGS=-U__GNUC__ -D__GNUC__=9" \
    SKBUILD_CMAKE_DEFINE=Python_INCLUDE_DIR=/none; do
    (export "${setting?}" SKBUILD_BUILD_DIR="$(mktemp -d)" JAX_SEGOPS_NATIVE=AUTO && reinstall)
    quickstart_says user "CPU kernels: not loaded.*JAX_SEGOPS_NATIVE=ON"
    if (export "${setting?}" SKBUILD_BUILD_DIR="$(mktemp -d)" && reinstall) >"$work/log" 2>&1; then return 1; fi
    grep "The kernels were asked for" "$work/log"
  done
  # A compile error must fail the install, whatever the switch says.
  if CXXFLAGS=-DRefuse=1 SKBUILD_BUILD_DIR=$(mktemp -d) JAX_SEGOPS_NATIVE=AUTO JAX_SEGOPS_CUDA=OFF \
    reinstall >"$work/log" 2>&1; then return 1; fi
  grep -m1 "call.h.*error" "$work/log"
  if CUDACXX=false JAX_SEGOPS_CUDA=ON reinstall >"$work/log" 2>&1; then return 1; fi
  grep "JAX_SEGOPS_CUDA=ON, but" "$work/log"

  # uv must find the nvcc in the environment that it installs into, and build for the local GPU
  # alone. Configuring shows both, so only the decoders are compiled.
  mkdir -p "$work/gpu"
  printf '#!/bin/sh\necho 8.6\n' >"$work/gpu/nvidia-smi" && chmod +x "$work/gpu/nvidia-smi"
  PATH=$work/gpu:$work/cuda/bin:$PATH SKBUILD_BUILD_DIR=$(mktemp -d) SKBUILD_BUILD_TARGETS=segops_problems \
    SKBUILD_INSTALL_COMPONENTS=none uv pip install -v --no-cache --no-deps --python "$work/cuda/bin/python" \
    --target "$(mktemp -d)" "$root" >"$work/log" 2>&1
  grep "Building CUDA kernels for: 86$" "$work/log"
  grep -m1 "$work/cuda/.*/nvcc" "$work/log"
}

# Importing the kernels must not turn the GIL back on.
free_threaded() {
  JAX_SEGOPS_CUDA=OFF new_environment user 3.14t "jax-segops[test] @ $(ls "$work"/dist/*.tar.gz)" \
    --refresh-package jax-segops
  pytest_outside user tests/test_{loading,resources}.py -k "gil or python_threads" | grep "^2 passed"
}

newest_python() {
  new_environment user 3.15 pip scikit-learn jax
  JAX_SEGOPS_CUDA=OFF "$work/user/bin/pip" install -q "git+file://$root"
  quickstart_says user "CPU kernels: loaded"
}

# As on a GPU machine without a network, which has its own JAX and build tools.
offline() {
  new_environment offline 3.12 jax==0.11.2 jaxlib==0.11.2 pip scikit-build-core pybind11
  install_extra "$work/offline" test
  REHEARSE=1 SLOWDOWN=5 TESTS="tests/test_hard_cases.py -k native" WORKLOADS="small graphs" \
    PYTHON=$work/offline/bin/python SKBUILD_BUILD_DIR=build/offline CUDACXX=$pypi_toolkit/bin/nvcc \
    scripts/check_on_gpu.sh "$work/rehearsal"
}
