streamguard_add_test(command_buffer_test LOAD SOURCES
  control_test.cpp empty_test.cpp inspection_test.cpp kinds_test.cpp limits_test.cpp nesting_test.cpp
  order_test.cpp property_test.cpp rebind_test.cpp sources_test.cpp states_test.cpp update_test.cpp xla_test.cpp
  KERNELS kernels.hip
  LIBRARIES support_library)
target_include_directories(command_buffer_test PRIVATE "${PROJECT_SOURCE_DIR}/examples")
streamguard_add_run(random_graphs_checked COMMAND command_buffer_test Random* CHECK LABELS checked)
