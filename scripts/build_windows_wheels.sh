#!/usr/bin/env bash
# build_windows_wheels.sh FOLDER VERSION...: builds a wheel for 64-bit Windows and each version of
# Python, such as 3.12, and leaves them in FOLDER. It runs on Linux, and needs uv and micromamba.
set -euo pipefail
out=$(realpath -m "${1:?usage: build_windows_wheels.sh FOLDER VERSION...}")
cd "$(dirname "$0")/.."
work=$PWD/build/windows

# One environment serves all versions, and so does one build folder. Its jaxlib gives XLA's headers,
# which must be those of the oldest that is supported.
uv venv -q --allow-existing --python python3 "$work/tools"
uv pip install -q --python "$work/tools" ziglang==0.17.1 scikit-build-core pybind11 jaxlib==0.10.2 cmake ninja
export PATH=$work/tools/bin:$PATH

# wrap TOOL ARGUMENT...: CMake wants each of Zig's tools as a program of its own.
wrap() {
  printf '#!/bin/sh\nexec "%s" -m ziglang %s "$@"\n' "$work/tools/bin/python" "$*" >"$work/zig-$1"
  chmod +x "$work/zig-$1"
}
# Without -O2, CMake's probes would have Zig build a second C++ library for debugging.
wrap c++ -target x86_64-windows-gnu -mcpu=baseline -O2
wrap ar
wrap ranlib

for version in "${@:2}"; do
  python=$work/python$version tag=cp${version/./}
  [ -d "$python/libs" ] || micromamba create -y -p "$python" -c conda-forge --platform win-64 --no-deps "python=$version" "python_abi=*=*_$tag"
  header=$(find "$python/include" -name Python.h) # Its folder differs between versions.
  JAX_SEGOPS_NATIVE=ON JAX_SEGOPS_CUDA=OFF JAX_SEGOPS_BUNDLES=ziglang \
    SETUPTOOLS_EXT_SUFFIX=.$tag-win_amd64.pyd \
    uv build --wheel --no-build-isolation --python "$work/tools" -o "$out" \
    -Cbuild-dir="$work/objects" -Cwheel.tags="$tag-$tag-win_amd64" -Cinstall.strip=false \
    -Ccmake.define.CMAKE_SYSTEM_NAME=Windows -Ccmake.define.CMAKE_SYSTEM_PROCESSOR=AMD64 \
    -Ccmake.define.CMAKE_AR="$work/zig-ar" -Ccmake.define.CMAKE_RANLIB="$work/zig-ranlib" \
    -Ccmake.define.CMAKE_CXX_COMPILER="$work/zig-c++" -Ccmake.define.CMAKE_MODULE_LINKER_FLAGS=-s \
    -Ccmake.define.Python_INCLUDE_DIR="${header%/*}" \
    -Ccmake.define.Python_LIBRARY="$python/libs/python${version/./}.lib"
done
