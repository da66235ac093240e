# Fails if the library's runtime layer names a vendor function that the tap does not define: faults, logs and
# the ledger would all miss it.
# Usage: cmake -DRUNTIME=hip|cuda -DHEADERS=<include/streamguard/runtime> -P coverage.cmake
cmake_minimum_required(VERSION 3.21)

# These only give text for a message, except the last, which only a kernel calls.
set(exempt hipGetErrorName hipGetErrorString hipKernelNameRef hipKernelNameRefByPtr cudaGetErrorName cudaGetErrorString
           cuFuncGetName cudaGraphSetConditional)

set(prefix hip)
if(RUNTIME STREQUAL "cuda")
  set(prefix "cu|cuda")
endif()
set(name "(${prefix})[A-Z][A-Za-z0-9_]*")

function(read_code result)
  set(code "")
  foreach(path IN LISTS ARGN)
    file(READ "${path}" text)
    string(REGEX REPLACE "//[^\n]*" "" text "${text}")
    string(APPEND code "${text}")
  endforeach()
  set(${result} "${code}" PARENT_SCOPE)
endfunction()

function(names_in result pattern code)
  string(REGEX MATCHALL "${pattern}" found "${code}")
  string(REGEX MATCHALL "${name}" found "${found}")
  list(REMOVE_DUPLICATES found)
  set(${result} ${found} PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE headers "${HEADERS}/*.hpp")
read_code(library ${headers})
# A function is called, has its address taken, or is looked up by its quoted name.
names_in(used "[^A-Za-z0-9_]${name}\\(|&(::)?${name}|\"${name}\"" "${library}")
list(FILTER used EXCLUDE REGEX "_t$")
if(NOT used)
  message(FATAL_ERROR "Found no ${RUNTIME} function in ${HEADERS}")
endif()

file(GLOB sources "${CMAKE_CURRENT_LIST_DIR}/${RUNTIME}*.cpp")
read_code(tap ${sources})
names_in(tapped "(TAP|TAP_NULLARY|DRIVER)\\(${name}|extern \"C\" [A-Za-z_]+ ${name}" "${tap}")

set(missing ${used})
list(REMOVE_ITEM missing ${tapped} ${exempt})
if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "Not tapped: ${missing}. Add a line for each in tests/tap/.")
endif()
list(LENGTH used count)
message(STATUS "The tap covers all ${count} ${RUNTIME} functions that the library names.")
