streamguard_add_test(graph_test
  SOURCES recorder_test.cpp failure_test.cpp kernel_test.cpp lifetime_test.cpp
    cache_test.cpp handler_test.cpp inspection_test.cpp verify_test.cpp eager_test.cpp event_test.cpp
    pinned_fill_test.cpp side_streams_test.cpp signatures_test.cpp untrusted_nodes_test.cpp
  LABELS graph
  LIBRARIES support_library)

streamguard_add_test(replay_test
  SOURCES change_test.cpp watch_test.cpp capture_test.cpp escape_test.cpp random_replay_test.cpp
    memory_bound_test.cpp
  LABELS graph
  LIBRARIES support_library)

streamguard_add_test(plan_test LOAD
  SOURCES launch_test.cpp update_test.cpp load_test.cpp order_test.cpp random_order_test.cpp versions_test.cpp
    running_ahead_test.cpp
  LIBRARIES support_library capability_kernels
  LABELS graph)
target_compile_definitions(plan_test PRIVATE STREAMGUARD_RUNTIMES_PAGE="${PROJECT_SOURCE_DIR}/docs/runtimes.md")

# With few hardware queues, streams that share one are ordered by it, which would hide a missing wait. HIP 5.2 has
# a fixed ring of signals for each stream, and each launch behind a gate holds some.
streamguard_add_run(plan_test_roomy COMMAND plan_test "[order],[signals]"
  ENVIRONMENT GPU_MAX_HW_QUEUES=64 ROC_SIGNAL_POOL_SIZE=4096 LABELS graph)

# As on a version that the library does not know.
streamguard_add_run(plan_test_baseline COMMAND plan_test "~[load]~[order]"
  ENVIRONMENT STREAMGUARD_GRAPH_CAPABILITIES=baseline LABELS graph)

set(includes "$<FILTER:$<TARGET_PROPERTY:graph_test,INCLUDE_DIRECTORIES>,EXCLUDE,^/usr/include$>")
add_test(NAME graph_refuses_incomplete_attachments
  COMMAND "${CMAKE_CXX_COMPILER}" -std=c++17 -fsyntax-only "-I$<JOIN:${includes},;-I>"
    "-D$<JOIN:$<TARGET_PROPERTY:graph_test,COMPILE_DEFINITIONS>,;-D>"
    "${CMAKE_CURRENT_SOURCE_DIR}/incomplete_attachment.cpp"
  COMMAND_EXPAND_LISTS)
set(refusal "must have a complete type")
set_tests_properties(graph_refuses_incomplete_attachments PROPERTIES
  LABELS graph PASS_REGULAR_EXPRESSION "ForGraph.*${refusal}.*ForRecording.*${refusal}")
