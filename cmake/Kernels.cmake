# streamguard_target_kernels(<target> <file>... [OPTIONS <option>...])
#
# Compiles the files with hipcc or nvcc, with the target's include folders and definitions, and links the
# objects into the target, which the host compiler builds. CMake's own HIP language is not used because it
# rejects Debian's layout.
function(streamguard_target_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" OPTIONS)
  if(STREAMGUARD_RUNTIME STREQUAL "hip")
    list(TRANSFORM STREAMGUARD_GPU_ARCH PREPEND --offload-arch= OUTPUT_VARIABLE flags)
    list(APPEND flags -x hip -fPIC ${STREAMGUARD_WARNINGS} --system-header-prefix=hip/)
    set(hidden -fvisibility=hidden)
    set(launcher ${CMAKE_CXX_COMPILER_LAUNCHER}) # No sanitizer reaches these files, so several trees share them.
  else()
    set(flags -x cu -Werror all-warnings -Xcompiler=-fPIC,-Wall,-Wextra,-Werror)
    foreach(arch IN LISTS STREAMGUARD_GPU_ARCH)
      string(REPLACE sm_ compute_ ptx ${arch})
      list(APPEND flags -gencode=arch=${ptx},code=${arch} -gencode=arch=${ptx},code=${ptx})
    endforeach()
    set(hidden -Xcompiler=-fvisibility=hidden)
  endif()
  set(includes "$<REMOVE_DUPLICATES:$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>>")
  set(includes "$<FILTER:${includes},EXCLUDE,^/usr/include$>")
  set(definitions "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")

  file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/${target}.kernels")
  foreach(file IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH file NORMALIZE OUTPUT_VARIABLE source)
    cmake_path(GET source FILENAME name)
    set(object "${target}.kernels/${name}.o")
    add_custom_command(OUTPUT "${object}"
      COMMAND ${launcher} "${STREAMGUARD_KERNEL_COMPILER}" -std=c++17 -O1 ${flags} ${STREAMGUARD_KERNEL_FLAGS}
        ${arg_OPTIONS}
        "$<$<STREQUAL:$<TARGET_PROPERTY:${target},CXX_VISIBILITY_PRESET>,hidden>:${hidden}>"
        "-I${PROJECT_SOURCE_DIR}/tools/include"
        "$<$<BOOL:${includes}>:-I$<JOIN:${includes},;-I>>"
        "$<$<BOOL:${definitions}>:-D$<JOIN:${definitions},;-D>>"
        -MD -MF "${object}.d" -c "${source}" -o "${object}"
      DEPENDS "${source}"
      DEPFILE "${CMAKE_CURRENT_BINARY_DIR}/${object}.d"
      COMMENT "Building kernels ${name} for ${target}"
      COMMAND_EXPAND_LISTS VERBATIM)
    target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${object}")
  endforeach()
  if(STREAMGUARD_SANITIZE MATCHES thread)
    # Kernels register a handler with atexit. TSan's atexit, unlike the C library's, would still call it
    # after its plugin was unloaded.
    set(plugin "$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>>")
    target_link_options(${target} PRIVATE
      "$<${plugin}:LINKER:--push-state,--whole-archive,-l:libc_nonshared.a,--pop-state>")
  endif()
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${target} PRIVATE streamguard::${STREAMGUARD_RUNTIME})
endfunction()
