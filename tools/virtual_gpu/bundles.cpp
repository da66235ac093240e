// A bundle begins with a magic string, the number of its entries, and each entry's offset, size and name.
// A compressed one has a header of its own in front of that.
#include "bundles.hpp"

#include <dlfcn.h>

#include <cstdint>
#include <cstring>
#include <exception>
#include <utility>

#include "bytes.hpp"

namespace vgpu {
namespace {

constexpr std::string_view bundle_magic = "__CLANG_OFFLOAD_BUNDLE__";

/// A bundle does not say how long its list of entries is. This much holds hundreds of them.
constexpr std::size_t longest_list = std::size_t{32} << 10;

bool begins_with(const char* bytes, std::string_view text) {
  return std::strncmp(bytes, text.data(), text.size()) == 0;
}

/// The first bytes of what a zstd frame holds. Whatever HIP reads such bundles has libzstd beside it, and
/// loading that here spares the tools a dependency.
std::string decompress_start(std::string_view frame) {
  struct Buffer {
    const void* data;
    std::size_t size;
    std::size_t position;
  };
  static void* const zstd = dlopen("libzstd.so.1", RTLD_NOW);
  if (zstd == nullptr) {
    return {};
  }
  const auto create = reinterpret_cast<void* (*)()>(dlsym(zstd, "ZSTD_createDStream"));
  const auto decompress =
      reinterpret_cast<std::size_t (*)(void*, Buffer*, Buffer*)>(dlsym(zstd, "ZSTD_decompressStream"));
  const auto destroy = reinterpret_cast<std::size_t (*)(void*)>(dlsym(zstd, "ZSTD_freeDStream"));

  std::string start(longest_list, '\0');
  Buffer in{frame.data(), frame.size(), 0};
  Buffer out{start.data(), start.size(), 0};
  void* const stream = create();
  decompress(stream, &out, &in);
  destroy(stream);
  start.resize(out.position);
  return start;
}

/// Empty unless the header is of version 2 or 3 and names zstd, which is what hipcc writes.
std::string start_of_compressed(const char* bundle) {
  constexpr std::uint16_t zstd = 1;
  const std::string_view header{bundle, 24};
  const auto version = read_at<std::uint16_t>(header, 4);
  if ((version != 2 && version != 3) || read_at<std::uint16_t>(header, 6) != zstd) {
    return {};
  }
  const std::size_t size =
      version == 2 ? read_at<std::uint32_t>(header, 8) : read_at<std::uint64_t>(header, 8);
  return decompress_start(std::string_view{bundle, size}.substr(version == 2 ? 24 : 32));
}

std::optional<std::vector<std::string>> targets_in_list(std::string_view list) {
  std::vector<std::string> targets;
  std::size_t at = bundle_magic.size();
  const auto next_number = [&] { return read_at<std::uint64_t>(list, std::exchange(at, at + 8)); };
  for (std::uint64_t entries = next_number(); entries > 0; --entries) {
    at += 16;
    const std::uint64_t length = next_number();
    const std::string_view name = slice(list, std::exchange(at, at + length), length);
    if (const std::size_t target = name.find("-gfx"); target != std::string_view::npos) {
      targets.emplace_back(name.substr(target + 1));
    } else if (name.rfind("host-", 0) != 0) {
      return std::nullopt;
    }
  }
  return targets;
}

void append_number(std::string& bytes, std::uint64_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

}  // namespace

std::optional<std::vector<std::string>> targets_of_bundle(const char* bundle) {
  try {
    if (begins_with(bundle, bundle_magic)) {
      return targets_in_list({bundle, longest_list});
    }
    return begins_with(bundle, "CCOB") ? targets_in_list(start_of_compressed(bundle)) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::string make_bundle(std::string_view target, std::string_view code_object) {
  constexpr std::size_t code_offset = 4096;  // HIP reads this much to find the entries
  const std::string name = "hipv4-amdgcn-amd-amdhsa--" + std::string{target};
  std::string bundle{bundle_magic};
  for (const std::size_t number : {std::size_t{1}, code_offset, code_object.size(), name.size()}) {
    append_number(bundle, number);
  }
  bundle += name;
  bundle.resize(code_offset);
  return bundle.append(code_object);
}

}  // namespace vgpu
