# Gives streamguard_hsa a definition of every function in the HSA headers at hand. Runtimes are linked so that
# all their imports must resolve before they start, whether or not they are ever called.

# HIP imports these, up to that of ROCm 10, and may be newer than the headers.
set(can_fail
  hsa_amd_agent_set_async_scratch_limit hsa_amd_agent_set_attribute hsa_amd_ais_file_read hsa_amd_ais_file_write
  hsa_amd_external_semaphore_handle_close hsa_amd_external_semaphore_handle_open hsa_amd_image_create_v2
  hsa_amd_interop_map_buffer_with_size
  hsa_amd_portable_close_dmabuf hsa_amd_portable_export_dmabuf hsa_amd_portable_export_dmabuf_v2
  hsa_amd_queue_signal_external_semaphore hsa_amd_queue_wait_external_semaphore
  hsa_amd_svm_discard_and_prefetch_batch_async hsa_amd_svm_discard_batch_async
  hsa_amd_vmem_export_fabric_handle hsa_amd_vmem_export_shareable_handle hsa_amd_vmem_get_access
  hsa_amd_vmem_get_vmem_info hsa_amd_vmem_import_fabric_handle hsa_amd_vmem_import_shareable_handle
  hsa_amd_vmem_retain_alloc_handle hsa_ext_image_create_v2 hsa_ext_image_data_get_info_v2 hsa_ext_image_destroy_v2
  hsa_ext_image_mipmap_array_get_level hsa_ext_sampler_create_v2 hsa_ext_sampler_create_v3)
set(cannot_fail "")

file(GLOB headers "${STREAMGUARD_HSA_INCLUDE_DIR}/hsa/hsa*.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
foreach(header IN LISTS headers)
  file(READ "${header}" text)
  string(REGEX REPLACE "HSA_(API|DEPRECATED)" "" text "${text}")
  # A declaration: a type at the start of a line, a name and a parenthesis.
  string(REGEX MATCHALL "\n *[a-z0-9_]+[ \n*]+hsa_[a-z0-9_]+ *\\(" declarations "${text}")
  foreach(declaration IN LISTS declarations)
    string(REGEX MATCH "([a-z0-9_]+)[ \n*]+([a-z0-9_]+)" _ "${declaration}")
    set(type ${CMAKE_MATCH_1})
    set(function ${CMAKE_MATCH_2})
    if(type STREQUAL "hsa_status_t")
      list(APPEND can_fail ${function})
    elseif(NOT type MATCHES "^(typedef|return)$")
      list(APPEND cannot_fail ${function})
    endif()
  endforeach()
endforeach()

list(TRANSFORM can_fail REPLACE "(.+)" "VGPU_LACKS(\\1, refuse)")
list(TRANSFORM cannot_fail REPLACE "(.+)" "VGPU_LACKS(\\1, stop)")
set(lacking ${can_fail} ${cannot_fail})
list(REMOVE_DUPLICATES lacking)
list(JOIN lacking "\n" lacking)
configure_file(virtual_gpu/unsupported.cpp.in unsupported.cpp @ONLY)
target_sources(streamguard_hsa PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/unsupported.cpp")
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/unsupported.cpp" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
