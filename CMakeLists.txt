cmake_minimum_required(VERSION 3.26...4.1)
project(jax_segops LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
endif()
# The kernels use vector extensions that MSVC lacks.
if(NOT CMAKE_CXX_COMPILER OR MSVC)
  unset(CMAKE_CXX_COMPILER CACHE)  # So that the next build looks again.
  message(FATAL_ERROR "The kernels need GCC or Clang, so install one of them, or set "
    "JAX_SEGOPS_NATIVE=OFF to use plain JAX alone.")
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

include(cmake/Settings.cmake)
include(cmake/FindWorkingNvcc.cmake)
if(SEGOPS_HAS_CUDA)
  include(cmake/CudaSettings.cmake)
endif()

# Each isolated build clears the top folder's objects, and leaves those of other folders.
add_subdirectory(csrc)
