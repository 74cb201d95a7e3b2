# The library `segops_cpu`: the CPU kernels, free of XLA and Python.
cmake_path(SET SEGOPS_SOURCES NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../csrc")

add_library(segops_cpu STATIC
  ${SEGOPS_SOURCES}/nonzero_kernel.cc
  ${SEGOPS_SOURCES}/segment_argmax_kernel.cc
  ${SEGOPS_SOURCES}/cpu/dispatch.cc
  ${SEGOPS_SOURCES}/cpu/grouped_rows.cc
  ${SEGOPS_SOURCES}/cpu/in_place.cc
  ${SEGOPS_SOURCES}/cpu/key_table.cc
  ${SEGOPS_SOURCES}/cpu/row_sort.cc
  ${SEGOPS_SOURCES}/cpu/row_table.cc
  ${SEGOPS_SOURCES}/cpu/threads.cc)
target_include_directories(segops_cpu PUBLIC ${SEGOPS_SOURCES})

# Compiles the inner loops for one level. csrc/cpu/dispatch.cc probes the same features.
function(segops_add_level level)
  add_library(segops_${level} OBJECT ${SEGOPS_SOURCES}/cpu/loops.cc)
  target_include_directories(segops_${level} PRIVATE ${SEGOPS_SOURCES})
  target_compile_definitions(segops_${level} PRIVATE
    SEGOPS_LEVEL="${level}" SEGOPS_LOOPS=${level}_loops)
  target_compile_options(segops_${level} PRIVATE ${ARGN})
  target_sources(segops_cpu PRIVATE $<TARGET_OBJECTS:segops_${level}>)
endfunction()

segops_add_level(baseline)

# Asks the compiler, since CMAKE_SYSTEM_PROCESSOR names the host in a macOS cross build.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" SEGOPS_IS_X86_64)
if(SEGOPS_IS_X86_64)
  set(avx2 -mavx2 -mbmi -mbmi2 -mpopcnt)
  segops_add_level(avx2 ${avx2})
  segops_add_level(avx512 ${avx2} -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi2
    -mprefer-vector-width=512)
  target_compile_definitions(segops_cpu PRIVATE SEGOPS_X86_LEVELS)
endif()
