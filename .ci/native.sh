# Steps that build tests/native, where every warning is an error.

# native_tests NAME CMAKE_OPTION...
native_tests() {
  cmake -S tests/native -B "build/$1" -G Ninja --log-level=WARNING "${@:2}"
  cmake --build "build/$1" -j 2 -- --quiet
  ctest --test-dir "build/$1" -j 2 --output-on-failure --no-tests=error
}

python_headers() { "$work/wheel/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))'; }

# Random problems at real sizes, and Python tests on the emulated CUDA kernels.
emulated() {
  native_tests native -DCMAKE_BUILD_TYPE=Release -DSEEDS=300 -DEMULATOR_MODULE=ON \
    -DPython_EXECUTABLE="$work/wheel/bin/python"
  # Any symbol besides a level's loops could be shared with code for an older CPU.
  find build/native/CMakeFiles/segops_Avx*.dir -name '*.o' -exec nm -gC --defined-only {} + |
    grep -E '^[0-9a-f]+ ' >"$work/symbols"
  if grep -vE 'CompiledLoops<|DW.ref' "$work/symbols"; then return 1; fi
  # The only code that the sanitized step does not show to Clang.
  clang++ -std=c++20 -fsyntax-only -Wall -Wextra -Werror -Icsrc -isystem build/native/headers \
    -isystem "$(python_headers)" \
    csrc/cpu/{module,handler}.cc
  # The random problems cover the kernels. These tests cover the Python that only a GPU runs.
  local emulator=--emulator=$root/build/native
  pytest_outside wheel "$emulator" -n 2 --all-cases -k "not None" tests/{sum,softmax} tests/extremum/test_{gradients,take,weights}.py
  pytest_outside wheel "$emulator" --all-cases tests/test_gpu_counts.py
  pytest_outside wheel "$emulator" --all-cases -m extended -k "two_to_the_31 and not coordinates"
}

# sanitized_tests NAME CMAKE_OPTION...
sanitized_tests() {
  # Forced inlining would make these builds several times as slow. Without it the levels may share
  # functions, which is harmless where they all run.
  native_tests "$@" -DCMAKE_CXX_COMPILER=clang++ "-DCMAKE_CXX_FLAGS=-O1 -g1 -Dalways_inline= -fno-inline-functions"
}

# The levels share nearly all of their code, and each takes minutes to compile with a sanitizer.
short_random() { sanitized_tests short -DSANITIZER=address -DSEGOPS_BASELINE_ONLY=ON -DSEEDS=100; }

# Random problems under ASan and UBSan at every level, and under TSan.
sanitized() {
  local simulate=OFF
  if ! grep -q avx512_vbmi2 /proc/cpuinfo; then
    echo "This CPU has no AVX-512, so that level runs in simulation."
    simulate=ON
  fi
  sanitized_tests address -DSANITIZER=address,undefined -DLEVELS=3 -DSEEDS=200 -DSIMULATE_AVX512=$simulate
  # The levels share all code that knows of threads.
  sanitized_tests thread -DSANITIZER=thread -DSEGOPS_BASELINE_ONLY=ON -DSEEDS=200
}

# This fails if the bits of a result depend on the number of cores.
simulated() {
  PYTHON=$root/.venv/bin/python scripts/simulate_cores.sh "$work/simulated"
  python -m benchmarks.cores "$work/simulated" --rounds 1
}

# Random problems under qemu, on x86-64 without AVX and on aarch64.
other_cpus() {
  install_packages g++-aarch64-linux-gnu qemu-user
  qemu-x86_64 -cpu core2duo build/native/fuzz_cpu 200 1
  native_tests aarch64 -DEMULATOR=OFF -DSEEDS=200 -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_CXX_FLAGS=-O1 \
    -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
    "-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64;-L;/usr/aarch64-linux-gnu"
}

# Compiles and links the CPU module for macOS on Arm, with Clang and libc++. Nothing can run it here.
macos() {
  install_packages llvm
  install_into .venv ziglang
  python -m ziglang c++ -target aarch64-macos -std=c++20 -O1 -Wall -Wextra -Werror -DSEGOPS_LEVEL=kBaseline \
    -Icsrc -isystem build/native/headers -isystem "$(python_headers)" -shared -undefined dynamic_lookup \
    -o "$work/macos.so" build/native/fingerprint.cc $(git ls-files 'csrc/*.cc' ':!csrc/cuda')
  # That link leaves Python's functions to be found at import, and must not leave any of ours.
  llvm-nm -uC "$work/macos.so" >"$work/symbols"
  if grep segops "$work/symbols"; then return 1; fi
}
