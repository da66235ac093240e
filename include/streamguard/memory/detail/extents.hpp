#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "streamguard/core/detail/scope_exit.hpp"
#include "streamguard/core/detail/share.hpp"
#include "streamguard/memory/detail/segment_source.hpp"
#include "streamguard/memory/detail/virtual_memory.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A pool with a smaller limit cannot afford to waste most of a page or of a large segment.
constexpr std::size_t roomy_limit = 64 * BlockHeap::mebibyte;

using PoolLock = std::unique_lock<std::mutex>;

template <class Call>
Status unlocked(PoolLock& lock, const Call& call) noexcept {
  lock.unlock();
  Status status = call();
  lock.lock();
  return status;
}

/// The memory that a pool has reserved, within its limit. An *extent* goes back as a whole: it is an
/// allocation of the source, or a mapping. The pool's lock guards this object. It is released around the
/// source's calls, which may wait for the device or run a user's code.
template <class Runtime>
class Extents {
 public:
  struct Extent {
    std::size_t bytes = 0;
    std::uintptr_t reservation = 0;  ///< The start of the reserved addresses, or 0 for an allocation.
  };
  using ByAddress = std::map<std::uintptr_t, Extent>;

  Extents(DeviceId device, const MemoryPoolOptions& options)
      : limit(options.limit), source_(device, options.kind, options.source), mapper_(device, maps(options)) {}
  Extents(const Extents&) = delete;
  Extents& operator=(const Extents&) = delete;
  ~Extents() {
    for (const auto& [address, extent] : extents_) {
      report<Runtime>(extent.reservation != 0 ? mapper_.unmap(address, extent.bytes)
                                              : source_.free(reinterpret_cast<void*>(address), extent.bytes));
    }
    for (const std::uintptr_t start : reservations_) report<Runtime>(mapper_.unreserve(start));
  }

  const std::size_t limit;

  /// This function needs no lock.
  [[nodiscard]] std::size_t reserved() const noexcept { return reserved_; }
  [[nodiscard]] const ByAddress& all() const noexcept { return extents_; }

  /// Returns whether the destructor needs the device to be idle.
  [[nodiscard]] bool needs_wait() const noexcept {
    return !extents_.empty() && (!source_.free_waits() || !reservations_.empty());
  }

  void add_to(MemoryPoolStats& stats) const noexcept {
    stats.reserved = reserved_;
    stats.peak_reserved = peak_;
    stats.source_allocations = taken_;
    stats.source_frees = given_back_;
  }

  Status over_limit() const noexcept {
    return error(Errc::out_of_memory, "the pool's limit is %zu bytes", limit);
  }

  // Allocations

  Status allocate(PoolLock& lock, std::size_t bytes, std::uintptr_t& address) {
    if (bytes > limit - reserved_) return over_limit();
    auto node = make_node({bytes, 0});
    reserved_ += bytes;
    void* memory = nullptr;
    Status status = unlocked(lock, [&] { return source_.allocate(memory, bytes); });
    reserved_ -= bytes;
    address = reinterpret_cast<std::uintptr_t>(memory);
    if (status.ok()) insert(std::move(node), address);
    return status;
  }

  Status free(PoolLock& lock, std::uintptr_t address) noexcept {
    const std::size_t bytes = extents_.extract(address).mapped().bytes;
    ++given_back_;
    Status status = unlocked(lock, [&] { return source_.free(reinterpret_cast<void*>(address), bytes); });
    reserved_ -= bytes;
    return status;
  }

  /// Leaves an allocation to its user.
  void forget(std::uintptr_t address) noexcept { extents_.erase(address); }

  // Mappings, which need `grows_in_place` to have said yes.

  Result<bool> grows_in_place() { return mapper_.is_used(); }

  /// Each of these holds at least one mapping.
  [[nodiscard]] const std::vector<std::uintptr_t>& reservations() const noexcept { return reservations_; }

  [[nodiscard]] bool is_reservation(std::uintptr_t range) const noexcept {
    return std::find(reservations_.begin(), reservations_.end(), range) != reservations_.end();
  }

