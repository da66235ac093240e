add_library(capability_kernels STATIC)
streamguard_target_kernels(capability_kernels step.hip)
target_link_libraries(capability_kernels PUBLIC streamguard_dev)

if(NOT STREAMGUARD_RUNTIME STREQUAL "hip")
  return()
endif()

add_library(capability_probes OBJECT report.cpp order_probes.cpp update_probes.cpp memory_probe.cpp host_probe.cpp)
set_target_properties(capability_probes PROPERTIES UNITY_BUILD ${STREAMGUARD_UNITY})
target_link_libraries(capability_probes PUBLIC capability_kernels support_kernels)
add_executable(capability_report)
target_link_libraries(capability_report PRIVATE capability_probes)
if(NOT STREAMGUARD_VIRTUAL_GPUS)
  streamguard_add_run(capability_report COMMAND capability_report LABELS capabilities)
  return()
endif()
streamguard_add_run(capability_report COMMAND capability_report --exact LABELS capabilities)

add_executable(capability_report_ignored ignored_updates.cpp)
target_link_libraries(capability_report_ignored PRIVATE capability_probes)
streamguard_add_run(capability_report_ignored COMMAND capability_report_ignored LABELS capabilities)
set_tests_properties(capability_report_ignored PROPERTIES
  PASS_REGULAR_EXPRESSION "export STREAMGUARD_GRAPH_CAPABILITIES=baseline" FAIL_REGULAR_EXPRESSION "export [^\n]*updates")
