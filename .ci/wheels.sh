# Steps that rehearse a release. cibuildwheel needs Docker, so these take the compilers and the glibc
# of its image from conda-forge instead.

# manylinux_wheel MACHINE CONDA_PLATFORM PYTHON builds and audits a wheel, and leaves it in $work/MACHINE.
manylinux_wheel() {
  [ -d "$work/gcc-$1" ] || conda_environment "gcc-$1" "gxx_$2=14" "sysroot_$2=2.28"
  install_into "$work/tools" patchelf
  rm -rf "${work:?}/$1" "$work/unaudited"
  local compiler=$work/gcc-$1/bin/$1-conda-linux-gnu-g++
  # The image's GCC links the newer parts of libstdc++ statically. This one can only link all of it.
  CXX=$compiler CUDAHOSTCXX=$compiler JAX_SEGOPS_CUDA=ON \
    LDFLAGS="-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL" \
    uv build --wheel --python "$3" -o "$work/unaudited" -Cbuild-dir="$work/objects-$1"
  uvx -q --python "$3" auditwheel repair --plat "manylinux_2_28_$1" --only-plat -w "$work/$1" \
    "$work"/unaudited/*.whl
  wc -c "$work/$1"/*.whl
}

# has_notices WHEEL NAME...
has_notices() {
  python3 -m zipfile -l "$1" >"$work/contents"
  for name in "${@:2}"; do grep "licenses/build/notices/$name/" "$work/contents"; done
}

# Wheels for two Pythons share one build. One of them runs all cases with no compiler on PATH.
manylinux() {
  [ -d "$work/cuda12" ] || conda_environment cuda12 {cuda-nvcc-impl,cuda-cudart-static}=12.9
  export CUDACXX=$work/cuda12/bin/nvcc JAX_SEGOPS_BUNDLES="nvidia-cuda-runtime-cu12==12.9.*"
  # This nvcc spills 8 bytes in the sums of 16-bit floats for sm_120, which a release accepts.
  export CUDAFLAGS=-Xptxas=--disable-warnings
  manylinux_wheel x86_64 linux-64 "$(find_python 3.14t)"
  touch "$work/first-build"
  manylinux_wheel x86_64 linux-64 "$(find_python 3.12)"
  if find "$work/objects-x86_64/csrc" \( -name '*.cu.o' -o -name '*_loops.cc.o' \) -newer "$work/first-build" | grep .; then
    echo "The second Python compiled these again." && return 1
  fi
  has_notices "$work"/x86_64/*.whl pybind11 jaxlib nvidia-cuda-runtime-cu12
  new_environment manylinux 3.12 pip
  without_compiler manylinux pip install -q "$(ls "$work"/x86_64/*.whl)[test]" scikit-learn
  without_compiler manylinux python examples/quickstart.py | grep "CPU kernels: loaded"
  without_compiler manylinux python -c "from jax_segops import _cuda; print(_cuda.built_with)" |
    grep -x "CUDA 12.9 for sm_70, sm_75, sm_80, sm_90, sm_100, sm_120"
  without_compiler manylinux pytest -q -n 2 --all-cases
}

# GitHub's Ubuntu has this version, whose warnings differ from those of Debian's.
gcc13() {
  conda_environment gcc13 gxx_linux-64=13
  local compiler=$work/gcc13/bin/x86_64-conda-linux-gnu-g++
  native_tests gcc13 -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_BUILD_TYPE=Release -DSEEDS=200 \
    -DEMULATOR_MODULE=ON -DPython_EXECUTABLE="$work/wheel/bin/python"
  CXX=$compiler CUDAHOSTCXX=$compiler CUDACXX=$pypi_toolkit/bin/nvcc CUDAARCHS=90 JAX_SEGOPS_CUDA=ON \
    uv build -q --python "$(find_python 3.12)" -o "$(mktemp -d)"
}

# An Arm Python under qemu drives the cross compiler, and then runs what that built.
arm() {
  unset JAX_COMPILATION_CACHE_DIR # It holds programs for x86-64.
  # Under Debian 12's older qemu, jaxlib crashes in its own reductions.
  conda_environment qemu "qemu-execve-aarch64>=10"
  conda_environment arm --platform linux-aarch64 python=3.12 libstdcxx sysroot_linux-aarch64=2.28
  local python=$work/arm/bin/python
  # With -0, Python takes this script for its own path, so its child processes start under qemu too.
  rm "$python"
  printf '#!/bin/sh\nexec "%s" -L "%s" -0 "$0" "%s" "$@"\n' "$work/qemu/bin/qemu-execve-aarch64" \
    "$work/arm/aarch64-conda-linux-gnu/sysroot" "${python}3.12" >"$python"
  chmod +x "$python"

  install_into "$work/arm" "cuda-toolkit[cudart]==13.0.*"
  # The code for the GPU is the same as on x86-64, so one architecture is enough here, and any nvcc.
  CUDACXX=$pypi_toolkit/bin/nvcc CUDAARCHS=90 CUDAFLAGS=-L$work/arm/lib/python3.12/site-packages/nvidia/cu13/lib \
    manylinux_wheel aarch64 linux-aarch64 "$python"
  install_into "$work/arm" "$(ls "$work"/aarch64/*.whl)[test]" --reinstall-package jax-segops
  pytest_outside arm --all-cases tests/test_hard_cases.py
  "$python" -I -m jax_segops --check | tee "$work/log"
  grep -q "CUDA kernels: loaded" "$work/log"
}

# A wheel that Zig cross-builds runs the README's tests under Wine.
windows() {
  unset JAX_COMPILATION_CACHE_DIR # It holds programs for Linux.
  install_packages wine wine64
  rm -rf "$work/windows"
  scripts/build_windows_wheels.sh "$work/windows" 3.12
  has_notices "$work"/windows/*.whl pybind11 jaxlib ziglang
  conda_environment wine-python --platform win-64 python=3.12
  uv pip install -q --target "$work/wine-python/Lib/site-packages" --python-platform windows \
    --python-version 3.12 "$(ls "$work"/windows/*.whl)[test]"
  # Wine cannot run this module, which Python can do without. Its own C runtimes lack functions.
  rm "$work/wine-python/DLLs/_wmi.pyd"
  export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b"
  wine winecfg -v win10
  # Under Wine, Python starts only if its standard streams are pipes.
  python_under_wine() { : | wine "$work/wine-python/python.exe" "$@" 2>&1 | cat; }
  cd "$(copy_without_sources)"
  python_under_wine -m jax_segops --check | tee "$work/log"
  grep -q "instruction set avx" "$work/log"
  python_under_wine -m pytest -q -n 2
}

# What the workflow's first job makes: the sdist, and from that the wheel without kernels.
pure() {
  rm -rf "$work/pure"
  CXX=false JAX_SEGOPS_NATIVE=OFF JAX_SEGOPS_REPOSITORY=https://example.org/segops uv build -q -o "$work/pure"
  uvx -q twine check --strict "$work"/pure/*
  new_environment user 3.12 "$work"/pure/*-py3-none-any.whl scikit-learn
  quickstart_says user "CPU kernels: not loaded"
  grep "^Project-URL: Source, https://example.org/segops$" "$work"/user/lib/*/site-packages/jax_segops-*/METADATA
}

workflows() {
  conda_environment actionlint actionlint shellcheck
  PATH=$work/actionlint/bin:$PATH actionlint
  install_into "$work/tools" cibuildwheel
  for target in "linux --archs x86_64,aarch64" "macos --archs arm64"; do
    cibuildwheel --print-build-identifiers --platform $target
  done | tee "$work/log"
  # There are three platforms, each with five versions of Python and two free-threaded ones.
  [ "$(wc -l <"$work/log")" = 21 ]
}
