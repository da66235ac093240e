# A user's project. The script `check` copies it out of the checkout and builds it once for each METHOD.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)
enable_testing()

if(METHOD STREQUAL "find_package")
  find_package(streamguard 1.0 REQUIRED COMPONENTS hip)
elseif(METHOD STREQUAL "FetchContent")
  include(FetchContent)
  FetchContent_Declare(streamguard GIT_REPOSITORY "${SOURCE}" GIT_TAG main)
  FetchContent_MakeAvailable(streamguard)
elseif(METHOD STREQUAL "add_subdirectory")
  add_subdirectory("${SOURCE}" streamguard)
else()
  message(FATAL_ERROR "Unknown METHOD '${METHOD}'")
endif()

if(NOT METHOD STREQUAL "find_package")
  get_directory_property(targets DIRECTORY "${streamguard_SOURCE_DIR}" BUILDSYSTEM_TARGETS)
  get_directory_property(folders DIRECTORY "${streamguard_SOURCE_DIR}" SUBDIRECTORIES)
  if(NOT targets STREQUAL "streamguard_headers" OR folders)
    message(FATAL_ERROR "streamguard added more than its headers: ${targets} ${folders}")
  endif()
endif()

add_executable(host_only use.cpp)
target_link_libraries(host_only PRIVATE streamguard::hip)

# The example has kernels, so hipcc compiles it, with the include folders that the package gives.
add_custom_command(OUTPUT provider.o
  COMMAND "${HIPCC}" -std=c++17 -fPIC "--offload-arch=$<JOIN:${GPU_ARCH},;--offload-arch=>"
    "-I$<JOIN:$<TARGET_PROPERTY:streamguard::headers,INTERFACE_INCLUDE_DIRECTORIES>,;-I>"
    "-I${PROJECT_SOURCE_DIR}" -c "${PROJECT_SOURCE_DIR}/provider.hip" -o provider.o
  DEPENDS provider.hip
  COMMAND_EXPAND_LISTS VERBATIM)
add_executable(provider provider.o)
set_target_properties(provider PROPERTIES LINKER_LANGUAGE CXX)
find_package(Threads REQUIRED)
target_link_libraries(provider PRIVATE streamguard::hip Threads::Threads)
