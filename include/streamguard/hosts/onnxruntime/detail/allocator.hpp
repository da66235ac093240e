#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>

#include "streamguard/hosts/onnxruntime/detail/plugin.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// An OrtAllocator over a TensorPool, of a session or of the environment. Its hooks return no error, so an
/// error fails the run that the thread serves, or else is reported.
template <class Runtime>
class TensorAllocator : public OrtAllocator {
 public:
  TensorAllocator(SharedPlugin<Runtime> plugin, SharedPool<Runtime> memory, MemoryKind kind) noexcept
      : OrtAllocator{},
        plugin_(std::move(plugin)),
        memory_(std::move(memory)),
        gpu_(plugin_->gpu(memory_->pool.device())),
        info_(gpu_.memory(kind)) {
    version = ORT_API_VERSION;
    Info = [](const OrtAllocator* base) noexcept { return self(base).info_; };
    Alloc = [](OrtAllocator* base, std::size_t bytes) noexcept {
      return self(base).allocate(nullptr, bytes);
    };
    AllocOnStream = [](OrtAllocator* base, std::size_t bytes, OrtSyncStream* stream) noexcept {
      return self(base).allocate(stream, bytes);
    };
    Free = [](OrtAllocator* base, void* address) noexcept { self(base).give_back(address); };
    GetStats = [](const OrtAllocator* base, OrtKeyValuePairs** made) noexcept {
      return answer(self(base).plugin_->api, [&] {
        *made = self(base).statistics().release();
        return Status{};
      });
    };
#if ORT_API_VERSION >= 25
    Shrink = [](OrtAllocator* base) noexcept {
      return answer(self(base).plugin_->api, [&] { return self(base).shrink(); });
    };
#endif
  }

 private:
  static const TensorAllocator& self(const OrtAllocator* base) noexcept {
    return *static_cast<const TensorAllocator*>(base);
  }

  /// A kernel may allocate and free between its launches. See Note [Last error].
  template <class Work>
  void charge_errors_of(const Work& work) const noexcept {
    plugin_->runs.charge_served(Runtime::take_erasable_error());
    plugin_->runs.charge_served(without_throwing(work));
  }

  void* allocate(OrtSyncStream* stream, std::size_t bytes) const noexcept {
    void* address = nullptr;
    charge_errors_of([&] {
      const Result<void*> block = allocate_on(stream, bytes);
      if (block) address = *block;
      return block.error();
    });
    return address;
  }

  // The host asks for one buffer for all of a run's tensors, on a placeholder with a null handle. Reusing
  // that buffer would wait for the device. If the request is refused, the host allocates each tensor on the
  // tensor's real stream.
  Result<void*> allocate_on(OrtSyncStream* given, std::size_t bytes) const {
    // On the recorded stream each recording gets the same blocks, without which no two would be equal.
    const bool follows_run = !given && info_ == gpu_.memory(MemoryKind::device);
    const auto stream = follows_run ? plugin_->runs.recorded_stream(gpu_.device())
                                    : plugin_->find_stream(given, gpu_.device());
    if (given && !plugin_->api.SyncStream_GetHandle(given)) {
      if (!stream) return static_cast<void*>(nullptr);
      // A borrowed null stream cannot be told from the placeholder, whose tensors may be on any stream.
      if (memory_->has_real_streams() || !plugin_->streams.of_application(gpu_.device()).empty())
        return memory_->allocate(bytes);
    }
    return stream && stream->device() == gpu_.device() ? memory_->allocate(*stream, bytes)
                                                       : memory_->allocate(bytes);
  }

  void give_back(void* address) const noexcept {
    if (!address) return;
    charge_errors_of(
        [&] { return memory_->free(address, plugin_->runs.use_of_freed_tensor(gpu_.device())); });
  }

  /// Returns the pool's statistics, under the names that the host uses for the statistics of its own arena.
  [[nodiscard]] Held<OrtKeyValuePairs> statistics() const {
    using Entry = std::pair<const char*, std::uint64_t>;
    const OrtApi& api = plugin_->api;
    const MemoryPoolStats now = memory_->pool.stats();
    const std::uint64_t limit = memory_->options.limit;
    auto pairs = make_pairs(api);
    api.AddKeyValuePair(pairs.get(), "Limit", limit > INT64_MAX ? "-1" : decimal(limit).c_str());
    for (const auto& [key, value] :
         std::initializer_list<Entry>{{"InUse", now.in_use},
                                      {"TotalAllocated", now.reserved},
                                      {"MaxInUse", now.peak_in_use},
                                      {"NumAllocs", now.allocations},
                                      {"NumArenaExtensions", now.source_allocations},
                                      {"NumArenaShrinkages", now.source_frees},
                                      {"MaxAllocSize", now.largest_block}}) {
      api.AddKeyValuePair(pairs.get(), key, decimal(value).c_str());
    }
    return pairs;
  }

  Status shrink() const {
    Status status = memory_->pool.trim(memory_->options.kept_on_shrink);
    keep_first(status, gpu_.staging.trim());
    return status;
  }

  const SharedPlugin<Runtime> plugin_;
  const SharedPool<Runtime> memory_;
  const Gpu<Runtime>& gpu_;
  const OrtMemoryInfo* const info_;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
