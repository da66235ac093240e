#pragma once

#include <cstddef>
#include <string_view>

#include "streamguard/core/detail/deadline.hpp"
#include "streamguard/stream/detail/sequence.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

template <class Runtime>
class QueueState;

template <class Runtime>
struct Instance;

/// One launch of a plan. The stream is not capturing, and its device is current.
template <class Runtime>
struct Launch {
  StreamRef<Runtime> stream;
  const QueueState<Runtime>& queue;
  Deadline deadline;
  /// The launch's place among the users of undeclared memory, which it leaves during each step, or null.
  InSequences<Runtime>* memory = nullptr;
  /// With a deadline, repeats record this event periodically, and count the nodes that they queue behind it.
  typename Runtime::Event repeat_event = nullptr;
  std::size_t repeated_nodes = 0;
  bool in_step = false;  ///< Whether a step on the host caused the error of a failed launch.
};

/// What the host does between two stages of a launch.
template <class Runtime>
class HostStep {
 public:
  HostStep() = default;
  HostStep(const HostStep&) = delete;
  HostStep& operator=(const HostStep&) = delete;
  virtual ~HostStep() = default;

  /// Runs the step. All earlier work has been queued on the stream.
  virtual Status run(Launch<Runtime>& launch) = 0;

  /// Returns the bytes of a user's function object, which hold what it has captured by value.
  [[nodiscard]] virtual std::string_view bytes() const noexcept { return {}; }

  /// Returns one of the instances that the step launches, or null past the last of them.
  [[nodiscard]] virtual Instance<Runtime>* inner(std::size_t /*index*/) noexcept { return nullptr; }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
