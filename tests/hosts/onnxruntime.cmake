if(NOT STREAMGUARD_ONNXRUNTIME_ROOT)
  return()
endif()

if(STREAMGUARD_RUNTIME STREQUAL "cuda")
  # The GPU may be on a machine that has ONNX Runtime only as a Python package.
  streamguard_add_run(onnxruntime_pytorch LABELS hosts
    COMMAND python3 "${CMAKE_CURRENT_SOURCE_DIR}/onnxruntime_pytorch.py" "$<TARGET_FILE:elementwise_ep>")
  return()
endif()

streamguard_add_test(onnxruntime_test LABELS hosts
  SOURCES onnxruntime/errors_test.cpp onnxruntime/graphs_test.cpp onnxruntime/results_test.cpp
    onnxruntime/streams_test.cpp
  LIBRARIES onnxruntime_headers onnxruntime)
target_link_directories(onnxruntime_test PRIVATE "${STREAMGUARD_ONNXRUNTIME_ROOT}/lib")
target_compile_definitions(onnxruntime_test PRIVATE "ELEMENTWISE_PLUGIN=\"$<TARGET_FILE:elementwise_ep>\"")
add_dependencies(onnxruntime_test elementwise_ep)
