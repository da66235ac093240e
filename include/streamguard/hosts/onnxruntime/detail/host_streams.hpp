#pragma once

#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include "streamguard/stream/borrowed_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// The streams that the host has from a plugin. The host also passes in the streams of other providers, and
/// placeholders of its own, on which SyncStream_GetImpl is undefined. So the plugin's streams are recognised
/// by their handles. The class is thread-safe.
template <class Runtime>
class HostStreams {
 public:
  using Stream = BorrowedStream<Runtime>;

  /// `wrapper` is the host's object. Several wrappers may share one stream.
  void add(const void* wrapper, Stream stream, bool of_application) {
    const std::lock_guard<std::mutex> lock{mutex_};
    entries_.push_back({wrapper, stream.get(), stream, of_application});
  }

  void remove(const void* wrapper) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    entries_.erase(find_wrapper(wrapper));
  }

  /// The host reads a wrapper's handle only once, so the host continues to name `now` by the old handle.
  void replace(Stream old, Stream now) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    for (Entry& entry : entries_) {
      if (entry.stream == old) entry.stream = now;
    }
  }

  Stream stream_of(const void* wrapper) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    return find_wrapper(wrapper)->stream;
  }

  /// A special handle, which every device has, counts only on `device`.
  std::optional<Stream> find(const void* handle, DeviceId device) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    for (const Entry& entry : entries_) {
      if (entry.handle != handle && entry.stream.get() != handle) continue;
      if (entry.stream.device() == device || !ref(entry.stream).special()) return entry.stream;
    }
    return std::nullopt;
  }

  /// Returns the streams that belong to no session. Any of them may be in the options of a run, which no hook
  /// can read. They stay valid as long as the plugin.
  std::vector<Stream> of_application(DeviceId device) {
    std::vector<Stream> found;
    const std::lock_guard<std::mutex> lock{mutex_};
    for (const Entry& entry : entries_) {
      if (entry.of_application && entry.stream.device() == device) found.push_back(entry.stream);
    }
    return found;
  }

 private:
  struct Entry {
    const void* wrapper;
    const void* handle;  ///< As the host knows it.
    Stream stream;
    bool of_application;
  };

  auto find_wrapper(const void* wrapper) noexcept {
    return std::find_if(entries_.begin(), entries_.end(),
                        [&](const Entry& entry) { return entry.wrapper == wrapper; });
  }

  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
