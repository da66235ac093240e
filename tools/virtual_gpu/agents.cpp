#include "agents.hpp"

#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "architecture.hpp"
#include "memory.hpp"
#include "settings.hpp"

namespace vgpu {
namespace {

constexpr int default_gpus = 2;
constexpr int most_gpus = 1024;  // only to catch a slip of the finger

// Agent attributes that older headers lack.
enum : unsigned {
  memory_available = 0xA015,
  timestamp_frequency = 0xA016,
  sdma_engines = 0xA10A,
  compute_dies = 0xA111,
  memory_properties = 0xA114,
  packet_extensions = 0xA115,
  most_scratch_bytes = 0xA116,
  scratch_bytes = 0xA117,
  emulates_packets = 0xA119,
  windows_adapter = 0xA11A,
  has_expert_scheduling = 0xA11B,
  component_id = 0xA11C,
  most_blocks_in_cluster = 0xA121,
  most_prefetch_regions = 0xA123,
  exports_host_memory = 0xA124,
  persisting_cache_bytes = 0xA125,
  most_persisting_cache_bytes = 0xA126,
  stores_need_flush = 0xA127,
};

int read_gpu_count() {
  const char* const setting = std::getenv(settings::count);
  if (setting == nullptr) {
    return default_gpus;
  }
  const std::string_view text = setting;
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || end != text.data() + text.size() || count < 0 || count > most_gpus) {
    settings::refuse(settings::count, "expected a whole number from 0 to " + std::to_string(most_gpus));
  }
  return count;
}

std::string processor() { return std::string{architecture().processor.name}; }

std::string isa_name() { return "amdgcn-amd-amdhsa--" + architecture().target; }

hsa_status_t answer_text(void* out, const std::string& text) {
  std::memcpy(out, text.c_str(), text.size() + 1);
  return ok;
}

std::string uuid(int device) {
  const std::string digits = std::to_string(device + 1);
  return "GPU-" + std::string(16 - digits.size(), '0') + digits;
}

}  // namespace

int gpu_count() {
  static const int count = read_gpu_count();
  return count;
}

int gpu_at(unsigned domain, unsigned bus) { return static_cast<int>(domain * 256 + bus) - 1; }

