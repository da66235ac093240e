get_directory_property(definitions COMPILE_DEFINITIONS)
list(APPEND definitions "$<TARGET_PROPERTY:streamguard_dev,INTERFACE_COMPILE_DEFINITIONS>")
set(includes "$<TARGET_PROPERTY:streamguard_dev,INTERFACE_INCLUDE_DIRECTORIES>")
set(flags "-I$<JOIN:${includes},;-I>" "-D$<JOIN:${definitions},;-D>")
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  list(APPEND flags -ferror-limit=0 -Werror=unused-value)
endif()
add_test(NAME compile_fail COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check" "${CMAKE_CXX_COMPILER}" "${flags}"
  COMMAND_EXPAND_LISTS)
