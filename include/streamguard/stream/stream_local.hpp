#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "streamguard/stream/detail/local_values.hpp"
#include "streamguard/stream/release_queue.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// State for each stream that is made when it is first asked for, such as a BLAS handle with its workspace.
///
/// A cache that records a stream uses that stream's value, and launches the graph only on that stream; the
/// same key on another stream gets another graph. Any other capturing stream, such as a fork or a recorder's,
/// gets a value that belongs to its graph alone. If the library records the capture, that value lives as long
/// as the graph, and may then serve a later recording. Otherwise it lives until `release_captures`.
///
/// Of the threads that share a stream, one uses its value at a time: a body or a Run that has asked for the
/// value keeps the others' `get` and replays waiting until it ends.
///
/// Closing the StreamLocal destroys the values once no graph has any of them. Closing does not wait for the
/// streams, so first wait for or erase those that are still busy. All members but `close` are thread-safe.
template <class Runtime, class T>
class StreamLocal : public detail::Handle<detail::StreamLocalState<Runtime>>, detail::MoveOnly {
  using Base = detail::Handle<detail::StreamLocalState<Runtime>>;

 public:
  /// The most values that a StreamLocal keeps for streams, and for captures that the library does not record.
  static constexpr std::size_t capacity = 1024;

  /// `make(BorrowedStream)` returns a T or a `Result<T>`. It is called with the device selected, and outside
  /// any recording of the library, so it may block, and what it queues runs once. `queue` lets the
  /// StreamLocal find the recordings that another plugin begins with that queue.
  template <class Make>
  static Result<StreamLocal> create(DeviceId device, Make make,
                                    const std::optional<ReleaseQueue<Runtime>>& queue = {}) {
    auto shared = detail::queue_for<Runtime>(device, queue);
    if (!shared) return shared.error();
    const auto erased = [kept = detail::share<Make>(std::move(make)),
                         weak = std::weak_ptr<detail::QueueState<Runtime>>{*shared}](
                            BorrowedStream<Runtime> stream) -> Result<std::shared_ptr<void>> {
      // The values of streams that are gone make room for this one.
      if (const auto releasing = weak.lock()) detail::report<Runtime>(detail::collect(releasing));
      if constexpr (std::is_same_v<decltype((*kept)(stream)), T>) {
        return std::shared_ptr<void>{new T((*kept)(stream))};
      } else {
        Result<T> made = (*kept)(stream);
        if (!made) return made.error();
        return std::shared_ptr<void>{new T(*std::move(made))};
      }
    };
    auto values = detail::share_state(new Values{device, erased, capacity, (*shared)->recordings});
    return StreamLocal{detail::share_state(new State{*std::move(shared), std::move(values)})};
  }

  /// Returns the stream's value. Ask again in each call of a body: the value may be a different one while the
  /// body is recorded. Fails with the error of `make`, or with `limit_exceeded`.
  ///
  /// A recording pauses while a value is made. It cannot pause on another thread or a raw fork, or once it
  /// holds an event or a stream-ordered allocation, and then fails if making the value queues work. So ask
  /// early in a body. For a new value of a fork or of a recorder's stream, the call waits for the work that
  /// making it has queued.
  Result<T*> get(BorrowedStream<Runtime> stream) const {
    if (!state_) return closed();
    void* value = nullptr;
    STREAMGUARD_TRY(state_->values->get(detail::ref(stream), value));
    return static_cast<T*>(value);
  }

  /// Forgets the stream's value, and destroys it once the stream's work so far is done. An OwnedStream or a
  /// thread that ends does this by itself, so call it before you destroy any other stream. The call is
  /// refused while the stream captures.
  Status erase(BorrowedStream<Runtime> view) const {
    if (!state_) return closed();
    const auto stream = detail::ref(view);
    const auto state = hold();
    detail::StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(stream, state->device(), "the StreamLocal",
                                detail::CallRules{"erase the state of"}.outside_capture()));
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(stream.identify(identity));
    detail::Resources value(1);
    value.front() = state->values->take(identity);
    return value.front() ? state->queue->release_or_wait(stream, value) : Status{};
  }

  /// Says that the graphs of all the captures that the library did not record will never run again, and
  /// destroys their values.
  Status release_captures() const noexcept { return state_ ? hold()->values->release_captures() : closed(); }

 private:
  using Values = detail::LocalValues<Runtime>;

  using State = detail::StreamLocalState<Runtime>;
  using Base::closed;
  using Base::hold;
  using Base::state_;

  explicit StreamLocal(std::shared_ptr<State> state) noexcept : Base("StreamLocal", std::move(state)) {}
};

STREAMGUARD_END_NAMESPACE
