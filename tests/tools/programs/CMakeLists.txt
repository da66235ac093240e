# What tools_test runs under the launcher.
add_executable(mistakes
  mistakes.cpp call_mistakes.cpp capture_mistakes.cpp graph_mistakes.cpp library_mistakes.cpp memory_mistakes.cpp
  stream_mistakes.cpp value_mistakes.cpp)
set_target_properties(mistakes PROPERTIES UNITY_BUILD ${STREAMGUARD_UNITY})
# The lines of a unit with the library's code would take addr2line seconds in each report.
set_source_files_properties(library_mistakes.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -g0)
target_compile_options(mistakes PRIVATE -g1) # for the lines in reports
target_link_libraries(mistakes PRIVATE deep support_kernels ${CMAKE_DL_LIBS})

add_library(deep SHARED deep.cpp)
target_link_libraries(deep PRIVATE streamguard::hip)
target_link_options(deep PRIVATE -s)

add_executable(addresses)
streamguard_target_kernels(addresses addresses.hip OPTIONS -Xarch_host -g1 -Xarch_device -O3)

add_executable(by_name by_name.cpp)
target_link_libraries(by_name PRIVATE ${CMAKE_DL_LIBS})
target_link_options(by_name PRIVATE LINKER:--no-as-needed) # as for `machine`
if(NOT STREAMGUARD_TEST_ROOT)
  # HIP may need the newer C++ library that lies beside it, as that of conda-forge does.
  get_filename_component(hip_folder "${STREAMGUARD_HIP_LIBRARY}" DIRECTORY)
  set_property(TARGET by_name APPEND PROPERTY BUILD_RPATH "${hip_folder}")
endif()

foreach(program awkward ordinary)
  add_executable(${program})
  streamguard_target_kernels(${program} ${program}.hip)
endforeach()

# A library that awkward loads and never calls, with code for another architecture only.
function(add_foreign_library)
  set(STREAMGUARD_GPU_ARCH gfx900)
  add_library(foreign SHARED)
  streamguard_target_kernels(foreign ../orphans.hip)
endfunction()
add_foreign_library()
target_link_libraries(awkward PRIVATE foreign)
target_link_options(awkward PRIVATE LINKER:--no-as-needed)

add_executable(machine machine.cpp)
target_link_libraries(machine PRIVATE streamguard::hip)
# It must name libstdc++ itself, or the virtual GPUs would load the system's, which may be too old for this HIP.
target_link_options(machine PRIVATE LINKER:--no-as-needed)

add_executable(raw_hsa raw_hsa.cpp)
target_include_directories(raw_hsa SYSTEM PRIVATE "${STREAMGUARD_HSA_INCLUDE_DIR}")
target_link_libraries(raw_hsa PRIVATE streamguard_hsa)

add_library(stand_ins MODULE stand_ins.cpp)
target_link_libraries(stand_ins PRIVATE streamguard::virtual_gpu)
