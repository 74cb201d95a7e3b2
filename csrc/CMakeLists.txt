include(../cmake/CpuKernels.cmake)
include(../cmake/Extension.cmake)

segops_add_extension(_cpu cpu/module.cc cpu/handler.cc)
target_link_libraries(_cpu PRIVATE segops_cpu)
install(TARGETS _cpu LIBRARY DESTINATION jax_segops)

if(SEGOPS_HAS_CUDA)
  segops_add_extension(_cuda cuda/module.cc ${SEGOPS_CUDA_SOURCES})
  target_include_directories(_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_compile_options(_cuda PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--threads=0;-Xptxas=--warn-on-spills,--warn-on-local-memory-usage>")
  # Keeps this copy of the CUDA runtime apart from the one that JAX loads.
  target_link_options(_cuda PRIVATE "LINKER:--exclude-libs,ALL")
  install(TARGETS _cuda LIBRARY DESTINATION jax_segops)
endif()