  /// Returns the end of the reservation's last mapping.
  [[nodiscard]] std::uintptr_t top_of(std::uintptr_t reservation) const noexcept {
    const auto after = extents_.lower_bound(reservation + mapper_.range_bytes());
    if (after == extents_.begin()) return reservation;
    const auto& [address, extent] = *std::prev(after);
    return extent.reservation == reservation ? address + extent.bytes : reservation;
  }

  /// Returns whether the limit and the reservation, or a new one for 0, have room for more bytes.
  [[nodiscard]] bool can_map(std::uintptr_t reservation, std::size_t bytes) const noexcept {
    if (reservation == 0 && reservations_.size() >= max_reservations) return false;
    const std::size_t used = reservation == 0 ? 0 : top_of(reservation) - reservation;
    return mapper_.round_up(bytes) <= (std::min)(limit - reserved_, mapper_.range_bytes() - used);
  }

  /// Reserves addresses for `map`, which has to follow. Gives 0 if the process has run out of them.
  Result<std::uintptr_t> reserve() {
    make_room(reservations_);
    std::uintptr_t start = 0;
    const Status status = mapper_.reserve(start);
    if (!status.ok()) return status.code() == Errc::out_of_memory ? Result<std::uintptr_t>{0U} : status;
    return reservations_.emplace_back(start);
  }

  /// Maps at least `bytes` at the top of the reservation, and calls `use(address, bytes)` with all of them.
  /// After an error or an exception nothing more is mapped.
  template <class Use>
  Status map(std::uintptr_t reservation, std::size_t bytes, const Use& use) {
    const std::uintptr_t start = top_of(reservation);
    const std::uintptr_t end = start + mapper_.round_up(bytes);
    ScopeExit undo{[&, peak = peak_] {
      report<Runtime>(unmap(reservation, start, end));
      peak_ = peak;
    }};
    for (std::uintptr_t address = start; address < end;) {
      const std::size_t size = (std::min)(end - address, mapper_.largest_mapping());
      auto node = make_node({size, reservation});
      STREAMGUARD_TRY(mapper_.map(address, size));
      insert(std::move(node), std::exchange(address, address + size));
    }
    use(start, end - start);
    undo.dismiss();
    return {};
  }

  /// Ends the mappings that begin between the two addresses, and the reservation with its last mapping.
  Status unmap(std::uintptr_t reservation, std::uintptr_t start, std::uintptr_t end) noexcept {
    Status status;
    for (auto each = extents_.lower_bound(start); each != extents_.end() && each->first < end;) {
      keep_first(status, mapper_.unmap(each->first, each->second.bytes));
      reserved_ -= each->second.bytes;
      ++given_back_;
      each = extents_.erase(each);
    }
    if (top_of(reservation) > reservation) return status;
    reservations_.erase(std::find(reservations_.begin(), reservations_.end(), reservation));
    keep_first(status, mapper_.unreserve(reservation));
    return status;
  }

 private:
  /// A process has the addresses for some 1,600 reservations of a large GPU.
  static constexpr std::size_t max_reservations = 32;

  static std::optional<bool> maps(const MemoryPoolOptions& options) noexcept {
    const bool can = options.kind == MemoryKind::device && !options.source.allocate &&
                     (options.grows_in_place || options.limit >= roomy_limit);
    return can ? options.grows_in_place : std::optional<bool>{false};
  }

  static typename ByAddress::node_type make_node(Extent extent) {
    ByAddress one;
    return one.extract(one.insert({0, extent}).first);
  }

  void insert(typename ByAddress::node_type node, std::uintptr_t address) noexcept {
    node.key() = address;
    peak_ = (std::max)(peak_, reserved_ += node.mapped().bytes);
    ++taken_;
    extents_.insert(std::move(node));
  }

  const SegmentSource<Runtime> source_;
  VirtualMemory<Runtime> mapper_;
  ByAddress extents_;
  std::vector<std::uintptr_t> reservations_;
  std::atomic<std::size_t> reserved_{0};
  std::size_t peak_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t given_back_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
