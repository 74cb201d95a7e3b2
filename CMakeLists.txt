cmake_minimum_required(VERSION 3.26...4.1)
project(jax_segops LANGUAGES CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

include(cmake/Settings.cmake)
include(cmake/FindWorkingNvcc.cmake)
if(SEGOPS_HAS_CUDA)
  include(cmake/CudaSettings.cmake)
endif()

# Each isolated build clears the top folder's objects, and leaves those of other folders.
add_subdirectory(csrc)
