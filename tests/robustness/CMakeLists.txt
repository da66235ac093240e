# Two plugins from one object file. Hidden visibility gives each its own copy of the library.
add_library(robustness_plugin OBJECT plugin.cpp)
set_target_properties(robustness_plugin PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(robustness_plugin PUBLIC streamguard_dev)
foreach(plugin robustness_first robustness_second)
  add_library(${plugin} MODULE)
  target_link_libraries(${plugin} PRIVATE robustness_plugin)
endforeach()

streamguard_add_test(robustness_test CASES "~[faults]~[.]"
  SOURCES
    sweep.cpp stream_faults_test.cpp graph_faults_test.cpp command_faults_test.cpp provider_faults_test.cpp
    memory_faults_test.cpp
    model_actor.cpp model_test.cpp exit_test.cpp fork_test.cpp plugin_test.cpp reset_test.cpp
    closed_events_test.cpp held_streams_test.cpp pending_error_test.cpp protocol_test.cpp reentry_test.cpp
  LIBRARIES support_library ${CMAKE_DL_LIBS})
target_compile_definitions(robustness_test PRIVATE
  "FIRST_PLUGIN=\"$<TARGET_FILE_NAME:robustness_first>\"" "SECOND_PLUGIN=\"$<TARGET_FILE_NAME:robustness_second>\"")
add_dependencies(robustness_test robustness_first robustness_second)
streamguard_add_run(robustness_faults COMMAND robustness_test "[faults]")
set_tests_properties(robustness_faults PROPERTIES COST 1000)  # It takes longest, so it starts first.
if(STREAMGUARD_RUNTIME STREQUAL hip)
  foreach(count 1 2)
    streamguard_add_run(robustness_queues_${count} COMMAND robustness_test "[queues]"
      ENVIRONMENT GPU_MAX_HW_QUEUES=${count})
  endforeach()
endif()

if(STREAMGUARD_SANITIZE MATCHES thread)
  # One program, with the real pool and with a copy whose atomics order nothing. TSan must report the copy.
  set(pool streamguard/core/detail/slot_pool.hpp)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/include/${pool}")
  file(READ "${PROJECT_SOURCE_DIR}/include/${pool}" text)
  string(REGEX REPLACE "memory_order_(acquire|release|acq_rel)" memory_order_relaxed text "${text}")
  file(CONFIGURE OUTPUT planted/${pool} CONTENT "${text}" @ONLY)

  foreach(program pool_without_race pool_with_race)
    add_executable(${program} pool_race.cpp)
    target_link_libraries(${program} PRIVATE streamguard_dev)
    streamguard_add_run(${program} COMMAND ${program})
  endforeach()
  target_include_directories(pool_with_race BEFORE PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/planted")
  set_tests_properties(pool_with_race PROPERTIES
    PASS_REGULAR_EXPRESSION "WARNING: ThreadSanitizer: data race.*EventPool")
endif()
