cmake_minimum_required(VERSION 3.26...4.1)
project(jax_segops LANGUAGES NONE)

foreach(switch JAX_SEGOPS_NATIVE JAX_SEGOPS_CUDA)
  set(${switch} AUTO CACHE STRING "AUTO, ON or OFF")
  string(TOUPPER "${${switch}}" ${switch})
  if(NOT ${switch} MATCHES "^(AUTO|ON|OFF)$")
    message(FATAL_ERROR "${switch} must be AUTO, ON or OFF, not '${${switch}}'.")
  endif()
endforeach()

include(cmake/FindWorkingCompiler.cmake)
if(SEGOPS_LACKS)
  unset(CMAKE_CXX_COMPILER CACHE)  # So that the next build looks again.
  if(JAX_SEGOPS_NATIVE STREQUAL "ON" OR JAX_SEGOPS_CUDA STREQUAL "ON")
    message(FATAL_ERROR "The kernels were asked for, but they need ${SEGOPS_LACKS}.")
  endif()
  message(WARNING "Installing without the kernels, which need ${SEGOPS_LACKS}.")
  return()
endif()

include(cmake/Settings.cmake)
include(cmake/FindWorkingNvcc.cmake)
if(SEGOPS_HAS_CUDA)
  include(cmake/CudaSettings.cmake)
endif()

# Each isolated build clears the top folder's objects, and leaves those of other folders.
add_subdirectory(csrc)
