# Tests of the kernels without Python, and the CUDA emulator. docs/design.md says how to run them.
cmake_minimum_required(VERSION 3.26...4.1)
project(jax_segops_native_tests LANGUAGES CXX)
enable_testing()

set(SANITIZER "" CACHE STRING "address (with undefined), thread, or empty")
set(SEEDS 400 CACHE STRING "Random problems per test")
option(EMULATOR "Test the CUDA kernels too; needs x86-64" ON)
option(EMULATOR_MODULE "Build the module that pytest's --emulator option takes" OFF)

set(JAX_SEGOPS_STRICT ON)
include(../../cmake/Settings.cmake)
if(SANITIZER STREQUAL "address")
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
elseif(SANITIZER STREQUAL "thread")
  set(sanitize -fsanitize=thread)
endif()
add_compile_options(-O2 ${sanitize} $<$<BOOL:${SANITIZER}>:-g1>)
add_link_options(${sanitize} -pthread)
include(../../cmake/CpuKernels.cmake)

add_library(random_problems OBJECT random_problems.cc)
target_include_directories(random_problems PUBLIC ${SEGOPS_SOURCES})
target_compile_options(random_problems PRIVATE -fno-sanitize=thread)  # It has one thread.

add_executable(fuzz_cpu fuzz_cpu.cc)
target_link_libraries(fuzz_cpu PRIVATE segops_cpu random_problems)
add_test(NAME cpu_kernels COMMAND fuzz_cpu ${SEEDS})

if(NOT EMULATOR)
  return()
endif()

add_library(emulator STATIC emulator/scheduler.cc)
target_include_directories(emulator BEFORE PUBLIC emulator)
target_compile_options(emulator PRIVATE -fno-sanitize=all)
target_compile_definitions(emulator PRIVATE
  $<$<STREQUAL:${SANITIZER},address>:EMULATOR_ASAN> $<$<STREQUAL:${SANITIZER},thread>:EMULATOR_TSAN>)

set(kernels ${SEGOPS_SOURCES}/cuda/nonzero_kernel.cu ${SEGOPS_SOURCES}/cuda/segment_argmax_kernel.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
add_library(emulated_kernels STATIC ${kernels})
target_include_directories(emulated_kernels PUBLIC emulator ${SEGOPS_SOURCES})
target_compile_options(emulated_kernels PRIVATE -fno-strict-aliasing)  # For wide loads.
target_link_libraries(emulated_kernels PUBLIC emulator)

add_executable(fuzz_cuda fuzz_cuda.cc)
target_link_libraries(fuzz_cuda PRIVATE emulated_kernels random_problems)
add_test(NAME cuda_kernels COMMAND fuzz_cuda ${SEEDS})

add_executable(planted_faults emulator/planted_faults.cc)
target_link_libraries(planted_faults PRIVATE emulator)
add_test(NAME emulator_passes_a_right_kernel COMMAND planted_faults none)

function(expect_to_catch fault report)
  add_test(NAME emulator_catches_${fault} COMMAND planted_faults ${fault})
  set_tests_properties(emulator_catches_${fault} PROPERTIES PASS_REGULAR_EXPRESSION "${report}")
endfunction()

expect_to_catch(no-blocks "invalid configuration")
expect_to_catch(skipped-shuffle "lanes skipped")
if(SANITIZER STREQUAL "thread")
  expect_to_catch(missing-barrier "ThreadSanitizer: data race")
else()
  expect_to_catch(missing-barrier "wrong result")
endif()
if(SANITIZER STREQUAL "address")
  expect_to_catch(out-of-bounds "AddressSanitizer: heap-buffer-overflow")
endif()

if(EMULATOR_MODULE)
  include(../../cmake/Extension.cmake)
  segops_add_extension(_cuda ${SEGOPS_SOURCES}/cuda/module.cc ${SEGOPS_SOURCES}/cuda/handlers.cc)
  target_link_libraries(_cuda PRIVATE emulated_kernels)
  target_compile_options(_cuda PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/emulator/xla_stream.h)
endif()
