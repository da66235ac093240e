#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "streamguard/memory/memory_pool_options.hpp"
#include "streamguard/stream/detail/stream_entry.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The runtime's allocator, or a user's. Thread-safe.
template <class Runtime>
class SegmentSource {
 public:
  SegmentSource(DeviceId device, MemoryKind kind, MemorySource user)
      : device_(device), kind_(kind), user_(std::move(user)) {}

  Status allocate(void*& memory, std::size_t bytes) const noexcept {
    return relaxed_on<Runtime>(device_, [&]() -> Status {
      if (!user_.allocate)
        return kind_ == MemoryKind::pinned ? Runtime::allocate_pinned(memory, bytes)
                                           : Runtime::allocate(memory, bytes);
      STREAMGUARD_TRY(Runtime::take_last_error());  // See Note [Last error].
      memory = user_.allocate(bytes);
      static_cast<void>(Runtime::take_last_error());  // The null pointer tells of the source's failure.
      if (!memory) return error(Errc::out_of_memory, "the pool's source has no %zu bytes", bytes);
      if (reinterpret_cast<std::uintptr_t>(memory) % 256 == 0) return {};
      user_.free(memory, bytes);
      return error(Errc::invalid_argument, "the pool's source gave %p, which is not aligned to 256 bytes",
                   memory);
    });
  }

  /// Frees a segment. The runtime's allocator first waits for the whole device.
  Status free(void* memory, std::size_t bytes) const noexcept {
    return clean_up_on<Runtime>(device_, [&] {
      if (!user_.free)
        return kind_ == MemoryKind::pinned ? Runtime::free_pinned(memory) : Runtime::free(memory);
      user_.free(memory, bytes);
      return Status{};
    });
  }

  [[nodiscard]] bool free_waits() const noexcept { return !user_.free; }

 private:
  const DeviceId device_;
  const MemoryKind kind_;
  const MemorySource user_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
