# Where test programs run: which GPUs, which loader, which sanitizer. Sets STREAMGUARD_VIRTUAL_GPUS, and
# STREAMGUARD_RUN to the launcher `<build>/run`, which starts any program in that environment.

set(STREAMGUARD_VIRTUAL_GPUS OFF)
if(STREAMGUARD_RUNTIME STREQUAL "hip")
  # The kernel driver lists every compute node; a CPU's target version is 0.
  file(GLOB nodes /sys/class/kfd/kfd/topology/nodes/*/properties)
  set(amd_gpus "")
  if(EXISTS /dev/kfd) # false unless this user may read it
    foreach(node IN LISTS nodes)
      execute_process(COMMAND cat "${node}" OUTPUT_VARIABLE properties ERROR_QUIET)
      if(properties MATCHES "gfx_target_version ([1-9][0-9]*)")
        math(EXPR major "${CMAKE_MATCH_1} / 10000")
        math(EXPR rest "${CMAKE_MATCH_1} / 100 % 100 * 16 + ${CMAKE_MATCH_1} % 100 + 256" OUTPUT_FORMAT HEXADECIMAL)
        string(SUBSTRING "${rest}" 3 2 rest)
        list(APPEND amd_gpus "gfx${major}${rest}")
      endif()
    endforeach()
    list(REMOVE_DUPLICATES amd_gpus)
  endif()
  if(STREAMGUARD_GPUS STREQUAL "virtual" OR (STREAMGUARD_GPUS STREQUAL "auto" AND NOT amd_gpus))
    set(STREAMGUARD_VIRTUAL_GPUS ON)
    set(default_arch gfx906)
    message(STATUS "Tests run on virtual GPUs, beneath ${STREAMGUARD_HIP_LIBRARY}")
  elseif(amd_gpus OR STREAMGUARD_GPU_ARCH)
    set(default_arch ${amd_gpus})
    message(STATUS "Tests run on AMD GPUs (${amd_gpus}), with ${STREAMGUARD_HIP_LIBRARY}")
  else()
    message(FATAL_ERROR "STREAMGUARD_GPUS is 'real', but /dev/kfd offers no GPU. "
      "To build for another machine, set STREAMGUARD_GPU_ARCH.")
  endif()
  # A runtime from another distribution may need a newer libstdc++ than the linker sees; its own is loaded.
  add_link_options(LINKER:--allow-shlib-undefined)
else()
  set(default_arch sm_90)
  add_compile_definitions(STREAMGUARD_TEST_CUDA)
  # The programs carry the runtime with them, so the tree can be copied to a machine that has the GPU.
  find_package(CUDAToolkit REQUIRED)
  file(REAL_PATH "${CUDA_cudart_LIBRARY}" cudart)
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  file(COPY_FILE "${cudart}" "${PROJECT_BINARY_DIR}/lib/libcudart.so.${CUDAToolkit_VERSION_MAJOR}" ONLY_IF_DIFFERENT)
  set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
endif()
if(NOT STREAMGUARD_GPU_ARCH)
  set(STREAMGUARD_GPU_ARCH ${default_arch})
endif()

if(STREAMGUARD_TEST_ROOT)
  # Those packages need their own C library, and so its loader. DT_RPATH, unlike DT_RUNPATH, also serves
  # indirect dependencies; unlike LD_LIBRARY_PATH, it does not reach the programs that a test starts.
  set(root_lib "${STREAMGUARD_TEST_ROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
  file(GLOB loader "${root_lib}/ld-linux*.so.*")
  if(NOT loader)
    message(FATAL_ERROR "${root_lib} holds no loader. scripts/deps hip57 unpacks the packages.")
  endif()
  add_link_options("-Wl,--dynamic-linker=${loader}" LINKER:--disable-new-dtags)
  set(CMAKE_BUILD_RPATH "${root_lib}")
  foreach(library libstdc++.so.6 libm.so.6 libc.so.6)
    string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " \"${root_lib}/${library}\"")
  endforeach()
endif()

if(STREAMGUARD_SANITIZE)
  add_compile_options(-fsanitize=${STREAMGUARD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${STREAMGUARD_SANITIZE})
  if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
    # The virtual GPUs are also preloaded into programs that have no sanitizer, so they must bring its runtime.
    execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-runtime-dir
      OUTPUT_VARIABLE runtime_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
    add_link_options(-shared-libsan "LINKER:-rpath,${STREAMGUARD_TEST_ROOT}${runtime_folder}")
  endif()
endif()

set(STREAMGUARD_RUN "${PROJECT_BINARY_DIR}/run")

# Call it once the tools have been added.
function(streamguard_write_launcher)
  set(streamguard_run "")
  if(STREAMGUARD_VIRTUAL_GPUS)
    get_directory_property(folder DIRECTORY tools DEFINITION launcher_folder)
    file(RELATIVE_PATH streamguard_run "${PROJECT_BINARY_DIR}" "${folder}/streamguard-run")
  endif()
  configure_file(cmake/run.in "${STREAMGUARD_RUN}" @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
endfunction()
configure_file(cmake/leaks.supp leaks.supp COPYONLY)
