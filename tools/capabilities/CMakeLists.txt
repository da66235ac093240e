# streamguard-capabilities. It needs HIP's headers and library, and no hipcc: see Note [Kernels for any GPU].

set(device_files footprint.hpp device_code.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_files})
set(device_source "")
foreach(file IN LISTS device_files)
  file(READ ${file} text)
  string(APPEND device_source "${text}")
endforeach()
file(CONFIGURE OUTPUT device_source.inc CONTENT "R\"source(@device_source@)source\"\n" @ONLY)

# The tests link these objects with runtimes that are faulty on purpose.
add_library(streamguard_probes OBJECT EXCLUDE_FROM_ALL
  apart.cpp compiler.cpp host_probe.cpp kernels.cpp main.cpp memory_probe.cpp order_probes.cpp report.cpp
  update_probes.cpp)
set_target_properties(streamguard_probes PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(streamguard_probes PRIVATE ../include "${CMAKE_CURRENT_BINARY_DIR}")
find_package(Threads REQUIRED)
target_link_libraries(streamguard_probes PUBLIC streamguard::hip Threads::Threads)

add_executable(streamguard_capabilities)
target_link_libraries(streamguard_capabilities PRIVATE streamguard_probes)
# ROCm's library folder is often unknown to the loader. LD_LIBRARY_PATH outranks this path.
set_target_properties(streamguard_capabilities PROPERTIES
  OUTPUT_NAME streamguard-capabilities INSTALL_RPATH_USE_LINK_PATH ON)
if(NOT PROJECT_IS_TOP_LEVEL AND NOT STREAMGUARD_INSTALL)
  set_target_properties(streamguard_capabilities PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
