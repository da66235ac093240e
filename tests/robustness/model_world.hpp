// The objects that all threads of the model test share, and replace under each other.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "robustness/basics.hpp"

namespace robustness {

/// A place for a shared object. The thread that lets go of a replaced object last destroys it.
template <class T>
class Shelf {
 public:
  [[nodiscard]] std::shared_ptr<T> get() const {
    const std::lock_guard lock{mutex_};
    return object_;
  }

  void put(T object) {
    auto replaced = std::make_shared<T>(std::move(object));
    const std::lock_guard lock{mutex_};
    object_.swap(replaced);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<T> object_;
};

/// One device's objects. Pools and caches are small, so that they overflow.
struct Site {
  static constexpr unsigned kinds = 5;

  explicit Site(sg::DeviceId id) : device{id}, total{id.value(), 2} {
    for (unsigned kind = 0; kind < kinds; ++kind) renew(kind);
    counter.emplace(must(recorder.get()->record(counting(false))));
  }

  /// Replaces one object. Those made later share the queue of that time.
  void renew(unsigned kind) {
    if (kind == 0) queue.put(must(sg::ReleaseQueue::create(device)));
    const sg::ReleaseQueue shared = *queue.get();
    if (kind == 1) events.put(must(sg::EventPool::create(device, 2)));
    if (kind == 2) recorder.put(must(sg::GraphRecorder::create(device, shared)));
    sg::GraphCacheOptions few_graphs{4, 1};
    few_graphs.max_bytes = 3 * test::Runtime::Graphs::bytes_of_graph(8);
    if (kind == 3) cache.put(must(sg::GraphCache::create(device, few_graphs, shared)));
    if (kind == 4)
      provider.put(must(sg::ProviderStreams::create(sg::ProviderOptions{device}, {{}, 3, {4, 1}}, shared)));
  }

  /// Adds 2 to `total`, in one of two shapes. It reads and writes in two kernels, so overlapping launches
  /// show.
  [[nodiscard]] Body counting(bool padded) const {
    return [this, padded](sg::Recording& recording) {
      if (padded) STREAMGUARD_TRY((sg::Kernel{test::noop, {}}.launch(recording.stream())));
      const auto successor = [](int* to, const int* from) {
        return sg::Kernel{test::sum_predecessors, {}, to, from, nullptr, nullptr, nullptr};
      };
      STREAMGUARD_TRY(successor(&total[1], total.data()).launch(recording.stream()));
      return successor(total.data(), &total[1]).launch(recording.stream());
    };
  }

  const sg::DeviceId device;
  test::Buffer<int> total;  ///< And a scratch word.
  std::atomic<int> launches{0};
  const sg::MemoryPool memory = must(sg::MemoryPool::create(device));

  Shelf<sg::ReleaseQueue> queue;
  Shelf<sg::EventPool> events;
  Shelf<sg::GraphRecorder> recorder;
  Shelf<sg::GraphCache> cache;
  Shelf<sg::ProviderStreams> provider;
  Shelf<sg::Graph> discarded;        ///< Perhaps in flight, for another thread to destroy.
  std::optional<sg::Graph> counter;  ///< Every thread launches and updates it.
};

struct World {
  explicit World(int devices) {
    for (int device = 0; device < devices; ++device)
      sites.push_back(std::make_unique<Site>(sg::DeviceId{device}));
    renew_streams();
  }

  void renew_streams() { streams.put(must(sg::StreamPool::create(2))); }

  std::vector<std::unique_ptr<Site>> sites;
  Shelf<sg::StreamPool> streams;
};

}  // namespace robustness
