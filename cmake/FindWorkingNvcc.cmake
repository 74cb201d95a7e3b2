# Sets SEGOPS_HAS_CUDA, and CMAKE_CUDA_COMPILER if so, as JAX_SEGOPS_CUDA asks.
set(SEGOPS_HAS_CUDA FALSE)
if(JAX_SEGOPS_CUDA STREQUAL "OFF")
  return()
endif()

if(CMAKE_CUDA_COMPILER)
  set(nvcc "${CMAKE_CUDA_COMPILER}")
elseif(DEFINED ENV{CUDACXX})
  set(nvcc "$ENV{CUDACXX}")
else()
  # PyPI's toolkit lies in the environment that the package goes into. pip builds with that
  # environment's Python. uv builds with one of its own, so the target is sought as uv seeks it: an
  # activated environment, which is on PATH, or else .venv in the current folder.
  cmake_path(CONVERT "$ENV{PATH}" TO_CMAKE_PATH_LIST patterns)
  list(APPEND patterns "$ENV{PWD}/.venv/bin" "${CMAKE_SOURCE_DIR}/.venv/bin")
  list(TRANSFORM patterns APPEND "/../lib/python3*/site-packages/nvidia/cu13/bin")
  set(pypi_folders "${Python_SITEARCH}/nvidia/cu13/bin")
  foreach(pattern IN LISTS patterns)
    file(GLOB found "${pattern}")
    list(APPEND pypi_folders ${found})
  endforeach()
  find_program(nvcc nvcc HINTS ${pypi_folders} ENV CUDA_HOME ENV CUDA_PATH
    PATHS /usr/local/cuda/bin PATH_SUFFIXES bin NO_CACHE)
endif()

set(failure "nvcc was not found")
if(nvcc)
  # An nvcc may be there and yet be too old, lack its headers or reject the host compiler.
  set(probe "${CMAKE_BINARY_DIR}/probe.cu")
  file(WRITE "${probe}" "#include <cuda/atomic>\n__global__ void Probe() {}\n")
  set(host_compiler "")
  if(DEFINED ENV{CUDAHOSTCXX})
    set(host_compiler -ccbin "$ENV{CUDAHOSTCXX}")
  endif()
  execute_process(COMMAND "${nvcc}" ${host_compiler} -std=c++20 -arch=sm_75 -c "${probe}"
    -o "${probe}.o" RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(status EQUAL 0)
    set(CMAKE_CUDA_COMPILER "${nvcc}")
    set(SEGOPS_HAS_CUDA TRUE)
    return()
  endif()
  set(failure "${nvcc} cannot compile a kernel (${status}): ${log}")
endif()

if(JAX_SEGOPS_CUDA STREQUAL "ON")
  message(FATAL_ERROR "JAX_SEGOPS_CUDA=ON, but ${failure}\n"
    "Install CUDA 12 or later, and set CUDACXX to its nvcc.")
endif()
message(STATUS "Building without CUDA kernels: ${failure}")
