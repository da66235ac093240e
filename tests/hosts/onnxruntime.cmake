if(NOT STREAMGUARD_ONNXRUNTIME_ROOT)
  return()
endif()

if(STREAMGUARD_RUNTIME STREQUAL "cuda")
  # The GPU may be on a machine that has ONNX Runtime only as a Python package.
  streamguard_add_run(onnxruntime_pytorch LABELS hosts
    COMMAND python3 "${CMAKE_CURRENT_SOURCE_DIR}/onnxruntime_pytorch.py" "$<TARGET_FILE:elementwise_ep>")
  if(NOT EXISTS "${STREAMGUARD_ONNXRUNTIME_ROOT}/lib/libonnxruntime.so")
    return()
  endif()
  add_compile_definitions(STREAMGUARD_TEST_CUDA ELEMENTWISE_CUDA)
endif()

set(example "${PROJECT_SOURCE_DIR}/examples/onnxruntime")
add_library(elementwise_kernels STATIC)
streamguard_target_kernels(elementwise_kernels "${example}/kernels.hip")
target_include_directories(elementwise_kernels INTERFACE "${example}")
set_target_properties(elementwise_kernels PROPERTIES CXX_VISIBILITY_PRESET hidden)

# add_test_plugin(<name> <source> <library>...)
function(add_test_plugin name source)
  add_library(${name} MODULE "${source}")
  target_link_libraries(${name} PRIVATE elementwise_kernels streamguard::${STREAMGUARD_RUNTIME} ${ARGN})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

set(STREAMGUARD_ONNXRUNTIME27_ROOT "" CACHE PATH "A prefix with Debian's ONNX Runtime 1.27, for the graph hooks")
set(newest_headers onnxruntime_headers)
if(STREAMGUARD_ONNXRUNTIME27_ROOT)
  set(newest_headers onnxruntime27_headers)
  add_library(onnxruntime27_headers INTERFACE)
  target_include_directories(onnxruntime27_headers SYSTEM INTERFACE
    "${STREAMGUARD_ONNXRUNTIME27_ROOT}/include/onnxruntime")
endif()

# These plugins are built once, against the newest headers, and every host loads them.
add_library(probed_layer OBJECT onnxruntime/probed.cpp)
target_include_directories(probed_layer PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(probed_layer PUBLIC elementwise_kernels streamguard::${STREAMGUARD_RUNTIME} ${newest_headers})
set_target_properties(probed_layer PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
add_test_plugin(compiling_ep onnxruntime/compiling_plugin.cpp probed_layer)
add_test_plugin(fusing_ep onnxruntime/fusing_plugin.cpp probed_layer)

# The suite for one release, whose targets are elementwise_ep<suffix> and onnxruntime<suffix>_headers.
function(add_onnxruntime_test suffix library_folder)
  set(test onnxruntime${suffix}_test)
  set(sources captures compiling errors fusing graphs hooks memory node_graphs programs results shipping staging_plan
    streams user_code)
  list(TRANSFORM sources REPLACE ".+" "onnxruntime/\\0_test.cpp")
  # CUDA would otherwise load a plugin's kernel at its first launch, and wait there for a stream that a test holds.
  streamguard_add_test(${test} LABELS hosts SOURCES ${sources} ENVIRONMENT CUDA_MODULE_LOADING=EAGER
    LIBRARIES onnxruntime${suffix}_headers onnxruntime ${CMAKE_DL_LIBS})
  target_link_directories(${test} PRIVATE "${library_folder}")
  target_compile_definitions(${test} PRIVATE
    "ELEMENTWISE_PLUGIN=\"$<TARGET_FILE:elementwise_ep${suffix}>\""
    "COMPILING_PLUGIN=\"$<TARGET_FILE:compiling_ep>\""
    "FUSING_PLUGIN=\"$<TARGET_FILE:fusing_ep>\""
    "OLDEST_PLUGIN=\"$<TARGET_FILE:elementwise_ep>\"")
  add_dependencies(${test} elementwise_ep elementwise_ep${suffix} compiling_ep fusing_ep)
endfunction()

add_onnxruntime_test("" "${STREAMGUARD_ONNXRUNTIME_ROOT}/lib")

if(STREAMGUARD_ONNXRUNTIME27_ROOT)
  add_test_plugin(elementwise_ep27 "${example}/plugin.cpp" onnxruntime27_headers)
  target_compile_options(elementwise_ep27 PRIVATE -fno-exceptions -fno-rtti)
  add_onnxruntime_test(27 "${STREAMGUARD_ONNXRUNTIME27_ROOT}/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
endif()
