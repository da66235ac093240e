# Further programs and tests of the user's project, which the script `check` takes from the manual.
find_package(streamguard REQUIRED COMPONENTS hip)

streamguard_add_virtual_gpu_test(unchecked COMMAND forgotten_wait SKIP_UNKNOWN_KERNELS GPUS 3)
streamguard_add_virtual_gpu_test(suppressed COMMAND forgotten_wait CHECK SUPPRESS other produce SKIP_UNKNOWN_KERNELS)
file(WRITE "${CMAKE_CURRENT_SOURCE_DIR}/kernels.txt" "read argument 1 of kernel produce\n")
streamguard_add_virtual_gpu_test(declared COMMAND forgotten_wait CHECK DECLARE kernels.txt SKIP_UNKNOWN_KERNELS)

add_executable(ordinary programs/ordinary.hip)
set_target_properties(ordinary PROPERTIES HIP_ARCHITECTURES gfx942)
add_library(stand_ins MODULE programs/stand_ins.cpp)
target_link_libraries(stand_ins PRIVATE streamguard::virtual_gpu)
streamguard_add_virtual_gpu_test(stand_in COMMAND ordinary CHECK SKIP_UNKNOWN_KERNELS STAND_INS stand_ins ARCH gfx942)
set_property(TEST stand_in APPEND PROPERTY ENVIRONMENT STAND_IN_PATTERN=maths::sum)

add_executable(machine programs/machine.cpp)
target_link_libraries(machine PRIVATE streamguard::hip)
streamguard_add_virtual_gpu_test(memory COMMAND machine MEMORY 16G,512M)

file(GLOB scenarios programs/*mistakes.cpp)
add_executable(mistakes support/kernels.hip programs/deep.cpp ${scenarios})
target_include_directories(mistakes PRIVATE .)
target_link_libraries(mistakes PRIVATE streamguard::hip streamguard::virtual_gpu)
set_target_properties(mistakes PROPERTIES UNITY_BUILD ON POSITION_INDEPENDENT_CODE ON)
