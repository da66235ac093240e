# Other people's programs and libraries under the checker. Each comes in a folder of its own; see scripts/deps.

set(STREAMGUARD_RCCL_ROOT "" CACHE PATH "The prefix of Debian's RCCL, for the tests")
set(STREAMGUARD_ROCRAND_TESTS_ROOT "" CACHE PATH "The prefix of Debian's tests of rocRAND")
set(STREAMGUARD_STARPU_ROOT "" CACHE PATH "The prefix of Debian's StarPU and its examples, for the tests")

# add_checked_run(<name> <architecture> FINDINGS <count> STATUS <the program's exit status> OUTPUT <expression>
#                 COMMAND <program> [<argument>...] [ENVIRONMENT <name=value>...])
#
# The launcher's status after a finding would hide a crash, so a shell prints the program's own. At least one kernel
# must have been launched, and OUTPUT must match what is printed before the list of them.
function(add_checked_run name architecture)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "FINDINGS;STATUS;OUTPUT" "COMMAND;ENVIRONMENT")
  list(APPEND environment ${arg_ENVIRONMENT})
  add_libraries_run(${name} ${architecture} CHECK COMMAND --skip-unknown-kernels
    sh -c [[ulimit -c 0 && "$@" && echo "exit status 0" || echo "exit status $?"]] sh ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION
    "${arg_OUTPUT}.*skipped [1-9][0-9]* launch.*exit status ${arg_STATUS}\n.*--check: ${arg_FINDINGS} finding")
endfunction()

function(add_rocrand_runs)
  foreach(name basic generate hipgraphs cpp_basic)
    add_checked_run(rocrand_${name} ${STREAMGUARD_GPU_ARCH} FINDINGS 0 STATUS 0 OUTPUT "PASSED  . [1-9][0-9]* tests"
      COMMAND "${STREAMGUARD_ROCRAND_TESTS_ROOT}/libexec/rocm/librocrand1-tests/test_rocrand_${name}" --gtest_brief=1)
  endforeach()
endfunction()

# add_starpu_run(<example> <argument of add_checked_run>...). With no worker on the CPU, every task runs on a GPU.
function(add_starpu_run example)
  set(folder "${STREAMGUARD_STARPU_ROOT}/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
  add_checked_run(starpu_${example} ${STREAMGUARD_GPU_ARCH} ${ARGN} COMMAND "${folder}/starpu/examples/${example}"
    ENVIRONMENT "LD_LIBRARY_PATH=${folder}" "STARPU_HOME=${CMAKE_CURRENT_BINARY_DIR}/starpu_${example}"
      STARPU_NCPU=0 STARPU_NOPENCL=0 STARPU_WORKERS_NOBIND=1)
endfunction()

function(add_starpu_runs)
  # This example launches on the null stream and does not wait, and StarPU copies the result on a non-blocking stream.
  # Its status is 1 because the kernel computes nothing here.
  add_starpu_run(block FINDINGS 1 STATUS 1
    OUTPUT "finding: race.*hip_block.*on the null stream.*hipMemcpyAsync on stream.*TEST FAILED")
  add_starpu_run(mult FINDINGS 0 STATUS 0)
endfunction()

# add_rccl_run(<name> <exchange> <uses> <argument of add_checked_run>...)
function(add_rccl_run name exchange uses)
  # Debian's RCCL has no code for gfx906. Without ROCm SMI it reads /sys, which scripts/in-root takes from sys/ here.
  # Its transport between peers needs memory that processes can share, which the virtual GPUs refuse.
  add_checked_run(rccl_${exchange}_${name} gfx1100 ${ARGN} STATUS 0
    COMMAND $<TARGET_FILE:rccl_exchange> ${exchange} ${uses}
    ENVIRONMENT VGPU_COUNT=2 RCCL_USE_ROCM_SMI_LIB=0 NCCL_P2P_DISABLE=1 NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1)
endfunction()

function(add_rccl_runs)
  set(folder "${STREAMGUARD_RCCL_ROOT}/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
  add_executable(rccl_exchange others/rccl.cpp)
  target_compile_options(rccl_exchange PRIVATE -g)
  target_include_directories(rccl_exchange SYSTEM PRIVATE "${STREAMGUARD_RCCL_ROOT}/include")
  target_link_libraries(rccl_exchange PRIVATE "${folder}/librccl.so" streamguard::hip)
  # RCCL finds ROCm SMI through the program's DT_RPATH.
  target_link_options(rccl_exchange PRIVATE LINKER:--disable-new-dtags)

  # A report must name the program's own lines for both uses. RCCL takes seconds to load, so the sound uses share a run.
  set(line "[^\n]*rccl\\.cpp:[1-9]")
  foreach(exchange all_reduce send_recv)
    foreach(use copy_result overwrite_input)
      add_rccl_run(${use} ${exchange} ${use} FINDINGS 1 OUTPUT "finding: race.*${exchange}${line}.*use_other_stream${line}")
    endforeach()
    add_rccl_run(sound ${exchange} "wait_and_copy_result;read_input" FINDINGS 0)
  endforeach()
endfunction()

if(STREAMGUARD_ROCRAND_TESTS_ROOT)
  add_rocrand_runs()
endif()
if(STREAMGUARD_RCCL_ROOT)
  add_rccl_runs()
endif()
if(STREAMGUARD_STARPU_ROOT)
  add_starpu_runs()
endif()
