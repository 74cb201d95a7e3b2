# Steps that build tests/native, where every warning is an error.

# native_tests NAME CMAKE_OPTION...
native_tests() {
  cmake -S tests/native -B "$work/$1" -G Ninja --log-level=WARNING "${@:2}"
  cmake --build "$work/$1" -- --quiet
  ctest --test-dir "$work/$1" -j 2 --output-on-failure --no-tests=error
}

emulated() {
  install_into .venv pybind11
  native_tests native -DEMULATOR_MODULE=ON -DPython_EXECUTABLE="$root/.venv/bin/python"
  kernels_only pytest -q -n 2 --emulator="$work/native" \
    tests/test_{hard_cases,segment,nonzero,properties,vmap,gradients,handlers}.py \
    tests/test_strategies.py::test_on_the_default_backend \
    tests/test_sharding.py::test_{rows,batch,nonzero_over_rows}
  pytest -q -n 2 --emulator="$work/native" -m extended tests/test_resources.py -k "not coordinates"
}

sanitized() {
  native_tests address -DCMAKE_CXX_COMPILER=clang++ -DSANITIZER=address
  native_tests thread -DCMAKE_CXX_COMPILER=clang++ -DSANITIZER=thread
}

other_cpus() {
  # Any symbol besides a level's table could be shared with code for an older CPU.
  local object
  for object in "$work"/native/CMakeFiles/segops_avx*.dir; do
    [ "$(find "$object" -name '*.o' -exec nm -g --defined-only {} + | grep -vc DW.ref)" = 1 ]
  done
  qemu-x86_64 -cpu core2duo "$work/native/fuzz_cpu" 150
  native_tests aarch64 -DEMULATOR=OFF -DSEEDS=150 -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
    "-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64;-L;/usr/aarch64-linux-gnu"
}
