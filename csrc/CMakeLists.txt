include(../cmake/CpuKernels.cmake)
include(../cmake/Extension.cmake)

segops_add_extension(_cpu cpu/module.cc cpu/handler.cc)
target_link_libraries(_cpu PRIVATE segops_cpu)
install(TARGETS _cpu LIBRARY DESTINATION jax_segops)

if(SEGOPS_HAS_CUDA)
  # The kernels do not see Python's headers, so builds for several Pythons compile them only once.
  add_library(segops_cuda OBJECT ${SEGOPS_CUDA_SOURCES})
  target_link_libraries(segops_cuda PUBLIC segops_problems)
  target_include_directories(segops_cuda SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_compile_options(segops_cuda PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--threads=0;-Xptxas=--warn-on-spills,--warn-on-local-memory-usage>")
  segops_add_extension(_cuda cuda/module.cc)
  target_link_libraries(_cuda PRIVATE segops_cuda)
  # Keeps this copy of the CUDA runtime apart from the one that JAX loads.
  target_link_options(_cuda PRIVATE "LINKER:--exclude-libs,ALL")
  install(TARGETS _cuda LIBRARY DESTINATION jax_segops)
endif()
