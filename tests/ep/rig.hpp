// What the provider's tests share: a provider in either mode, and ways to show who waits and what is freed.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "support/api.hpp"
#include "support/buffer.hpp"
#include "support/devices.hpp"
#include "support/gate.hpp"
#include "support/kernels.hpp"
#include "support/must.hpp"
#include "support/threads.hpp"

namespace test::ep {

using Errc = sg::Errc;
using Sync = sg::Sync;
using Stream = GPU(Stream_t);
using Body = std::function<sg::Status(sg::BorrowedStream)>;

enum class Mode { user_stream, own_streams };
inline constexpr std::array modes{Mode::user_stream, Mode::own_streams};

inline const char* name(Mode mode) { return mode == Mode::user_stream ? "user stream" : "own streams"; }

/// Where there are two GPUs, not the one that a thread starts on.
inline int provider_device() { return device_count() > 1 ? 1 : 0; }

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

inline sg::OwnedStream new_stream(int device = provider_device()) {
  return must(sg::OwnedStream::create(sg::DeviceId{device}, test::apart_from_graphs()));
}

/// A provider that records a graph id in its first run.
inline sg::ProviderConfig no_warmup() {
  sg::ProviderConfig config;
  config.graphs.warmups = 0;
  return config;
}

/// A provider that records a graph id in its second run.
inline sg::ProviderConfig one_warmup() {
  sg::ProviderConfig config;
  config.graphs.warmups = 1;
  return config;
}

/// The same provider, but one that keeps a graph after its first recording.
inline sg::ProviderConfig hasty(sg::ProviderConfig config) {
  config.graphs.checks.confirm_keys = false;
  return config;
}

/// Queues `*counter += by` from a thread on any device.
inline sg::Status queue_add(sg::BorrowedStream stream, int* counter, int by) {
  const sg::ScopedDevice guard{stream.device()};
  return guard.status().ok() ? sg::check(launch(stream.get(), add, counter, by)) : guard.status();
}

inline void hold(const Gate& gate, sg::BorrowedStream stream) {
  const sg::ScopedDevice guard{stream.device()};
  gate.hold(stream.get());
}

/// A launch whose error is left in the last-error slot, as that of `kernel<<<...>>>` is.
inline void launch_badly(sg::BorrowedStream stream) {
  const tap::Fault fault{"LaunchKernel", 1, tap::error::invalid_value};
  static_cast<void>(launch(stream.get(), noop));
}

/// A provider, a counter on its device, and a stream of the user's, which only Mode::user_stream hands over.
struct Rig {
  explicit Rig(Mode mode, const sg::ProviderConfig& config = {}, int on = provider_device())
      : device{on},
        counter{on},
        user{new_stream(on)},
        provider{must(sg::ProviderStreams::create(
            mode == Mode::user_stream ? sg::ProviderOptions{device, user.get()} : sg::ProviderOptions{device},
            config))} {}

  /// A body that adds to the counter, and counts its own calls.
  Body adding(int by) {
    return [this, by](sg::BorrowedStream stream) {
      ++body_calls;
      return queue_add(stream, counter.data(), by);
    };
  }

  sg::Status run(const Body& body, Sync sync) const {
    auto run = provider.begin_run();
    if (!run) return run.error();
    static_cast<void>(run->launch(body));
    return run->end(sync);
  }

  sg::Status run_graph(const sg::GraphKey& key, const Body& body, Sync sync) const {
    auto run = provider.begin_run();
    if (!run) return run.error();
    static_cast<void>(run->launch_graph(key, body));
    return run->end(sync);
  }

  /// The stream that the next run gets, while no more than one has been open at a time.
  [[nodiscard]] sg::BorrowedStream next_stream() const {
    const sg::RunStream stream = must(provider.acquire());
    return stream.stream();
  }

  sg::DeviceId device;
  Buffer<int> counter;
  sg::OwnedStream user;
  sg::ProviderStreams provider;
  std::atomic<int> body_calls{0};
};

/// Opens `gate` once some thread enters the runtime call `wait`, with `handle` if that is given. True if
/// `call` made that call and returned only afterwards.
inline bool blocks_in(std::string_view wait, const void* handle, const Gate& gate,
                      const std::function<sg::Status()>& call) {
  const tap::Log log;
  bool entered = false;
  std::thread opener{[&] {
    entered = handle != nullptr ? log.wait_for(wait, handle) : log.wait_for(wait);
    gate.open();
  }};
  const sg::Status status = call();
  const bool was_open = gate.is_open();
  opener.join();
  CHECK_OK(status);
  return entered && was_open && !gate.expired();
}

/// Runs `work(0)` to `work(count - 1)` at once, and checks their results afterwards.
inline void on_threads(std::size_t count, const std::function<sg::Status(std::size_t)>& work) {
  std::vector<sg::Status> results(count);
  test::in_threads(static_cast<int>(count), [&](int index) {
    const auto i = static_cast<std::size_t>(index);
    results[i] = work(i);
  });
  for (const sg::Status& result : results) CHECK_OK(result);
}

/// An object that adds one to `freed` when it goes.
inline std::shared_ptr<int> counted(std::atomic<int>& freed) {
  return {new int{0}, [&freed](const int* object) {
            delete object;
            ++freed;
          }};
}

/// The message of the only report since the last call.
inline std::string only_report() {
  const auto reports = take_reports();
  REQUIRE(reports.size() == 1);
  return reports.front().message();
}

}  // namespace test::ep
