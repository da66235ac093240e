# What ROCm 10's HIP needs of the virtual GPUs. No such HIP runs here, so these tests make its calls themselves.

add_library(rocm10_support STATIC reroute.cpp)
streamguard_target_kernels(rocm10_support builtins.hip)
target_include_directories(rocm10_support SYSTEM PUBLIC "${STREAMGUARD_HSA_INCLUDE_DIR}")
target_link_libraries(rocm10_support PUBLIC support_kernels streamguard_hsa ${CMAKE_DL_LIBS})

add_executable(rocm10_races races.cpp)
target_link_libraries(rocm10_races PRIVATE rocm10_support)

streamguard_add_test(rocm10_test NO_TAP
  SOURCES batch_test.cpp builtins_test.cpp layouts_test.cpp queues_test.cpp races_test.cpp signals_test.cpp
    startup_test.cpp
  LIBRARIES rocm10_support
  LABELS tools)
target_compile_definitions(rocm10_test PRIVATE
  "VGPU_TEST_LAUNCHER=\"$<TARGET_FILE:streamguard::run>\"" "VGPU_TEST_RACES=\"$<TARGET_FILE:rocm10_races>\"")
add_dependencies(rocm10_test rocm10_races)
set_target_properties(rocm10_test rocm10_races PROPERTIES ENABLE_EXPORTS ON) # HIP must find what reroute.cpp defines.
