# Install rules and the CPack archive. Neither depends on which runtimes this machine has.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/streamguard")
set_target_properties(streamguard_headers PROPERTIES EXPORT_NAME headers)
# Most programs that were written for an earlier release need no change, so its number finds this one.
write_basic_package_version_file(streamguard-config-version.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

install(TARGETS streamguard_headers EXPORT streamguard-targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT streamguard-targets NAMESPACE streamguard:: DESTINATION "${package_dir}")
install(DIRECTORY include/streamguard DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES
  cmake/streamguard-config.cmake
  cmake/streamguard-runtimes.cmake
  "${PROJECT_BINARY_DIR}/streamguard-config-version.cmake"
  DESTINATION "${package_dir}")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/streamguard")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME "streamguard-${PROJECT_VERSION}")
  set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/\\.git/" "^${PROJECT_SOURCE_DIR}/build/" "^${PROJECT_BINARY_DIR}/")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
