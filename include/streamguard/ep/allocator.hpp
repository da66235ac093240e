#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "streamguard/core/access.hpp"
#include "streamguard/core/process.hpp"
#include "streamguard/core/result.hpp"
#include "streamguard/stream/thread_state.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The pinned memory of an Allocator. Freeing any waits for the whole device, which a run must not do, so a
/// block that a stream has passed is kept for reuse. Idle blocks are freed only in calls that may wait
/// anyway.
template <class Runtime>
class PinnedBlocks {
 public:
  static constexpr std::size_t max_idle_bytes = std::size_t{64} << 20U;

  explicit PinnedBlocks(DeviceId device) noexcept : device_(device) {}
  PinnedBlocks(const PinnedBlocks&) = delete;
  PinnedBlocks& operator=(const PinnedBlocks&) = delete;
  ~PinnedBlocks() { report<Runtime>(trim(0)); }

  [[nodiscard]] Process process() const noexcept { return process_; }

  Result<void*> allocate(std::size_t bytes) {
    if (void* reused = reuse(bytes)) return reused;
    STREAMGUARD_TRY(trim(max_idle_bytes));
    void* block = nullptr;
    const Status status =
        relaxed_on<Runtime>(device_, [&] { return Runtime::allocate_pinned(block, bytes); });
    if (!status.ok()) return annotate(status, "allocating %zu pinned bytes", bytes);
    restore(block, bytes);
    return block;
  }

  /// Takes a block out of use, and gives its size.
  Result<std::size_t> take(void* block) {
    const std::lock_guard<std::mutex> lock{mutex_};
    const auto found = live_.find(block);
    if (found == live_.end())
      return error(Errc::invalid_argument, "%p is not a live pinned block of this allocator", block);
    const std::size_t bytes = found->second;
    live_.erase(found);
    return bytes;
  }

  void restore(void* block, std::size_t bytes) {
    const std::lock_guard<std::mutex> lock{mutex_};
    live_.emplace(block, bytes);
  }

  void keep_idle(void* block, std::size_t bytes) {
    const std::lock_guard<std::mutex> lock{mutex_};
    idle_.emplace(bytes, block);
    idle_bytes_ += bytes;
  }

  Status free(void* block) const noexcept {
    return clean_up_on<Runtime>(device_, [&] { return Runtime::free_pinned(block); });
  }

  /// Frees idle blocks, the largest first, until at most `bytes` are left.
  Status trim(std::size_t bytes) noexcept {
    Status status;
    while (void* block = take_excess(bytes)) keep_first(status, free(block));
    return status;
  }

 private:
  void* reuse(std::size_t bytes) {
    const std::lock_guard<std::mutex> lock{mutex_};
    const auto found = idle_.lower_bound(bytes);
    if (found == idle_.end() || found->first / 2 > bytes) return nullptr;
    live_.emplace(found->second, found->first);
    return remove(found);
  }

  void* take_excess(std::size_t bytes) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    return idle_bytes_ > bytes ? remove(std::prev(idle_.end())) : nullptr;
  }

  void* remove(std::multimap<std::size_t, void*>::iterator idle) noexcept {
    void* block = idle->second;
    idle_bytes_ -= idle->first;
    idle_.erase(idle);
    return block;
  }

  const DeviceId device_;
  const Process process_ = Process::of_runtime();
  std::mutex mutex_;
  std::unordered_map<void*, std::size_t> live_;
  std::multimap<std::size_t, void*> idle_;
  std::size_t idle_bytes_ = 0;
};

/// A block on its way through a release queue.
template <class Runtime>
struct PassedBlock {
  PassedBlock(std::shared_ptr<PinnedBlocks<Runtime>> owner, void* address, std::size_t size) noexcept
      : blocks(std::move(owner)), block(address), bytes(size) {}
  PassedBlock(const PassedBlock&) = delete;
  PassedBlock& operator=(const PassedBlock&) = delete;
  ~PassedBlock() { blocks->keep_idle(block, bytes); }

  std::shared_ptr<PinnedBlocks<Runtime>> blocks;
  void* block;
  std::size_t bytes;
};

}  // namespace detail

/// Device and pinned memory of one device, from any thread. Each call selects the device and restores the
/// caller's, and harms no capture. Zero bytes give a null pointer, which may be freed. Copies are one
/// allocator.
template <class Runtime>
class Allocator {
 public:
  static Result<Allocator> create(DeviceId device) {
    STREAMGUARD_TRY(detail::require_device<Runtime>(device));
    return Allocator{device};
  }

  // With no move members, a moved-from allocator keeps working.
  Allocator(const Allocator&) noexcept = default;
  Allocator& operator=(const Allocator&) noexcept = default;
  ~Allocator() = default;

  [[nodiscard]] DeviceId device() const noexcept { return device_; }

  Result<void*> allocate(std::size_t bytes) const noexcept {
    void* memory = nullptr;
    if (bytes == 0) return memory;
    const Status status =
        detail::relaxed_on<Runtime>(device_, [&] { return Runtime::allocate(memory, bytes); });
    if (!status.ok())
      return detail::annotate(status, "allocating %zu bytes on device %d", bytes, device_.value());
    return memory;
  }

  /// The runtime first waits for the whole device.
  Status free(void* memory) const noexcept {
    return memory ? detail::clean_up_on<Runtime>(device_, [&] { return Runtime::free(memory); }) : Status{};
  }

  /// Reuses a block from `free_pinned_after` if one fits. If none does and more than 64 MiB lie idle, it
  /// frees the excess, which waits for the whole device.
  Result<void*> allocate_pinned(std::size_t bytes) const {
    if (bytes == 0) return static_cast<void*>(nullptr);
    return state_->allocate(bytes);
  }

  /// The runtime first waits for the whole device. A run's `free_pinned_after` does not.
  Status free_pinned(void* memory) const {
    if (!memory) return {};
    STREAMGUARD_TRY(state_->take(memory).error());
    return state_->free(memory);
  }

  /// Frees the idle pinned blocks, as the allocator's last holder does. That waits for the whole device.
  Status trim() const noexcept { return state_->trim(0); }

 private:
  friend detail::Access;

  explicit Allocator(DeviceId device)
      : device_(device), state_(new detail::PinnedBlocks<Runtime>{device}, detail::DeleteUnlessForked{}) {}

  DeviceId device_;
  std::shared_ptr<detail::PinnedBlocks<Runtime>> state_;
};

STREAMGUARD_END_NAMESPACE
