if(NOT STREAMGUARD_XLA_ROOT)
  return()
endif()

# examples/xla defines xla_ffi_headers and example_xla.
streamguard_add_test(xla_ffi SOURCES xla_ffi_test.cpp LIBRARIES support_library xla_ffi_headers LABELS hosts)

set(jit_test "${CMAKE_CURRENT_LIST_DIR}/xla_jit_test.py" "$<TARGET_FILE:example_xla>")
if(STREAMGUARD_RUNTIME STREQUAL "cuda")
  # The python3 on the PATH of the machine that runs the test, which needs JAX for CUDA.
  streamguard_add_run(xla_jit COMMAND python3 ${jit_test} LABELS hosts)
else()
  add_library(xla_cpu_bridge MODULE xla_cpu_bridge.cpp)
  target_compile_options(xla_cpu_bridge PRIVATE -Wno-pedantic) # g++ would refuse XLA's C API
  target_link_libraries(xla_cpu_bridge PRIVATE streamguard_dev xla_ffi_headers)
  streamguard_add_run(xla_jit
    COMMAND "${STREAMGUARD_XLA_ROOT}/bin/python3" ${jit_test} --bridge "$<TARGET_FILE:xla_cpu_bridge>" LABELS hosts)
endif()
