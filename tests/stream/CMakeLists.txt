# The tests of core/ share this program, which saves compiling the headers again.
streamguard_add_test(stream_test SOURCES
  process_test.cpp
  ../core/status_test.cpp
  ../core/text_test.cpp
  ../core/words_test.cpp
  borrowed_stream_test.cpp
  capture_test.cpp
  deadline_test.cpp
  event_pool_test.cpp
  event_test.cpp
  owned_stream_test.cpp
  release_queue_test.cpp
  scoped_device_test.cpp
  steady_state_test.cpp
  stream_pool_test.cpp
  mark_test.cpp
  traits_test.cpp
  validator_test.cpp
  LIBRARIES support_library)

streamguard_add_run(stream_fresh_process COMMAND stream_test "[fresh]")
if(STREAMGUARD_RUNTIME STREQUAL hip)
  target_sources(stream_test PRIVATE in_tree_test.cpp)
  target_include_directories(stream_test PRIVATE "${PROJECT_SOURCE_DIR}/examples")
  foreach(count 1 2)
    streamguard_add_run(stream_queues_${count} COMMAND stream_test "[queues]" ENVIRONMENT GPU_MAX_HW_QUEUES=${count})
  endforeach()
endif()

add_subdirectory(../compile_fail compile_fail)
