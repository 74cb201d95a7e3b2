cmake_minimum_required(VERSION 3.26...4.1)
project(jax_segops LANGUAGES CXX)

include(cmake/Settings.cmake)
include(cmake/CpuKernels.cmake)
include(cmake/Extension.cmake)

segops_add_extension(_cpu csrc/module.cc csrc/handlers.cc)
target_link_libraries(_cpu PRIVATE segops_cpu)
install(TARGETS _cpu LIBRARY DESTINATION jax_segops)

include(cmake/FindWorkingNvcc.cmake)
if(SEGOPS_HAS_CUDA)
  include(cmake/CudaExtension.cmake)
endif()
