#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "streamguard/core/detail/access.hpp"
#include "streamguard/core/detail/handle.hpp"
#include "streamguard/core/detail/lazy.hpp"
#include "streamguard/memory/detail/pool_heap.hpp"
#include "streamguard/stream/detail/give_way.hpp"

STREAMGUARD_BEGIN_NAMESPACE

template <class Runtime>
class RunWork;

namespace detail {

/// A pinned block that a release queue holds.
template <class Runtime>
class PassedBlock {
 public:
  explicit PassedBlock(std::shared_ptr<PoolHeap<Runtime>> heap) noexcept : heap_(std::move(heap)) {}
  PassedBlock(const PassedBlock&) = delete;
  PassedBlock& operator=(const PassedBlock&) = delete;
  ~PassedBlock() {
    if (block_) heap_->release(heap_->lock(), *block_);
  }

  Status take(void* memory) {
    const auto lock = heap_->lock();
    const auto block = heap_->find_live(lock, memory);
    if (!block) return block.error();
    block_ = *block;
    heap_->hold(lock, *block_);
    heap_->set_live(lock, *block_, false);
    return {};
  }

  /// Returns the block to the user.
  void give_back() noexcept { heap_->set_live(heap_->lock(), *block_, true); }

 private:
  std::shared_ptr<PoolHeap<Runtime>> heap_;
  Block* block_ = nullptr;
};

}  // namespace detail

/// An allocator of whole blocks of device and pinned memory on one device. Any thread may use it. Each call
/// selects the device and restores the caller's, and harms no capture. Zero bytes give a null pointer, which
/// may be freed. Copies of an Allocator share their state. For memory that comes and goes with the work, use
/// a MemoryPool.
template <class Runtime>
class Allocator {
 public:
  /// Creates an allocator for `device`, or fails with `no_such_device`.
  static Result<Allocator> create(DeviceId device) {
    STREAMGUARD_TRY(detail::require_device<Runtime>(device));
    return Allocator{device};
  }

  /// The class has no move members, so a moved-from allocator keeps working.
  Allocator(const Allocator&) noexcept = default;
  /// Makes this allocator share the other allocator's pinned blocks.
  Allocator& operator=(const Allocator&) noexcept = default;
  /// The last copy frees the idle pinned blocks, which waits for the whole device.
  ~Allocator() = default;

  /// The device that the allocator allocates on.
  [[nodiscard]] DeviceId device() const noexcept { return device_; }

  /// Allocates device memory directly from the runtime. If the device is full, its pools give back what is
  /// idle and its caches evict graphs, which waits for the whole device.
  Result<void*> allocate(std::size_t bytes) const noexcept {
    void* memory = nullptr;
    if (bytes == 0) return memory;
    const DeviceId on = device();  // Giving way runs users' destructors, which may destroy this object.
    const Status status = detail::with_room(detail::MemoryHolders<Runtime>{holders_}, {on, bytes}, [&] {
      return detail::relaxed_on<Runtime>(on, [&] { return Runtime::allocate(memory, bytes); });
    });
    if (!status.ok()) return detail::annotate(status, "allocating %zu bytes on device %d", bytes, on.value());
    return memory;
  }

  /// Frees device memory. The runtime first waits for the whole device.
  Status free(void* memory) const noexcept {
    return memory ? detail::clean_up_on<Runtime>(device(), [&] { return Runtime::free(memory); }) : Status{};
  }

  /// Allocates pinned memory, and reuses a block from `free_pinned_after` if one fits. If none does and more
  /// than 64 MiB are idle, the call frees the excess, which waits for the whole device.
  Result<void*> allocate_pinned(std::size_t bytes) const {
    constexpr std::size_t max_idle_bytes = std::size_t{64} << 20U;
    if (bytes == 0) return static_cast<void*>(nullptr);
    auto lock = heap()->lock();
    if (!heap()->has_room(heap()->common, bytes)) {
      const MemoryPoolStats now = heap()->stats(lock);
      STREAMGUARD_TRY(heap()->trim(lock, now.in_use + now.held + max_idle_bytes, false));
    }
    const auto block = heap()->allocate(lock, std::nullopt, bytes, nullptr);
    if (!block) return block.error();
    return (*block)->pointer();
  }

  /// Frees pinned memory, for which the runtime first waits for the whole device. A run's `free_pinned_after`
  /// does not.
  Status free_pinned(void* memory) const {
    if (!memory) return {};
    auto lock = heap()->lock();
    const auto block = heap()->find_live(lock, memory);
    return block ? heap()->free_now(lock, **block) : block.error();
  }

  /// Frees the idle pinned blocks, which waits for the whole device.
  Status trim() const noexcept {
    if (!state_->find()) return {};
    auto lock = heap()->lock();
    return detail::without_throwing([&] { return heap()->trim(lock, 0, false); });
  }

  /// Leaks the shared state, so that the idle pinned blocks are never freed on destruction and nothing waits
  /// for a GPU that hangs.
  void abandon() const noexcept { detail::abandon_share(state_); }

 private:
  friend class RunWork<Runtime>;

  using Heap = detail::PoolHeap<Runtime>;

  explicit Allocator(DeviceId device) : device_(device), state_(detail::share<detail::Lazy<Heap>>()) {}

  /// See Note [Pay for what is used].
  const std::shared_ptr<Heap>& heap() const {
    return state_->get([this] { return detail::share_state(new Heap{device_, {MemoryKind::pinned}, true}); });
  }

  DeviceId device_;
  detail::MemoryHolders<Runtime> holders_;
  std::shared_ptr<detail::Lazy<Heap>> state_;
};

STREAMGUARD_END_NAMESPACE
