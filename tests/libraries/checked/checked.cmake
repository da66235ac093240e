# The checker on AMD's libraries, and on the machine code of other processors than the suite's.
add_executable(races checked/races.cpp)
target_compile_options(races PRIVATE -g1)
target_link_libraries(races PRIVATE primitives rocblas streamguard::hip)

function(add_addresses)
  set(STREAMGUARD_GPU_ARCH ${ARGN})
  add_executable(addresses_everywhere)
  set_target_properties(addresses_everywhere PROPERTIES OUTPUT_NAME addresses)
  streamguard_target_kernels(addresses_everywhere ../tools/programs/addresses.hip
    OPTIONS -Xarch_host -g1 -Xarch_device -O3)
endfunction()
set(families gfx906 gfx942 gfx1100 gfx1201)
add_addresses(${families})

streamguard_add_test(races_test NO_TAP SOURCES checked/races_test.cpp CASES [libraries]
  LABELS libraries ENVIRONMENT VGPU_ARCH=${STREAMGUARD_GPU_ARCH} ${environment})
target_compile_definitions(races_test PRIVATE "VGPU_TEST_LAUNCHER=\"$<TARGET_FILE:streamguard::run>\"")
add_dependencies(races_test races addresses_everywhere)
foreach(architecture IN LISTS families)
  add_libraries_run(races_${architecture} ${architecture} COMMAND races_test [tensile],[code])
endforeach()
