# What the examples need outside streamguard's own build. Include it after finding streamguard with its tools.

set(STREAMGUARD_GPU_ARCH gfx906 CACHE STRING "GPU architectures for kernels; virtual GPUs are gfx906")
set(STREAMGUARD_KERNEL_FLAGS -O2 CACHE STRING "Further arguments for hipcc")
set(STREAMGUARD_ONNXRUNTIME_ROOT "" CACHE PATH "A prefix with ONNX Runtime's headers, for the plugin")
set(STREAMGUARD_XLA_ROOT "" CACHE PATH "A prefix with Python and jaxlib, for the custom call")
set(STREAMGUARD_RUNTIME hip)
find_program(STREAMGUARD_KERNEL_COMPILER hipcc REQUIRED HINTS ${streamguard_ROCM_HINTS} PATH_SUFFIXES bin)
find_package(Threads REQUIRED)
enable_testing()

# streamguard_target_kernels(<target> <file>...)
#
# Compiles the files with hipcc and links them into the target. CMake's own HIP language does the same where
# ROCm has AMD's layout, but it rejects Debian's.
function(streamguard_target_kernels target)
  list(TRANSFORM STREAMGUARD_GPU_ARCH PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
  set(includes "$<FILTER:$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>,EXCLUDE,^/usr/include$>")
  foreach(file IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH file OUTPUT_VARIABLE source)
    cmake_path(GET file FILENAME name)
    set(object "${target}.${name}.o")
    add_custom_command(OUTPUT "${object}"
      COMMAND "${STREAMGUARD_KERNEL_COMPILER}" -std=c++17 -fPIC ${architectures} ${STREAMGUARD_KERNEL_FLAGS}
        "$<$<BOOL:${includes}>:-I$<JOIN:${includes},;-I>>" -MD -MF "${object}.d" -x hip -c "${source}" -o "${object}"
      DEPENDS "${source}"
      DEPFILE "${CMAKE_CURRENT_BINARY_DIR}/${object}.d"
      COMMAND_EXPAND_LISTS VERBATIM)
    target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${object}")
  endforeach()
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${target} PRIVATE streamguard::hip streamguard::virtual_gpu)
endfunction()

# streamguard_add_run(<name> COMMAND <target> [CHECK] [LABELS <label>...]): a test on four virtual GPUs.
function(streamguard_add_run name)
  cmake_parse_arguments(PARSE_ARGV 1 arg CHECK "" "COMMAND;LABELS")
  set(check "")
  if(arg_CHECK)
    set(check CHECK)
  endif()
  streamguard_add_virtual_gpu_test(${name} COMMAND ${arg_COMMAND} ${check} GPUS 4)
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" TIMEOUT 300)
endfunction()
