add_library(capability_kernels STATIC)
streamguard_target_kernels(capability_kernels step.hip)
target_link_libraries(capability_kernels PUBLIC streamguard_dev)

if(NOT STREAMGUARD_RUNTIME STREQUAL "hip")
  return()
endif()

if(NOT STREAMGUARD_VIRTUAL_GPUS) # The other tools are not built.
  add_subdirectory(../../tools/capabilities "${PROJECT_BINARY_DIR}/tools/capabilities")
  streamguard_add_run(capability_report COMMAND streamguard_capabilities LABELS capabilities)
  return()
endif()

# A release that the library knows must fail all that it is denied, which shows that those probes can fail.
streamguard_add_run(capability_report COMMAND streamguard_capabilities LABELS capabilities)
set_tests_properties(capability_report PROPERTIES FAIL_REGULAR_EXPRESSION "the library knows.*withholds what passed")

# The tests of the command itself take half a minute, so only the trees with a HIP of their own have them.
if(NOT STREAMGUARD_TEST_ROOT)
  return()
endif()

# These programs have some of HIP's functions replaced.
add_library(ignored_updates OBJECT ignored_updates.cpp)
target_link_libraries(ignored_updates PUBLIC streamguard_dev)
add_executable(capability_report_ignored)
target_link_libraries(capability_report_ignored PRIVATE streamguard_probes ignored_updates)
add_executable(capability_report_fatal fatal_updates.cpp)
target_link_libraries(capability_report_fatal PRIVATE streamguard_probes)
add_executable(update_a_fill update_a_fill.cpp)
target_link_libraries(update_a_fill PRIVATE ignored_updates)

streamguard_add_test(capabilities_test NO_TAP SOURCES command_test.cpp LABELS capabilities)
set_tests_properties(capabilities_test PROPERTIES COST 500)  # It mostly waits, so it starts early.
target_compile_definitions(capabilities_test PRIVATE
  "CAPABILITIES_COMMAND=\"$<TARGET_FILE:streamguard_capabilities>\""
  "CAPABILITIES_PROGRAMS=\"$<TARGET_FILE_DIR:update_a_fill>\"")
add_dependencies(capabilities_test
  streamguard_capabilities capability_report_ignored capability_report_fatal update_a_fill)
