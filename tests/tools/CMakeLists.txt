add_library(virtual_gpu_plugin MODULE)
set_target_properties(virtual_gpu_plugin PROPERTIES CXX_VISIBILITY_PRESET hidden)
streamguard_target_kernels(virtual_gpu_plugin plugin.hip)

add_subdirectory(programs)
add_subdirectory(rocm10)

streamguard_add_test(virtual_gpu_test NO_TAP
  SOURCES execution_test.cpp fences_test.cpp memory_test.cpp order_test.cpp process_test.cpp values_test.cpp
  KERNELS notes.hip orphans.hip
  LIBRARIES ${CMAKE_DL_LIBS}
  LABELS tools
  # Several cases show that streams are independent, which those that share a hardware queue are not.
  ENVIRONMENT GPU_MAX_HW_QUEUES=64)
target_compile_definitions(virtual_gpu_test PRIVATE "VGPU_TEST_PLUGIN=\"$<TARGET_FILE:virtual_gpu_plugin>\"")
target_include_directories(virtual_gpu_test SYSTEM PRIVATE "${STREAMGUARD_HSA_INCLUDE_DIR}")
add_dependencies(virtual_gpu_test virtual_gpu_plugin)

streamguard_add_test(tools_test NO_TAP
  SOURCES addresses_test.cpp check_test.cpp launcher_test.cpp loading_test.cpp settings_test.cpp LABELS tools)
target_compile_definitions(tools_test PRIVATE
  "VGPU_TEST_LAUNCHER=\"$<TARGET_FILE:streamguard::run>\"" "VGPU_TEST_PROGRAMS=\"$<TARGET_FILE_DIR:mistakes>\""
  "VGPU_TEST_HIP=\"${STREAMGUARD_HIP_LIBRARY}\"")
add_dependencies(tools_test addresses awkward by_name machine mistakes ordinary raw_hsa stand_ins)
