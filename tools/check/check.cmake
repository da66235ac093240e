# The checker, which `streamguard-run --check` preloads ahead of HIP.

add_tool_library(streamguard_check check streamguard-check
  address_flow.cpp allocations.cpp assembly.cpp captures.cpp checker.cpp declared.cpp disassembler.cpp effects.cpp
  entry_points.cpp findings.cpp graph_launch.cpp graph_owners.cpp hip_library.cpp history.cpp kernel_uses.cpp
  launches.cpp lookups.cpp meanings.cpp memory_rules.cpp rccl.cpp site.cpp source_lines.cpp streams.cpp tables.cpp
  tally.cpp tensile.cpp timeline.cpp value_order.cpp wording.cpp)
target_link_libraries(streamguard_check PRIVATE streamguard_hsa)
# It passes calls on as plain words, whatever their types. hip_library.hpp says why that is sound.
target_compile_options(streamguard_check PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
