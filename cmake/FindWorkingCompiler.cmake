# Enables C++ and finds Python's headers, or sets SEGOPS_LACKS to what the kernels lack here.
include(CheckLanguage)
include(CheckSourceCompiles)

set(SEGOPS_LACKS "GCC 11, Clang 14 or a later one")
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  return()
endif()
enable_language(CXX)

# MSVC lacks the vector extensions, and GCC on Windows may misalign the vectors that it spills.
if(MSVC OR (WIN32 AND NOT (MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")))
  set(SEGOPS_LACKS "Clang for MinGW on Windows")
  return()
endif()

unset(SEGOPS_COMPILER_SUITS CACHE)
set(CMAKE_REQUIRED_FLAGS -std=c++20)
check_source_compiles(CXX [[
  #include <algorithm>
  #include <bit>
  #include <span>
  #if defined(__clang__) ? __clang_major__ < 14 : __GNUC__ < 11
  #error
  #endif
  int main() {
    __uint128_t wide[2] = {};
    return *std::ranges::copy(std::span(wide, 1), wide + 1).in + std::bit_width(0u);
  }]] SEGOPS_COMPILER_SUITS)
unset(CMAKE_REQUIRED_FLAGS)
if(NOT SEGOPS_COMPILER_SUITS)
  string(APPEND SEGOPS_LACKS ", with a 64-bit target and C++20's library")
  return()
endif()

# A cross build is told where the headers and the library are, and cannot run their interpreter.
if(CMAKE_CROSSCOMPILING)
  find_package(Python 3.11 COMPONENTS Development.Module)
  set(Python_SOABI ${SKBUILD_SOABI})
else()
  find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
endif()
set(SEGOPS_LACKS "")
if(NOT Python_FOUND)
  set(SEGOPS_LACKS "Python's headers, which Debian and Ubuntu have in python3-dev")
endif()
