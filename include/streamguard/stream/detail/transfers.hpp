#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "streamguard/stream/detail/stream_entry.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Queues a copy between any two kinds of memory. The stream's device must be current.
template <class Runtime>
Status copy_on(StreamRef<Runtime> stream, bool capturing, void* to, const void* from,
               std::size_t bytes) noexcept {
  if (bytes == 0) return {};
  if (!to || !from) return error(Errc::invalid_argument, "a copy of %zu bytes has a null pointer", bytes);
  if (to == from) return {};
  const auto apart = reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from);
  if (apart < bytes || 0 - apart < bytes)
    return error(Errc::invalid_argument, "a copy of %zu bytes from %p to %p overlaps itself", bytes, from,
                 to);
  return capturing ? Runtime::capture_copy(to, from, bytes, stream.handle)
                   : Runtime::copy_async(to, from, bytes, stream.handle);
}

template <class Pattern>
Memset fill_of(void* to, Pattern pattern, std::size_t count) noexcept {
  static_assert(
      std::is_same_v<Pattern, std::uint8_t> || std::is_same_v<Pattern, std::uint16_t> ||
          std::is_same_v<Pattern, std::uint32_t>,
      "streamguard: a memset pattern is a std::uint8_t, std::uint16_t or std::uint32_t, and the count is in "
      "elements of that size; to clear n bytes, pass std::uint8_t{0} and n");
  return {to, pattern, sizeof(Pattern), count};
}

template <class Runtime>
Status validate_fill(const Memset& memset) noexcept {
  if (memset.count == 0) return {};
  if (!memset.to || reinterpret_cast<std::uintptr_t>(memset.to) % memset.element_bytes != 0 ||
      memset.count > SIZE_MAX / memset.element_bytes) {
    return error(Errc::invalid_argument,
                 "cannot set %zu elements of %u bytes at %p: null, misaligned or too many", memset.count,
                 memset.element_bytes, memset.to);
  }
  return Runtime::validate(memset);
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
