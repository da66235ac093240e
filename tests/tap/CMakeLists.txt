# The tap, which stands between a test program and the vendor's runtime. It also works through LD_PRELOAD.
add_library(tap SHARED dispatch.cpp fault.cpp last_error.cpp ledger.cpp log.cpp overrides.cpp)
if(STREAMGUARD_RUNTIME STREQUAL "cuda")
  target_sources(tap PRIVATE cuda.cpp cuda_busy_streams.cpp cuda_driver.cpp)
else()
  target_sources(tap PRIVATE hip.cpp)
endif()
target_link_libraries(tap PUBLIC streamguard_dev PRIVATE ${CMAKE_DL_LIBS})
# The tap reaches the runtime through dlsym alone, so the linker must not drop it as unused.
target_link_options(tap PRIVATE LINKER:--no-as-needed)
set_target_properties(tap PROPERTIES CXX_VISIBILITY_PRESET default UNITY_BUILD ${STREAMGUARD_UNITY})

# This replaces operator new, which is a decision for a program and not for a plugin.
add_library(tap_allocations STATIC ../support/allocations.cpp)
target_link_libraries(tap_allocations PRIVATE streamguard_dev ${CMAKE_DL_LIBS})
if(STREAMGUARD_SANITIZE MATCHES "address|thread")
  target_link_options(tap_allocations INTERFACE LINKER:--wrap=_Znwm,--wrap=_ZnwmSt11align_val_t)
endif()
target_link_libraries(tap INTERFACE "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:tap_allocations>")

streamguard_add_test(tap_test SOURCES tap_test.cpp)

foreach(runtime hip cuda)
  add_test(NAME tap_covers_${runtime}
    COMMAND "${CMAKE_COMMAND}" -DRUNTIME=${runtime} "-DHEADERS=${PROJECT_SOURCE_DIR}/include/streamguard/runtime"
      -P "${CMAKE_CURRENT_SOURCE_DIR}/coverage.cmake")
endforeach()
