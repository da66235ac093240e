# Catch2 of either major version, and the main function of every test program.
add_library(catch_main STATIC catch_main.cpp)
target_include_directories(catch_main PUBLIC "${PROJECT_SOURCE_DIR}/tests")
# Catch2 v2 is compiled here, which takes long enough without instrumentation.
target_compile_options(catch_main PRIVATE -fno-sanitize=all -g0)
if(STREAMGUARD_CATCH2_INCLUDE_DIR)
  target_include_directories(catch_main SYSTEM PUBLIC "${STREAMGUARD_CATCH2_INCLUDE_DIR}")
else()
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
endif()
if(STREAMGUARD_CATCH2_INCLUDE_DIR OR Catch2_VERSION VERSION_LESS 3)
  target_compile_definitions(catch_main PUBLIC STREAMGUARD_CATCH2_V2)
endif()

add_library(support_kernels STATIC)
streamguard_target_kernels(support_kernels kernels.hip)
target_link_libraries(support_kernels PUBLIC streamguard_dev)

add_library(support INTERFACE)
target_link_libraries(support INTERFACE catch_main support_kernels streamguard_dev)

# An object library, so that what the fixture registers with Catch2 is always linked.
add_library(support_fixture OBJECT fixture.cpp)
target_link_libraries(support_fixture PUBLIC tap support)

# For the tests that include api.hpp.
add_library(support_library STATIC library.cpp)
target_link_libraries(support_library PUBLIC tap support)
