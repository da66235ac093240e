#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/core/result.hpp"
#include "streamguard/memory/detail/block_heap.hpp"
#include "streamguard/stream/detail/thread_state.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Reserves addresses, and maps a device's memory into them. The pool's lock guards this object.
template <class Runtime>
class VirtualMemory {
  using Mapping = typename Runtime::Mapping;

 public:
  VirtualMemory(DeviceId device, std::optional<bool> wanted) noexcept : device_(device), wanted_(wanted) {}

  /// Returns whether the pool maps memory. The other functions need that answer to have been yes.
  Result<bool> is_used() {
    if (wanted_ != false && page_bytes_ == 0)
      STREAMGUARD_TRY(relaxed_on<Runtime>(device_, [&] { return look_at_device(); }));
    return page_bytes_ > 0;
  }

  [[nodiscard]] std::size_t round_up(std::size_t bytes) const noexcept {
    return BlockHeap::round_up(bytes, page_bytes_);
  }

  /// A mapping costs the same time at any size, and one block in use keeps all of it.
  [[nodiscard]] std::size_t largest_mapping() const noexcept {
    return round_up(Mapping::maps_single_pages ? 1 : 32 * BlockHeap::mebibyte);
  }

  /// Returns the size of each reservation, which the device's memory could fill.
  [[nodiscard]] std::size_t range_bytes() const noexcept { return round_up(device_bytes_); }

  Status reserve(std::uintptr_t& start) const noexcept {
    void* range = nullptr;
    Status status = relaxed_on<Runtime>(device_, [&] { return Mapping::reserve(range, range_bytes()); });
    start = reinterpret_cast<std::uintptr_t>(range);
    return status;
  }

  Status unreserve(std::uintptr_t start) const noexcept {
    return clean_up_on<Runtime>(
        device_, [&] { return Mapping::unreserve(reinterpret_cast<void*>(start), range_bytes()); });
  }

  /// After an error nothing is mapped.
  Status map(std::uintptr_t address, std::size_t bytes) const noexcept {
    void* const start = reinterpret_cast<void*>(address);
    return relaxed_on<Runtime>(device_, [&] {
      typename Mapping::Handle memory{};
      STREAMGUARD_TRY(Mapping::create(memory, bytes, device_));
      Status status = Mapping::map(start, bytes, memory);
      const bool is_mapped = status.ok();
      for (std::size_t i = 0; i < users_.size() && status.ok(); ++i)
        status = Mapping::allow(start, bytes, users_[i]);
      keep_first(status, with_retry([&] { return Mapping::release(memory); }));
      if (is_mapped && !status.ok()) report<Runtime>(unmap(address, bytes));
      return status;
    });
  }

  /// No queued work may use the memory.
  Status unmap(std::uintptr_t address, std::size_t bytes) const noexcept {
    return clean_up_on<Runtime>(device_, [&] {
      return with_retry([&] { return Mapping::unmap(reinterpret_cast<void*>(address), bytes); });
    });
  }

 private:
  /// Enabling a peer does not cover mapped memory, so each mapping is opened to every device that can reach
  /// it. A plain copy to any other device would fail, so such a device keeps the default at segments.
  Status look_at_device() {
    bool trusted = true;
    int count = 0;
    if (!wanted_) STREAMGUARD_TRY(Mapping::is_trusted(device_, trusted));
    if (trusted) STREAMGUARD_TRY(Runtime::device_count(count));
    users_.clear();
    for (int id = 0; id < count; ++id) {
      bool can = true;
      if (id != device_.value()) STREAMGUARD_TRY(Mapping::can_access(DeviceId{id}, device_, can));
      if (can) users_.emplace_back(id);
      trusted = trusted && (can || wanted_);
    }
    if (!trusted) {
      wanted_ = false;
      return {};
    }
    std::size_t page = 0;
    STREAMGUARD_TRY(Runtime::device_memory(device_, device_bytes_));
    STREAMGUARD_TRY(Mapping::page_size(device_, page));
    page_bytes_ = (std::max)(page, 2 * BlockHeap::mebibyte);
    return {};
  }

  const DeviceId device_;
  std::optional<bool> wanted_;
  std::size_t page_bytes_ = 0;
  std::size_t device_bytes_ = 0;
  std::vector<DeviceId> users_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