extern "C" {

hsa_status_t hsa_iterate_agents(hsa_status_t (*callback)(hsa_agent_t, void*), void* data) {
  for (int device = host; device < gpu_count(); ++device) {
    if (const auto status = callback(agent_of(device), data); status != ok) {
      return status;
    }
  }
  return ok;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void* value) {
  const int device = device_of(agent);
  unsigned number = 0;
  std::memcpy(&number, &attribute, sizeof number);  // AMD's attributes lie outside the enum's range
  switch (number) {
    case HSA_AGENT_INFO_DEVICE:
      return answer(value, device == host ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
    case HSA_AGENT_INFO_NAME:
      return answer_text(value, processor());
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME:
      return answer_text(value, "Virtual GPU");
    case HSA_AMD_AGENT_INFO_UUID:
      return answer_text(value, uuid(device));
    case HSA_AGENT_INFO_PROFILE:
      return answer(value, HSA_PROFILE_BASE);
    // HIP aligns pitched memory only for a GPU that has the image extension. With limits of 0 it uses no
    // image.
    case HSA_AGENT_INFO_EXTENSIONS:
      return answer(value, std::array<std::uint8_t, 128>{1 << HSA_EXTENSION_IMAGES});
    case HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_1DA_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_1DB_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_ARRAY_MAX_LAYERS:
    case HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES:
    case HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES:
    case HSA_EXT_AGENT_INFO_MAX_SAMPLER_HANDLERS:
      return answer(value, 0U);
    case HSA_EXT_AGENT_INFO_IMAGE_2D_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_2DA_MAX_ELEMENTS:
      return answer(value, std::array<std::uint32_t, 2>{});
    case HSA_EXT_AGENT_INFO_IMAGE_3D_MAX_ELEMENTS:
      return answer(value, std::array<std::uint32_t, 3>{});
    case HSA_AGENT_INFO_CACHE_SIZE:
      return answer(value, std::array<std::uint32_t, 4>{16U << 10, 4U << 20});
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM:
      return answer(value, std::array<std::uint16_t, 3>{1024, 1024, 1024});
    case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE:
      return answer(value, 1024U);
    case HSA_AGENT_INFO_GRID_MAX_DIM:
      return answer(value, hsa_dim3_t{INT32_MAX, UINT16_MAX, UINT16_MAX});
    case HSA_AGENT_INFO_QUEUE_MAX_SIZE:
      return answer(value, 1U << 20);
    case HSA_AGENT_INFO_VERSION_MAJOR:
    case HSA_AGENT_INFO_VERSION_MINOR:
      return answer(value, std::uint16_t{1});
    case HSA_AGENT_INFO_WAVEFRONT_SIZE:
      return answer(value, processor().rfind("gfx1", 0) == 0 ? 32U : 64U);
    case HSA_AMD_AGENT_INFO_CACHELINE_SIZE:
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU:
    case HSA_AMD_AGENT_INFO_MEMORY_WIDTH:
      return answer(value, 64U);
    case HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES:
    case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU:
      return answer(value, 4U);
    case sdma_engines:
      return answer(value, 2U);
    case HSA_AMD_AGENT_INFO_BDFID:
      return answer(value, (device + 1) % 256 << 8);
    case HSA_AMD_AGENT_INFO_DOMAIN:
      return answer(value, (device + 1) / 256);
    case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID:
      return answer(value, device + 1);
    case HSA_AMD_AGENT_INFO_CHIP_ID:
    case HSA_AMD_AGENT_INFO_ASIC_REVISION:
    case most_prefetch_regions:
      return answer(value, 0U);
    case HSA_AMD_AGENT_INFO_HDP_FLUSH:
      return answer(value, hsa_amd_hdp_flush_t{});
    case HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES:
    case HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS:
    case emulates_packets:
    case has_expert_scheduling:
    case exports_host_memory:
    case stores_need_flush:
      return answer(value, false);
    case HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY:
    case HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY:
      return answer(value, 1000U);
    case most_scratch_bytes:
    case scratch_bytes:
    case windows_adapter:
    case persisting_cache_bytes:
    case most_persisting_cache_bytes:
      return answer(value, std::uint64_t{0});
    case most_blocks_in_cluster:
      return answer(value, std::uint64_t{1});
    case component_id:
      return answer(value, std::array<std::uint64_t, 2>{agent.handle});
    case packet_extensions:  // Bit 1 offers the extended dispatch packet.
      return answer(value, std::uint64_t{processor().rfind("gfx125", 0) == 0 ? 0b10U : 0U});
    case compute_dies:
      return answer(value, 1U);
    case memory_available:
      return answer(value, available_bytes(device));
    case memory_properties:
      return answer(value, std::array<std::uint8_t, 8>{});
    case timestamp_frequency:
      return answer(value, ticks_per_second);
    default:
      return unsupported("agent attribute " + std::to_string(number));
  }
}

hsa_status_t hsa_agent_extension_supported(uint16_t /*extension*/, hsa_agent_t /*agent*/, uint16_t /*major*/,
                                           uint16_t /*minor*/, bool* result) {
  return answer(result, false);
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t /*agent*/, hsa_status_t (*callback)(hsa_isa_t, void*),
                                    void* data) {
  return callback({1}, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t /*isa*/, hsa_isa_info_t attribute, void* value) {
  switch (attribute) {
    case HSA_ISA_INFO_NAME_LENGTH:
      return answer(value, static_cast<std::uint32_t>(isa_name().size() + 1));
    case HSA_ISA_INFO_NAME:
      return answer_text(value, isa_name());
    default:
      return unsupported("ISA attribute " + std::to_string(attribute));
  }
}

}  // extern "C"
}  // namespace vgpu
