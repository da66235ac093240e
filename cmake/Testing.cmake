# Functions that define test programs and register them with CTest.

set(STREAMGUARD_WARNINGS -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror)
add_compile_options(${STREAMGUARD_WARNINGS})
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ spends about a tenth of its time on collecting its own garbage, unless it may use 1.5 GB first.
  add_compile_options(--param=ggc-min-heapsize=1500000)
  # Another tenth would go to compiling std::move and std::forward for each type.
  add_compile_options($<$<VERSION_GREATER_EQUAL:$<CXX_COMPILER_VERSION>,12>:-ffold-simple-inlines>)
elseif(CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22)
  add_compile_options(-Wno-c2y-extensions) # Catch2's macros use __COUNTER__.
endif()

# The library for this tree's runtime, and the headers of the tests and of the virtual GPUs.
add_library(streamguard_dev INTERFACE)
target_include_directories(streamguard_dev INTERFACE "${PROJECT_SOURCE_DIR}/tests" "${PROJECT_SOURCE_DIR}/tools/include")
target_link_libraries(streamguard_dev INTERFACE streamguard::${STREAMGUARD_RUNTIME} Threads::Threads)

# streamguard_add_run(<name> COMMAND <target or program> [<argument>...] [CHECK [SUPPRESS <name>...]]
#                     [LABELS <label>...] [ENVIRONMENT <name=value>...] [TIMEOUT <seconds>])
#
# Registers a CTest test that runs any program in the test environment. Exit status 77 means skipped.
# CHECK runs it under streamguard-run --check, or leaves the test out if there are no virtual GPUs.
function(streamguard_add_run name)
  cmake_parse_arguments(PARSE_ARGV 1 arg CHECK TIMEOUT "COMMAND;SUPPRESS;LABELS;ENVIRONMENT")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_COMMAND)
    message(FATAL_ERROR "streamguard_add_run(${name}): expected COMMAND, got '${arg_UNPARSED_ARGUMENTS}'")
  endif()
  list(TRANSFORM arg_SUPPRESS PREPEND --suppress= OUTPUT_VARIABLE options)
  if(arg_CHECK)
    if(NOT STREAMGUARD_VIRTUAL_GPUS)
      return()
    endif()
    # Streams that wait at one test::Gate share its word.
    list(APPEND options --check --suppress=test::detail::wait_at_gate)
  endif()
  list(POP_FRONT arg_COMMAND program)
  if(TARGET "${program}")
    if(TARGET virtual_gpu)
      add_dependencies(${program} virtual_gpu)
    endif()
    set(program "$<TARGET_FILE:${program}>")
  endif()
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  add_test(NAME ${name} COMMAND "${STREAMGUARD_RUN}" ${options} "${program}" ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES
    LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}" TIMEOUT ${arg_TIMEOUT} SKIP_RETURN_CODE 77)
endfunction()

# streamguard_add_test(<name> SOURCES <file>... [KERNELS <file>...] [LIBRARIES <library>...] [NO_TAP] [LOAD]
#                      [CASES <filter>] [LABELS <label>...] [ENVIRONMENT <name=value>...] [TIMEOUT <seconds>])
#
# A Catch2 program, which is both the target and the CTest test <name>. Its sources are compiled as one file,
# so their file-local names must differ. NO_TAP leaves out the tap and the fixture that needs it.
# With LOAD, the long cases that are tagged [load] are a test of their own, <name>_load, with the label load.
function(streamguard_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_TAP;LOAD" "CASES;TIMEOUT" "SOURCES;KERNELS;LIBRARIES;LABELS;ENVIRONMENT")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
    message(FATAL_ERROR "streamguard_add_test(${name}): expected SOURCES, got '${arg_UNPARSED_ARGUMENTS}'")
  endif()
  add_executable(${name} ${arg_SOURCES})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${STREAMGUARD_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  if(NOT arg_NO_TAP)
    # The tap stands ahead of the runtime, which must stay linked even if the tap defines every call used.
    target_link_libraries(${name} PRIVATE tap support_fixture)
    target_link_options(${name} PRIVATE LINKER:--no-as-needed)
  endif()
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} support)
  if(arg_KERNELS)
    streamguard_target_kernels(${name} ${arg_KERNELS})
  endif()
  set(cases ${arg_CASES})
  if(arg_LOAD)
    set(cases "~[load]~[.]")
    streamguard_add_run(${name}_load COMMAND ${name} "[load]"
      LABELS ${arg_LABELS} load ENVIRONMENT ${arg_ENVIRONMENT} TIMEOUT ${arg_TIMEOUT})
  endif()
  streamguard_add_run(${name} COMMAND ${name} ${cases}
    LABELS ${arg_LABELS} ENVIRONMENT ${arg_ENVIRONMENT} TIMEOUT ${arg_TIMEOUT})
endfunction()
