if(NOT STREAMGUARD_ONNXRUNTIME_ROOT)
  return()
endif()

if(STREAMGUARD_RUNTIME STREQUAL "cuda")
  # The GPU may be on a machine that has ONNX Runtime only as a Python package.
  streamguard_add_run(onnxruntime_pytorch LABELS hosts
    COMMAND python3 "${CMAKE_CURRENT_SOURCE_DIR}/onnxruntime_pytorch.py" "$<TARGET_FILE:elementwise_ep>")
  return()
endif()

set(example "${PROJECT_SOURCE_DIR}/examples/onnxruntime")
add_library(elementwise_kernels STATIC)
streamguard_target_kernels(elementwise_kernels "${example}/kernels.hip")
target_include_directories(elementwise_kernels INTERFACE "${example}")
set_target_properties(elementwise_kernels PROPERTIES CXX_VISIBILITY_PRESET hidden)

function(add_test_plugin name source headers)
  add_library(${name} MODULE "${source}")
  target_link_libraries(${name} PRIVATE elementwise_kernels streamguard::hip ${headers})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# The suite for one release, whose targets are elementwise_ep<suffix> and onnxruntime<suffix>_headers.
function(add_onnxruntime_test suffix library_folder)
  set(test onnxruntime${suffix}_test)
  add_test_plugin(compiling_ep${suffix} onnxruntime/compiling_plugin.cpp onnxruntime${suffix}_headers)
  streamguard_add_test(${test} LABELS hosts
    SOURCES onnxruntime/captures_test.cpp onnxruntime/compiling_test.cpp onnxruntime/errors_test.cpp
      onnxruntime/graphs_test.cpp onnxruntime/hooks_test.cpp onnxruntime/memory_test.cpp
      onnxruntime/results_test.cpp onnxruntime/streams_test.cpp
    LIBRARIES onnxruntime${suffix}_headers onnxruntime)
  target_link_directories(${test} PRIVATE "${library_folder}")
  target_compile_definitions(${test} PRIVATE
    "ELEMENTWISE_PLUGIN=\"$<TARGET_FILE:elementwise_ep${suffix}>\""
    "COMPILING_PLUGIN=\"$<TARGET_FILE:compiling_ep${suffix}>\""
    "OLDEST_PLUGIN=\"$<TARGET_FILE:elementwise_ep>\"")
  add_dependencies(${test} elementwise_ep elementwise_ep${suffix} compiling_ep${suffix})
endfunction()

add_onnxruntime_test("" "${STREAMGUARD_ONNXRUNTIME_ROOT}/lib")

set(STREAMGUARD_ONNXRUNTIME27_ROOT "" CACHE PATH "A prefix with Debian's ONNX Runtime 1.27, for the graph hooks")
if(STREAMGUARD_ONNXRUNTIME27_ROOT)
  add_library(onnxruntime27_headers INTERFACE)
  target_include_directories(onnxruntime27_headers SYSTEM INTERFACE
    "${STREAMGUARD_ONNXRUNTIME27_ROOT}/include/onnxruntime")
  add_test_plugin(elementwise_ep27 "${example}/plugin.cpp" onnxruntime27_headers)
  target_compile_options(elementwise_ep27 PRIVATE -fno-exceptions -fno-rtti)
  add_onnxruntime_test(27 "${STREAMGUARD_ONNXRUNTIME27_ROOT}/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
endif()
