// What ROCm 10's HIP imports, and what it asks as it starts. The attributes go by HSA's numbers.
#include <dlfcn.h>

#include "raw.hpp"

namespace vgpu_test {

// AMD's numbers lie outside the enums' ranges.
hsa_status_t ask_agent(hsa_agent_t agent, unsigned attribute, void* value) __asm__("hsa_agent_get_info");
hsa_status_t ask_system(unsigned attribute, void* value) __asm__("hsa_system_get_info");
hsa_status_t ask_pool(hsa_amd_memory_pool_t pool, unsigned attribute,
                      void* value) __asm__("hsa_amd_memory_pool_get_info");

namespace {

template <class T>
T of_gpu(unsigned attribute, std::size_t gpu = 0) {
  CAPTURE(attribute);
  return answer_to<T>([&](void* value) { return ask_agent(gpu_agent(gpu), attribute, value); });
}

TEST_CASE("A GPU gives the limits without which ROCm 10's HIP drops it") {
  const auto grid = of_gpu<hsa_dim3_t>(HSA_AGENT_INFO_GRID_MAX_DIM);
  CHECK(grid.x == 0x7fff'ffff);
  CHECK(grid.y == 0xffff);
  CHECK(grid.z == 0xffff);
  CHECK(of_gpu<std::uint32_t>(HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES) > 0);
  CHECK(of_gpu<std::uint64_t>(0xA121) == 1);  // the blocks in a cluster
  using Id = std::array<std::uint8_t, 16>;
  CHECK(of_gpu<Id>(0xA11C, 0) != of_gpu<Id>(0xA11C, 1));
}

TEST_CASE("The newer features are reported as absent, and not as errors") {
  for (const unsigned attribute : {0xA119U, 0xA11BU, 0xA124U, 0xA127U}) CHECK_FALSE(of_gpu<bool>(attribute));
  for (const unsigned attribute : {0xA115U, 0xA11AU, 0xA125U, 0xA126U})
    CHECK(of_gpu<std::uint64_t>(attribute) == 0);
  CHECK(of_gpu<std::uint32_t>(0xA123) == 0);
  for (const unsigned attribute : {0x209U, 0x20AU})
    CHECK_FALSE(answer_to<bool>([&](void* value) { return ask_system(attribute, value); }));
}

TEST_CASE("A pool recommends a granule, and only the host's holds signals") {
  const hsa_amd_memory_pool_t pool = first_pool(gpu_agent(0));
  CHECK(answer_to<std::size_t>([&](void* value) { return ask_pool(pool, 18, value); }) == 4096);
  CHECK_FALSE(answer_to<bool>([&](void* value) { return ask_pool(pool, 19, value); }));
  CHECK(answer_to<bool>([&](void* value) { return ask_pool(first_pool(agents().front()), 19, value); }));
}

TEST_CASE("Newer functions that the virtual GPUs lack can be imported, whatever the headers, and fail") {
  for (const char* name :
       {"hsa_amd_agent_set_attribute", "hsa_amd_image_create_v2", "hsa_amd_interop_map_buffer_with_size",
        "hsa_amd_portable_close_dmabuf", "hsa_amd_portable_export_dmabuf_v2",
        "hsa_amd_svm_discard_batch_async", "hsa_amd_vmem_export_fabric_handle", "hsa_ext_image_create_v2",
        "hsa_ext_image_mipmap_array_get_level", "hsa_ext_sampler_create_v3"}) {
    CAPTURE(name);
    void* const function = dlvsym(RTLD_DEFAULT, name, "ROCR_1");
    REQUIRE(function != nullptr);
    CHECK(reinterpret_cast<int (*)()>(function)() == HSA_STATUS_ERROR);
  }
}

}  // namespace
}  // namespace vgpu_test
