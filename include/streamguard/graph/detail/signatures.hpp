#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/core/detail/shared_by_device.hpp"
#include "streamguard/runtime/detail/graph_types.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The sizes of the arguments of `__global__` functions, where finding them is slow. A plugin may be
/// unloaded, and another take its addresses, so an entry holds only for a kernel of the same name.
struct KnownSizes {
  struct Entry {
    std::size_t name;  ///< A hash of the kernel's name.
    std::vector<std::size_t> sizes;
  };

  /// A table that is full starts again, since nothing tells which of its kernels have been unloaded.
  static constexpr std::size_t capacity = 16384;

  explicit KnownSizes(DeviceId /*device*/) {}

  std::mutex mutex;
  std::unordered_map<const void*, Entry> entries;
};

/// What one reader has learnt about kernels. A module's function is known only here, since its handle may
/// soon mean another kernel. The device must be current, and the thread in relaxed mode.
template <class Runtime>
class Signatures {
 public:
  explicit Signatures(SharedByDevice<KnownSizes> common) noexcept : common_(std::move(common)) {}

  /// Begins another recording, in which the handle of a module's function may mean another kernel.
  void begin_recording() noexcept {
    if (known_.size() > limit_) forget_earlier_kernels();
    ++recording_;
    latest_ = nullptr;
  }

  /// Returns a number that stands for the kernel that was last classified.
  [[nodiscard]] std::uint64_t identity() const noexcept {
    return reinterpret_cast<std::uintptr_t>(latest_->first) + latest_->second.name;
  }

  /// Sets `call.module`.
  STREAMGUARD_INLINE Status classify(KernelCall& call) {
    if (!latest_ || latest_->first != call.function) STREAMGUARD_TRY(look_up(call));
    call.module = latest_->second.module;
    return {};
  }

  /// Calls `visit(data, bytes)` for each argument, or once for a packed block. Fails with `unsupported` if
  /// the sizes cannot be found.
  template <class Visit>
  STREAMGUARD_INLINE Status for_each_argument(KernelCall& call, const Visit& visit) {
    STREAMGUARD_TRY(classify(call));
    if (call.packed) visit(call.packed, call.packed_bytes);
    if (!call.arguments) return {};
    Signature& signature = latest_->second;
    if (!signature.sized) STREAMGUARD_TRY(find_sizes(call, signature));
    for (std::size_t i = 0; i < signature.sizes.size(); ++i) visit(call.arguments[i], signature.sizes[i]);
    return {};
  }

 private:
  using Graphs = typename Runtime::Graphs;

  struct Signature {
    bool module = false;
    bool sized = false;
    std::vector<std::size_t> sizes{};
    std::size_t name = 0;         ///< For a module's function, a hash of its name.
    std::uint64_t recording = 0;  ///< The latest recording that has used the kernel.
  };

  static constexpr std::size_t spare_room = 1024;

  /// A program may compile kernels for ever, so only those of the latest recording stay.
  STREAMGUARD_COLD void forget_earlier_kernels() noexcept {
    for (auto each = known_.begin(); each != known_.end();)
      each = each->second.recording == recording_ ? std::next(each) : known_.erase(each);
    limit_ = 2 * known_.size() + spare_room;
  }

  static std::size_t hash(const char* name) noexcept {
    return name ? std::hash<std::string_view>{}(name) : 0;
  }

  Status look_up(KernelCall call) {
    auto found = known_.find(call.function);
    if (found == known_.end()) {
      bool module = call.module;
      if constexpr (!Graphs::tells_argument_sizes)
        STREAMGUARD_TRY(Graphs::is_module_function(call.function, module));
      found = known_.insert({call.function, {module}}).first;
    }
    latest_ = &*found;
    Signature& signature = found->second;
    if (std::exchange(signature.recording, recording_) == recording_ || !signature.module) return {};
    call.module = true;
    const std::size_t name = hash(Graphs::kernel_name(call));
    if (std::exchange(signature.name, name) != name) signature.sized = false;
    return {};
  }

  STREAMGUARD_COLD Status find_sizes(const KernelCall& call, Signature& signature) {
    const char* name = Graphs::tells_argument_sizes || call.module ? nullptr : Graphs::kernel_name(call);
    KnownSizes::Entry entry{hash(name), {}};
    std::unique_lock<std::mutex> lock{common_->mutex};
    const auto found = name ? common_->entries.find(call.function) : common_->entries.end();
    if (found != common_->entries.end() && found->second.name == entry.name) {
      signature.sizes = found->second.sizes;
    } else {
      lock.unlock();
      STREAMGUARD_TRY(Graphs::argument_sizes(call, entry.sizes));
      signature.sizes = entry.sizes;
      lock.lock();
      if (common_->entries.size() >= KnownSizes::capacity) common_->entries.clear();
      if (name) common_->entries.insert({call.function, {}}).first->second = std::move(entry);
    }
    signature.sized = true;
    return {};
  }

  const SharedByDevice<KnownSizes> common_;
  std::unordered_map<const void*, Signature> known_;
  std::pair<const void* const, Signature>* latest_ = nullptr;
  std::uint64_t recording_ = 1;
  std::size_t limit_ = spare_room;  ///< The size of `known_` beyond which kernels are forgotten.
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
