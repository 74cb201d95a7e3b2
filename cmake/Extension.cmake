# segops_add_extension(name sources...): a Python module that holds XLA FFI handlers.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

function(segops_ask_python variable code)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "${code}"
    OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${answer}" PARENT_SCOPE)
endfunction()

segops_ask_python(pybind11_DIR "import pybind11; print(pybind11.get_cmake_dir())")
find_package(pybind11 CONFIG REQUIRED)
segops_ask_python(JAXLIB_DIR "import jaxlib; print(jaxlib.__path__[0])")

add_library(segops_decode OBJECT ${SEGOPS_SOURCES}/ffi/decode.cc)
target_include_directories(segops_decode PUBLIC ${SEGOPS_SOURCES})
target_include_directories(segops_decode SYSTEM PUBLIC ${JAXLIB_DIR}/include)

function(segops_add_extension name)
  pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  target_link_libraries(${name} PRIVATE segops_decode)
endfunction()
