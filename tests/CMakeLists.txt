if(STREAMGUARD_VIRTUAL_GPUS)
  add_subdirectory(tools)
endif()

# stream/ also builds the sources in core/ and adds compile_fail/. scripts/test runs headers/ and package/.
foreach(folder tap support runtime stream memory ep graph capabilities command_buffer robustness hosts libraries docs
    two_runtimes leaks)
  add_subdirectory(${folder})
endforeach()
