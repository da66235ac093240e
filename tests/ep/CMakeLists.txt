streamguard_add_test(ep_test
  SOURCES options_test.cpp lifetime_test.cpp run_test.cpp device_test.cpp concurrency_test.cpp memory_test.cpp
    notification_test.cpp graph_test.cpp recording_test.cpp capture_test.cpp deadline_test.cpp in_place_test.cpp
  LABELS ep
  LIBRARIES support_library)

if(STREAMGUARD_RUNTIME STREQUAL "hip")
  # Streams that share a hardware queue cannot overlap.
  foreach(queues 1 2)
    streamguard_add_run(ep_test_queues_${queues} COMMAND ep_test [queues]
      ENVIRONMENT GPU_MAX_HW_QUEUES=${queues} LABELS ep)
  endforeach()
endif()
