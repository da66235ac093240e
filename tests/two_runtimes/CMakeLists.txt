# HIP and CUDA in one program, which must start and name the cause where either has no driver or no GPU.
if(STREAMGUARD_RUNTIME STREQUAL "cuda" AND TARGET streamguard::hip)
  add_executable(two_runtimes main.cpp hip_half.cpp cuda_half.cpp)
  target_link_libraries(two_runtimes PRIVATE streamguard_dev streamguard::hip)
  streamguard_add_run(two_runtimes COMMAND two_runtimes
    ENVIRONMENT CUDA_VISIBLE_DEVICES=-1 HIP_VISIBLE_DEVICES=-1)
endif()
