# Defines streamguard::hip and streamguard::cuda, each only where its runtime is found. The source tree and
# the installed package share this file, so a runtime is looked for on the machine that uses the library.

# Sets `chosen` to the prefixes of ROCm that the user has named, and `usual` to those of AMD's packages. From
# ROCm 7.14 on these lie inside /opt/rocm. scripts/common.sh and local_hip.bzl follow the same order.
macro(_streamguard_rocm_prefixes)
  set(chosen ${ROCM_PATH} ENV ROCM_PATH ENV HIP_PATH)
  file(GLOB usual /opt/rocm/core-[0-9]*)
  list(SORT usual COMPARE NATURAL ORDER DESCENDING)
  set(usual /opt/rocm ${usual} /opt/rocm/core)
endmacro()

function(_streamguard_find_hip scope)
  if(TARGET hip::host)
    add_library(streamguard::hip INTERFACE IMPORTED ${scope})
    target_link_libraries(streamguard::hip INTERFACE streamguard::headers hip::host ${CMAKE_DL_LIBS})
    return()
  endif()
  # Not find_package(hip): it stops the configuration unless hipcc and clang's builtins are installed.
  # Each second search runs only if the first found nothing. Alone, it would put CMAKE_PREFIX_PATH ahead of the hints.
  _streamguard_rocm_prefixes()
  set(header hip/hip_runtime_api.h PATH_SUFFIXES include DOC "The folder that holds hip/hip_runtime_api.h")
  find_path(STREAMGUARD_HIP_INCLUDE_DIR NAMES ${header} HINTS ${chosen} NO_DEFAULT_PATH)
  find_path(STREAMGUARD_HIP_INCLUDE_DIR NAMES ${header} HINTS ${usual})
  # A Python wheel can hold no link, so it has the library only under its soname.
  set(library amdhip64 libamdhip64.so.7 NAMES_PER_DIR PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE}
    DOC "The HIP runtime")
  cmake_path(GET STREAMGUARD_HIP_INCLUDE_DIR PARENT_PATH prefix_of_headers)
  find_library(STREAMGUARD_HIP_LIBRARY NAMES ${library} HINTS ${chosen} ${prefix_of_headers} NO_DEFAULT_PATH)
  find_library(STREAMGUARD_HIP_LIBRARY NAMES ${library} HINTS ${usual})
  if(STREAMGUARD_HIP_INCLUDE_DIR AND STREAMGUARD_HIP_LIBRARY)
    add_library(streamguard::hip INTERFACE IMPORTED ${scope})
    target_include_directories(streamguard::hip INTERFACE "${STREAMGUARD_HIP_INCLUDE_DIR}")
    target_compile_definitions(streamguard::hip INTERFACE __HIP_PLATFORM_AMD__=1)
    target_link_libraries(streamguard::hip INTERFACE
      streamguard::headers "${STREAMGUARD_HIP_LIBRARY}" ${CMAKE_DL_LIBS})
  endif()
endfunction()

function(_streamguard_find_cuda scope)
  if(NOT TARGET CUDA::cudart)
    find_package(CUDAToolkit QUIET)
  endif()
  if(TARGET CUDA::cudart)
    # The driver is not linked, so that a program starts on a machine without one.
    add_library(streamguard::cuda INTERFACE IMPORTED ${scope})
    target_link_libraries(streamguard::cuda INTERFACE streamguard::headers CUDA::cudart)
  endif()
endfunction()

# streamguard_find_runtimes([GLOBAL] [QUIET])
# Sets streamguard_<runtime>_FOUND and, for a missing runtime, streamguard_<runtime>_MISSING to the reason.
# Sets streamguard_ROCM_HINTS to the HINTS with which to find ROCm's other parts, such as hipcc.
function(streamguard_find_runtimes)
  cmake_parse_arguments(PARSE_ARGV 0 arg "GLOBAL;QUIET" "" "")
  set(scope "")
  if(arg_GLOBAL)
    set(scope GLOBAL)
  endif()
  _streamguard_rocm_prefixes()
  set(streamguard_ROCM_HINTS ${chosen} ${usual} PARENT_SCOPE)
  set(advice_hip "HIP was not found (install libamdhip64-dev or ROCm, or set ROCM_PATH)")
  set(advice_cuda "the CUDA toolkit was not found (install it, or set CUDAToolkit_ROOT)")
  foreach(runtime hip cuda)
    if(NOT TARGET streamguard::${runtime})
      cmake_language(CALL _streamguard_find_${runtime} "${scope}")
    endif()
    if(TARGET streamguard::${runtime})
      set(streamguard_${runtime}_FOUND TRUE PARENT_SCOPE)
    else()
      set(reason "streamguard::${runtime} is not defined: ${advice_${runtime}}")
      set(streamguard_${runtime}_FOUND FALSE PARENT_SCOPE)
      set(streamguard_${runtime}_MISSING "${reason}" PARENT_SCOPE)
      if(NOT arg_QUIET)
        message(STATUS "${reason}")
      endif()
    endif()
  endforeach()
endfunction()
