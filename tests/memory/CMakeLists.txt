streamguard_add_test(memory_test SOURCES
  block_heap_test.cpp
  growth_test.cpp
  idle_test.cpp
  pool_capture_test.cpp
  pool_model_test.cpp
  pool_test.cpp
  scratch_test.cpp
  soak_test.cpp
  stream_local_test.cpp
  transfers_test.cpp
  LIBRARIES support_library)
streamguard_add_run(memory_other_growth COMMAND memory_test "~A server*" ENVIRONMENT STREAMGUARD_TEST_OTHER_GROWTH=1)
streamguard_add_run(memory_in_place_checked COMMAND memory_test "A pool grows*,In place*,What a forgotten stream*" CHECK)

if(STREAMGUARD_RUNTIME STREQUAL cuda AND TARGET CUDA::cublas AND TARGET CUDA::curand)
  target_sources(memory_test PRIVATE nvidia_libraries_test.cpp)
  target_link_libraries(memory_test PRIVATE CUDA::cublas CUDA::curand)
endif()
