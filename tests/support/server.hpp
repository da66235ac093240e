// A server, for the soak in the tests and in the benchmarks. Each has its own `sg`, which it declares first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <stdexcept>

#include "threads.hpp"
#include "user_stream.hpp"

namespace test {

/// Serves conversations, two at a time, each on a thread and a stream of its own. The stream is an owned one,
/// a raw one or the thread's own. The shapes grow from request to request, and start anew with a
/// conversation. Nobody trims the pools, publishes frees or erases keys.
class Server {
 public:
  static constexpr int requests_in_a_round = 50;

  /// The largest request needs 24 MiB.
  Server(std::size_t limit, std::size_t graph_bytes)
      : pool{sg::MemoryPool::create(device, {sg::MemoryKind::device, limit}).or_throw()},
        cache{sg::GraphCache::create(device, within(graph_bytes)).or_throw()} {}

  /// Throws if a request fails or has a wrong answer.
  void serve_round() {
    ++rounds_;
    in_threads(2, [&](int index) {
      const unsigned number = 2 * rounds_ + static_cast<unsigned>(index);
      if (number % 3 == 0) {
        const auto owned = sg::OwnedStream::create(device).or_throw();
        converse(owned, number);
      } else if (number % 3 == 1) {
        const UserStream raw;
        converse(sg::StreamValidator{device}.validate(raw.handle).or_throw(), number);
      } else {
        converse(sg::BorrowedStream::per_thread(device), number);
      }
    });
  }

  const sg::DeviceId device{0};
  const sg::MemoryPool pool;
  const sg::MemoryPool pinned = sg::MemoryPool::create(device, {sg::MemoryKind::pinned}).or_throw();
  const sg::GraphCache cache;

 private:
  static constexpr std::size_t unit = std::size_t{128} << 10U;

  static sg::GraphCacheOptions within(std::size_t bytes) {
    sg::GraphCacheOptions options;
    options.max_bytes = bytes;
    // HIP 5.2 marks the work of a per-thread stream on the null stream.
    options.record.accept.escaped_work = !is_cuda && runtime_version() < 507;
    return options;
  }

  /// Passes the word at `state` through two temporaries, and back to the next word.
  sg::Status step(sg::BorrowedStream stream, std::uint32_t* state, std::size_t length) const {
    STREAMGUARD_TRY_ASSIGN(const auto wide, pool.make_buffer(stream, 2 * length * unit));
    STREAMGUARD_TRY_ASSIGN(const auto narrow, pool.make_buffer(stream, length * unit));
    STREAMGUARD_TRY(stream.copy(wide.data(), state, sizeof *state));
    STREAMGUARD_TRY(stream.copy(narrow.data(), wide.data(), sizeof *state));
    return stream.copy(state + 1, narrow.data(), sizeof *state);
  }

  void converse(sg::BorrowedStream stream, unsigned number) const {
    std::mt19937 random{number};
    const auto answer = pinned.make_buffer(stream, sizeof(std::uint32_t)).or_throw();
    const auto state = pool.make_buffer(stream, 2 * sizeof(std::uint32_t)).or_throw();
    auto* const words = state.data<std::uint32_t>();
    std::size_t length = 1 + random() % 56;
    for (int request = 0; request < requests_in_a_round / 2; ++request) {
      if (request % 6 == 5) length += 2;
      const auto token = static_cast<std::uint32_t>(random());
      pinned.upload(stream, words, &token, sizeof token).or_throw();
      const auto key = sg::GraphKey{static_cast<std::int64_t>(length)}.buffer(words, state.size());
      const auto body = [&](sg::BorrowedStream on) { return step(on, words, length); };
      (number % 5 == 0 ? cache.run(stream, body) : cache.run(key, stream, body)).or_throw();
      stream.copy(answer.data(), words + 1, sizeof token).or_throw();
      stream.sync().or_throw();
      if (*answer.data<std::uint32_t>() != token) throw std::runtime_error{"a request has a wrong answer"};
    }
  }

  unsigned rounds_ = 0;
};

}  // namespace test
