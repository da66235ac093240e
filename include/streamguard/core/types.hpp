#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// A device's ordinal. The ordinal is checked where it is used, not here.
class DeviceId {
 public:
  /// The runtime's number for the device, from 0.
  constexpr explicit DeviceId(int value) noexcept : value_(value) {}
  /// The runtime's number for the device.
  [[nodiscard]] constexpr int value() const noexcept { return value_; }

  /// Whether both ids name one device.
  friend constexpr bool operator==(DeviceId a, DeviceId b) noexcept { return a.value_ == b.value_; }
  friend constexpr bool operator!=(DeviceId a, DeviceId b) noexcept { return a.value_ != b.value_; }

 private:
  int value_;
};

/// `low` and `high` are the ends of whatever range the device has. `Priority{n}` asks for the runtime's own
/// level n (smaller is more urgent) and is clamped to that range.
enum class Priority : int { high = INT_MIN, normal = 0, low = INT_MAX };

/// Whether the host waits for the work.
enum class Sync : bool { no = false, yes = true };

/// A blocking stream is ordered with its device's null stream; a non-blocking stream is not.
enum class StreamFlags { non_blocking, blocking };

/// How a stream is created.
struct StreamOptions {
  StreamFlags flags = StreamFlags::non_blocking;  ///< Whether the stream is ordered with the null stream.
  Priority priority = Priority::normal;           ///< How urgent the stream's work is.
};

/// Whose unsafe calls (allocation, synchronous copies) break a capture: this thread's, any thread's, or
/// nobody's. Only a relaxed capture may end on another thread than it began on.
enum class CaptureMode { this_thread, global, relaxed };

namespace detail {

struct PriorityRange {
  int least = 0;
  int greatest = 0;

  [[nodiscard]] constexpr int clamp(Priority priority) const noexcept {
    const int level = static_cast<int>(priority);
    if (level > least) return least;
    return level < greatest ? greatest : level;
  }
};

enum class CaptureState {
  none,
  active,
  invalidated,
  /// The null stream, while a blocking stream captures. Any use of the null stream would break that capture.
  blocked,
};

/// The graph that a stream captures into, null if none, and the nodes that its next operation follows.
template <class Graph, class Node>
struct OpenCapture {
  Graph graph = nullptr;
  const Node* tips = nullptr;
  std::size_t tip_count = 0;
  unsigned long long id = 0;
};

struct Memset {
  void* to = nullptr;
  std::uint32_t pattern = 0;
  unsigned element_bytes = 1;
  std::size_t count = 0;
};

/// Where an address lies.
struct MemoryPlace {
  enum class Kind { pageable, pinned, managed, device } kind = Kind::pageable;
  int device = -1;  ///< The device that owns device memory.
  /// The host's address of pinned memory on HIP, where a device may know the memory by another address.
  void* on_host = nullptr;

  [[nodiscard]] bool is_on(DeviceId id) const noexcept {
    return kind == Kind::device && device == id.value();
  }
};

/// What a look at a stream has shown.
struct Activity {
  bool is_known = false;
  bool is_busy = false;
  bool has_flushed = false;  ///< Whether the look seems to have found work that nobody had waited for.

  [[nodiscard]] bool is_idle() const noexcept { return is_known && !is_busy; }
};

}  // namespace detail

STREAMGUARD_END_NAMESPACE
