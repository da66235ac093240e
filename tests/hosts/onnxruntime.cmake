if(NOT STREAMGUARD_ONNXRUNTIME_ROOT)
  return()
endif()

if(STREAMGUARD_RUNTIME STREQUAL "cuda")
  # The GPU may be on a machine that has ONNX Runtime only as a Python package.
  streamguard_add_run(onnxruntime_pytorch LABELS hosts
    COMMAND python3 "${CMAKE_CURRENT_SOURCE_DIR}/onnxruntime_pytorch.py" "$<TARGET_FILE:elementwise_ep>")
  return()
endif()

add_library(compiling_ep MODULE onnxruntime/compiling_plugin.cpp)
streamguard_target_kernels(compiling_ep "${PROJECT_SOURCE_DIR}/examples/onnxruntime/kernels.hip")
target_include_directories(compiling_ep PRIVATE "${PROJECT_SOURCE_DIR}/examples/onnxruntime")
target_link_libraries(compiling_ep PRIVATE streamguard::hip onnxruntime_headers)
set_target_properties(compiling_ep PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

streamguard_add_test(onnxruntime_test LABELS hosts
  SOURCES onnxruntime/captures_test.cpp onnxruntime/compiling_test.cpp onnxruntime/errors_test.cpp
    onnxruntime/graphs_test.cpp onnxruntime/hooks_test.cpp onnxruntime/results_test.cpp
    onnxruntime/streams_test.cpp
  LIBRARIES onnxruntime_headers onnxruntime)
target_link_directories(onnxruntime_test PRIVATE "${STREAMGUARD_ONNXRUNTIME_ROOT}/lib")
target_compile_definitions(onnxruntime_test PRIVATE
  "ELEMENTWISE_PLUGIN=\"$<TARGET_FILE:elementwise_ep>\"" "COMPILING_PLUGIN=\"$<TARGET_FILE:compiling_ep>\"")
add_dependencies(onnxruntime_test elementwise_ep compiling_ep)
