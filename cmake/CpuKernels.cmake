# The libraries `segops_problems` and `segops_cpu`, both free of XLA and Python, and the list
# SEGOPS_CUDA_SOURCES. Sources are found by their place, so a new operation needs no entry here.
cmake_path(SET SEGOPS_SOURCES NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../csrc")

function(segops_find variable)
  list(TRANSFORM ARGN PREPEND ${SEGOPS_SOURCES}/)
  file(GLOB found CONFIGURE_DEPENDS ${ARGN})
  list(FILTER found EXCLUDE REGEX "/(module|handler).cc$")
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

segops_find(decoders */decode.cc)
segops_find(cpu_sources *.cc cpu/*.cc cpu/*/*.cc)
segops_find(loops cpu/*/*_loops.cc)
segops_find(SEGOPS_CUDA_SOURCES cuda/*.cc cuda/*.cu cuda/*/*.cc cuda/*/*.cu)
list(REMOVE_ITEM cpu_sources ${loops})

add_library(segops_problems STATIC ${decoders})
target_include_directories(segops_problems PUBLIC ${SEGOPS_SOURCES})

add_library(segops_cpu STATIC ${cpu_sources})
target_link_libraries(segops_cpu PUBLIC segops_problems)

# Compiles the inner loops for one level. csrc/cpu/levels.cc probes the same features.
function(segops_add_level level)
  add_library(segops_${level} OBJECT ${loops})
  target_include_directories(segops_${level} PRIVATE ${SEGOPS_SOURCES})
  target_compile_definitions(segops_${level} PRIVATE SEGOPS_LEVEL=k${level})
  target_compile_options(segops_${level} PRIVATE ${ARGN})
  target_sources(segops_cpu PRIVATE $<TARGET_OBJECTS:segops_${level}>)
endfunction()

segops_add_level(Baseline)

# Asks the compiler, since CMAKE_SYSTEM_PROCESSOR names the host in a macOS cross build.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" SEGOPS_IS_X86_64)
if(SEGOPS_IS_X86_64 AND NOT SEGOPS_BASELINE_ONLY)
  set(avx2 -mavx2 -mbmi -mbmi2 -mpopcnt)
  set(avx512 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi2
    -mprefer-vector-width=512)
  if(SEGOPS_SIMULATED_AVX512)  # tests/native says how.
    set(avx512 ${SEGOPS_SIMULATED_AVX512})
    target_compile_definitions(segops_cpu PRIVATE SEGOPS_SIMULATED_AVX512)
  endif()
  segops_add_level(Avx2 ${avx2})
  segops_add_level(Avx512 ${avx2} ${avx512})
  target_compile_definitions(segops_cpu PRIVATE SEGOPS_X86_LEVELS)
endif()
