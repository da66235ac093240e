# It needs ONNX Runtime's headers, which the folder onnxruntime finds, and MIGraphX's C API. MIGraphX's own CMake
# package would also ask for the headers of MIOpen, rocBLAS and hipBLASLt.
if(NOT TARGET onnxruntime_headers OR NOT STREAMGUARD_RUNTIME STREQUAL "hip")
  return()
endif()
find_path(STREAMGUARD_MIGRAPHX_INCLUDE_DIR migraphx/migraphx.hpp HINTS ${streamguard_ROCM_HINTS} PATH_SUFFIXES include)
find_library(STREAMGUARD_MIGRAPHX_LIBRARY migraphx_c HINTS ${streamguard_ROCM_HINTS} PATH_SUFFIXES lib)
if(NOT STREAMGUARD_MIGRAPHX_INCLUDE_DIR OR NOT STREAMGUARD_MIGRAPHX_LIBRARY)
  return()
endif()

add_library(migraphx_ep MODULE layer.cpp onnx_writer.cpp plugin.cpp)
target_include_directories(migraphx_ep SYSTEM PRIVATE "${STREAMGUARD_MIGRAPHX_INCLUDE_DIR}")
target_link_libraries(migraphx_ep PRIVATE streamguard::hip onnxruntime_headers "${STREAMGUARD_MIGRAPHX_LIBRARY}")
set_target_properties(migraphx_ep PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
