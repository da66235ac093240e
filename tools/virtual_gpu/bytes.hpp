// Reads parts of a binary file that is in memory. Both functions throw if the part lies beyond its end.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string_view>

namespace vgpu {

inline std::string_view slice(std::string_view bytes, std::size_t offset, std::size_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    throw std::runtime_error{"it is truncated"};
  }
  return bytes.substr(offset, size);
}

template <class T>
T read_at(std::string_view bytes, std::size_t offset) {
  T value{};
  slice(bytes, offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace vgpu
