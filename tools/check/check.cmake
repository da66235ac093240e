# The checker, which `streamguard-run --check` preloads ahead of HIP.

add_tool_library(streamguard_check check streamguard-check
  allocations.cpp checker.cpp entry_points.cpp findings.cpp graph_launch.cpp hip_library.cpp history.cpp meanings.cpp
  memory_rules.cpp site.cpp source_lines.cpp streams.cpp timeline.cpp value_order.cpp)
target_link_libraries(streamguard_check PRIVATE streamguard_hsa)
# It passes calls on as plain words, whatever their types. hip_library.hpp says why that is sound.
target_compile_options(streamguard_check PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
