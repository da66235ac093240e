# The virtual GPUs, their checker and their launcher. They need a C++ compiler and HSA's headers.

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "streamguard's tools need Linux on x86-64")
endif()
find_path(STREAMGUARD_HSA_INCLUDE_DIR hsa/hsa_ext_amd.h
  HINTS ${STREAMGUARD_HIP_INCLUDE_DIR} ${ROCM_PATH} ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES include)
if(NOT STREAMGUARD_HSA_INCLUDE_DIR)
  message(FATAL_ERROR "streamguard's tools need HSA's headers: install libhsa-runtime-dev or ROCm, or set ROCM_PATH")
endif()
find_package(Threads REQUIRED)
include(GNUInstallDirs)

add_library(streamguard_virtual_gpu INTERFACE)
add_library(streamguard::virtual_gpu ALIAS streamguard_virtual_gpu)
target_compile_features(streamguard_virtual_gpu INTERFACE cxx_std_17)
target_include_directories(streamguard_virtual_gpu INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(streamguard_virtual_gpu INTERFACE ${CMAKE_DL_LIBS})

# The launcher finds the libraries relative to itself, so the build tree is laid out as an installation is.
set(library_folder "${CMAKE_INSTALL_LIBDIR}/streamguard")
file(RELATIVE_PATH relative_folder "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}/streamguard")
string(REGEX MATCHALL "\\.\\./" levels "${relative_folder}")
list(TRANSFORM levels REPLACE ".+" /bin)
list(JOIN levels "" levels)
set(launcher_folder "${CMAKE_CURRENT_BINARY_DIR}${levels}")
cmake_path(SET built_library_folder NORMALIZE "${launcher_folder}/${relative_folder}")

# add_tool_library(<target> <folder> <file name> <source>...)
function(add_tool_library target folder file)
  list(TRANSFORM ARGN PREPEND ${folder}/)
  add_library(${target} SHARED ${ARGN})
  set(exports "${CMAKE_CURRENT_SOURCE_DIR}/${folder}/exports.map")
  # Optimised in every build type, since whatever runs on it would be slow.
  target_compile_options(${target} PRIVATE -O2 -fno-semantic-interposition)
  target_include_directories(${target} PRIVATE virtual_gpu)
  target_link_libraries(${target} PRIVATE streamguard_virtual_gpu Threads::Threads)
  # Its threads and callbacks last until the process ends, so it must never be unloaded.
  target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}" LINKER:-z,nodelete)
  # It is also preloaded into the system's programs that a test starts, so it names no library folder.
  set_target_properties(${target} PROPERTIES
    SKIP_BUILD_RPATH ON
    OUTPUT_NAME ${file}
    LIBRARY_OUTPUT_DIRECTORY "$<1:${built_library_folder}>"
    LINK_DEPENDS "${exports}"
    CXX_VISIBILITY_PRESET default
    UNITY_BUILD ON
    UNITY_BUILD_BATCH_SIZE 0)
endfunction()

add_tool_library(streamguard_hsa virtual_gpu streamguard-virtual-gpu
  address_space.cpp agents.cpp architecture.cpp builtin_kernels.cpp bundles.cpp capacity.cpp copies.cpp executables.cpp
  fences.cpp kernel_name.cpp kernels.cpp memory.cpp metadata.cpp missing_code.cpp notes.cpp queues.cpp signals.cpp
  skipped.cpp stand_ins.cpp system.cpp transfer.cpp values.cpp virtual_memory.cpp wakeup.cpp)
include(virtual_gpu/unsupported.cmake)
target_include_directories(streamguard_hsa SYSTEM PRIVATE "${STREAMGUARD_HSA_INCLUDE_DIR}")
# Once it is preloaded, the loader takes it for the real library, wherever a program's own paths lead.
set_target_properties(streamguard_hsa PROPERTIES NO_SONAME ON)
target_link_options(streamguard_hsa PRIVATE LINKER:-soname,libhsa-runtime64.so.1)

include(check/check.cmake)

add_executable(streamguard_run run/main.cpp)
add_executable(streamguard::run ALIAS streamguard_run)
target_compile_features(streamguard_run PRIVATE cxx_std_17)
target_include_directories(streamguard_run PRIVATE virtual_gpu)
target_compile_definitions(streamguard_run PRIVATE
  "VGPU_LIBRARY_FOLDER=\"${relative_folder}\""
  "VGPU_RUNTIME_LIBRARY=\"$<TARGET_FILE_NAME:streamguard_hsa>\""
  "VGPU_CHECK_LIBRARY=\"$<TARGET_FILE_NAME:streamguard_check>\"")
target_compile_options(streamguard_run PRIVATE -fno-sanitize=all)
target_link_options(streamguard_run PRIVATE -fno-sanitize=all)
set_target_properties(streamguard_run PROPERTIES
  OUTPUT_NAME streamguard-run RUNTIME_OUTPUT_DIRECTORY "$<1:${launcher_folder}>")
add_dependencies(streamguard_run streamguard_hsa streamguard_check)

include(../cmake/streamguard-tools.cmake)

if(NOT TARGET streamguard::hip)
  message(STATUS "Not building streamguard-capabilities, which needs HIP")
elseif(NOT TARGET streamguard_capabilities) # tests on real GPUs have added it
  add_subdirectory(capabilities)
endif()

if(STREAMGUARD_BUILD_TOOLS AND STREAMGUARD_INSTALL)
  set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/streamguard")
  set_target_properties(streamguard_run PROPERTIES EXPORT_NAME run)
  set_target_properties(streamguard_virtual_gpu PROPERTIES EXPORT_NAME virtual_gpu)
  install(TARGETS streamguard_run streamguard_virtual_gpu EXPORT streamguard-tools-targets
    COMPONENT tools INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(TARGETS streamguard_hsa streamguard_check LIBRARY DESTINATION "${library_folder}" COMPONENT tools)
  if(TARGET streamguard_capabilities)
    install(TARGETS streamguard_capabilities COMPONENT tools)
  endif()
  install(DIRECTORY include/virtual_gpu DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}" COMPONENT tools)
  install(EXPORT streamguard-tools-targets NAMESPACE streamguard:: DESTINATION "${package_dir}" COMPONENT tools)
  install(FILES ../cmake/streamguard-tools.cmake DESTINATION "${package_dir}" COMPONENT tools)
endif()
