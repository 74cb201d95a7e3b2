# Enables CUDA. FindCUDAToolkit is avoided, since it rejects the toolkit from PyPI.

# Each architecture takes as long to compile as the first, so a machine with GPUs builds for those
# alone. Any other builds for each generation that this nvcc knows. Later GPUs compile the PTX.
if(DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES $ENV{CUDAARCHS})  # CMake would keep that of an earlier build.
elseif(NOT CMAKE_CUDA_ARCHITECTURES)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE local ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]\n" local "${local}")
  list(TRANSFORM local REPLACE "[.\n]" "")
  list(REMOVE_DUPLICATES local)
  foreach(architecture IN LISTS local)
    # The kernels do not compile for a card before sm_70. With the usual build it gets plain JAX.
    if(architecture GREATER_EQUAL 70 AND known MATCHES "sm_${architecture}\n")
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${architecture})
    endif()
  endforeach()

  if(NOT local OR NOT CMAKE_CUDA_ARCHITECTURES STREQUAL local)
    set(CMAKE_CUDA_ARCHITECTURES 75-virtual)
    foreach(architecture 70 75 80 90 100 120)
      if(known MATCHES "sm_${architecture}\n")
        list(APPEND CMAKE_CUDA_ARCHITECTURES ${architecture}-real)
      endif()
    endforeach()
  endif()
endif()
message(STATUS "Building CUDA kernels for: ${CMAKE_CUDA_ARCHITECTURES}")

# PyPI's toolkit keeps its libraries in lib, and its nvcc looks in lib64.
cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH nvcc_folder)
if(EXISTS "${nvcc_folder}/../lib/libcudart_static.a")
  set(CMAKE_CUDA_FLAGS_INIT "-L\"${nvcc_folder}/../lib\"")
endif()

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)  # So that the module loads without a driver.
enable_language(CUDA)
