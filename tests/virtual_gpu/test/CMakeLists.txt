add_library(virtual_gpu_plugin MODULE)
set_target_properties(virtual_gpu_plugin PROPERTIES CXX_VISIBILITY_PRESET hidden)
streamguard_target_kernels(virtual_gpu_plugin plugin.hip)

streamguard_add_test(virtual_gpu_test NO_TAP
  SOURCES execution_test.cpp memory_test.cpp process_test.cpp
  KERNELS orphans.hip
  LIBRARIES ${CMAKE_DL_LIBS})
target_compile_definitions(virtual_gpu_test PRIVATE "VGPU_TEST_PLUGIN=\"$<TARGET_FILE:virtual_gpu_plugin>\"")
add_dependencies(virtual_gpu_test virtual_gpu_plugin)
