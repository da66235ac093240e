# examples/migraphx in ONNX Runtime. The plugin is built once, against the oldest host's headers.

# Debian's MIOpen 6 cannot compile its kernels in HIP. It chooses among the others by their times, unless one is left.
list(APPEND environment MIOPEN_DEBUG_HIP_KERNELS=0 MIOPEN_DEBUG_CONV_GEMM=0)
# A held stream holds up all the streams of its hardware queue.
list(APPEND environment GPU_MAX_HW_QUEUES=64)

add_executable(migraphx_plugin_test launches.cpp plugin/application.cpp plugin/watch.cpp plugin/graphs_test.cpp
  plugin/models_test.cpp plugin/options_test.cpp plugin/streams_test.cpp)
target_link_libraries(migraphx_plugin_test PRIVATE support onnxruntime_headers ${CMAKE_DL_LIBS})
target_compile_definitions(migraphx_plugin_test PRIVATE "MIGRAPHX_PLUGIN=\"$<TARGET_FILE:migraphx_ep>\"")
set_target_properties(migraphx_plugin_test PROPERTIES UNITY_BUILD ${STREAMGUARD_UNITY} UNITY_BUILD_BATCH_SIZE 0)
add_dependencies(migraphx_plugin_test migraphx_ep)
# The plugin calls the functions of plugin/watch.cpp only if the program exports them.
target_link_options(migraphx_plugin_test PRIVATE "LINKER:--export-dynamic-symbol=migraphx_*")

# add_plugin_run(<name> <host's library> <argument of the program, or CHECK>...)
function(add_plugin_run name host)
  list(APPEND environment "STREAMGUARD_TEST_HOST=${host}")
  add_libraries_run(${name} ${STREAMGUARD_GPU_ARCH} COMMAND migraphx_plugin_test ${ARGN})
endfunction()

# Debian's host finds its indirect dependencies through the program's DT_RPATH, where the root's own come first.
set(folder "${STREAMGUARD_ONNXRUNTIME27_ROOT}/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
set_property(TARGET migraphx_plugin_test PROPERTY BUILD_RPATH "/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}" "${folder}")
target_link_options(migraphx_plugin_test PRIVATE LINKER:--disable-new-dtags)
set(newest "${folder}/libonnxruntime.so")
add_plugin_run(migraphx_plugin_test "${STREAMGUARD_ONNXRUNTIME_ROOT}/lib/libonnxruntime.so")
add_plugin_run(migraphx_plugin27_test_checked "${newest}" CHECK)
add_plugin_run(migraphx_plugin27_race "${newest}" [race] CHECK)
set_tests_properties(migraphx_plugin27_race PROPERTIES PASS_REGULAR_EXPRESSION "finding: race.*tanh")
