# AMD's real libraries on the virtual GPUs. scripts/test libraries builds and runs this inside two roots.
if(NOT STREAMGUARD_TEST_LIBRARIES)
  return()
endif()

# The libraries keep the kernels that they compile under HOME. Debian's MIOpen lacks its kernels in assembly.
set(environment "HOME=${CMAKE_CURRENT_BINARY_DIR}" MIOPEN_DEBUG_CONV_WINOGRAD=0 MIOPEN_DEBUG_GCN_ASM_KERNELS=0)

# add_libraries_run(<name> <architecture> <argument of streamguard_add_run>...)
function(add_libraries_run name architecture)
  streamguard_add_run(${name} ${ARGN} LABELS libraries ENVIRONMENT VGPU_ARCH=${architecture} ${environment})
endfunction()

streamguard_add_test(libraries_test NO_TAP SOURCES launches.cpp replays.cpp comparison_test.cpp
  LABELS libraries ENVIRONMENT VGPU_ARCH=${STREAMGUARD_GPU_ARCH} ${environment})
add_libraries_run(libraries_test_checked ${STREAMGUARD_GPU_ARCH} COMMAND libraries_test CHECK)

if(STREAMGUARD_TEST_LIBRARIES STREQUAL "math")
  target_sources(libraries_test PRIVATE blas_test.cpp fft_test.cpp miopen_test.cpp primitives_test.cpp random_test.cpp)
  # Their kernels take structs, whose padding would otherwise differ from call to call.
  add_library(primitives STATIC)
  streamguard_target_kernels(primitives primitives.hip
    OPTIONS -Xarch_host -ftrivial-auto-var-init=zero --system-header-prefix=rocprim/ --system-header-prefix=thrust/)
  target_link_libraries(libraries_test PRIVATE primitives rocblas rocfft rocrand MIOpen)
  foreach(architecture gfx906 gfx942 gfx1100)
    add_libraries_run(tensile_${architecture} ${architecture} COMMAND libraries_test [tensile])
  endforeach()
  include(checked/checked.cmake)
elseif(STREAMGUARD_TEST_LIBRARIES STREQUAL "migraphx")
  target_sources(libraries_test PRIVATE migraphx_test.cpp)
  target_link_libraries(libraries_test PRIVATE migraphx_c)
  add_libraries_run(migraphx_race ${STREAMGUARD_GPU_ARCH} COMMAND libraries_test [race] CHECK)
  set_tests_properties(migraphx_race PROPERTIES PASS_REGULAR_EXPRESSION "finding: race.*tanh")
  include(plugin.cmake)
else()
  message(FATAL_ERROR "STREAMGUARD_TEST_LIBRARIES is '${STREAMGUARD_TEST_LIBRARIES}'; expected math or migraphx")
endif()
include(others/others.cmake)

# add_three_kernels(<name> <option of hipcc>...): hipcc links these too, which -fgpu-rdc needs.
function(add_three_kernels name)
  add_custom_command(OUTPUT ${name} DEPENDS three_kernels.hip
    COMMAND "${STREAMGUARD_KERNEL_COMPILER}" ${ARGN} "${CMAKE_CURRENT_SOURCE_DIR}/three_kernels.hip" -o ${name})
  add_custom_target(three_kernels_${name} ALL DEPENDS ${name})
endfunction()

# expect_output(<program> <architecture> <expression>). CTest would fail a program that aborts, but not its shell.
function(expect_output program architecture expression)
  set(test ${program}_on_${architecture})
  add_libraries_run(${test} ${architecture}
    COMMAND --skip-unknown-kernels sh -c "ulimit -c 0 && ./${program} && echo succeeded || echo failed")
  set_tests_properties(${test} PROPERTIES PASS_REGULAR_EXPRESSION "${expression}")
endfunction()

add_three_kernels(relocatable -fgpu-rdc --offload-arch=gfx906)
add_three_kernels(compressed --offload-compress --offload-arch=gfx90a:xnack+,gfx908:xnack-,gfx11-generic)
set(runs "skipped 3 launches of 3 kernels.*succeeded")
expect_output(relocatable gfx906 "${runs}")
expect_output(compressed gfx908 "${runs}")
expect_output(compressed gfx1101 "${runs}")
expect_output(compressed gfx90a:xnack+ "${runs}")
expect_output(compressed gfx90a "has no code .* only for .*gfx90a:xnack\\+")
expect_output(compressed gfx942 "has no code .* only for .*gfx908:xnack-")
