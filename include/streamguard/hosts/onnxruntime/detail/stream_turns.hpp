#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// Concurrent runs may share one stream, and so one value of a StreamLocal. Once a session has a StreamLocal,
/// the kernels of each stream run one at a time. The class is thread-safe.
class StreamTurns {
 public:
  /// The lock is recursive, since a kernel may run a subgraph.
  using Turn = std::unique_lock<std::recursive_mutex>;

  void require() noexcept { required_ = true; }
  [[nodiscard]] bool required() const noexcept { return required_; }

  Turn take(const void* stream) {
    if (!required_) return {};
    std::unique_lock<std::mutex> lock{mutex_};
    auto found = turns_.find(stream);
    if (found == turns_.end()) found = turns_.emplace(stream, std::make_unique<std::recursive_mutex>()).first;
    lock.unlock();
    return Turn{*found->second};
  }

 private:
  std::atomic<bool> required_{false};
  std::mutex mutex_;
  std::map<const void*, std::unique_ptr<std::recursive_mutex>> turns_;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
