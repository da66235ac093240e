// What the tests of memory share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "stream/helpers.hpp"
#include "support/allocations.hpp"
#include "support/messages.hpp"
#include "support/setting.hpp"
#include "support/threads.hpp"

namespace test::memory {

using View = sg::BorrowedStream;
using Errc = sg::Errc;
using Body = std::function<void(sg::Recording&)>;

inline constexpr std::size_t mib = std::size_t{1} << 20U;

struct Span {
  Span(const void* start, std::size_t bytes)
      : begin{reinterpret_cast<std::uintptr_t>(start)}, end{begin + bytes} {}
  [[nodiscard]] bool overlaps(const Span& other) const { return begin < other.end && other.begin < end; }

  std::uintptr_t begin;
  std::uintptr_t end;
};

/// Older releases of HIP have the calls for virtual memory, but a pool refuses to grow in place there.
#define NEED_MAPPING() \
  if (!test::can_map_memory()) SKIP("a pool cannot grow in place on this runtime")

/// With STREAMGUARD_TEST_OTHER_GROWTH=1 a pool that leaves the choice open grows in the way that is not the
/// runtime's default.
inline sg::MemoryPoolOptions with_growth(sg::MemoryPoolOptions options) {
  if (!options.grows_in_place && options.kind == sg::MemoryKind::device && !options.source.allocate &&
      options.limit == SIZE_MAX && setting("STREAMGUARD_TEST_OTHER_GROWTH", 0) == 1)
    options.grows_in_place = !is_cuda && can_map_memory();
  return options;
}

/// Closing the pool waits for the device, so declare gates after this.
struct Scene {
  explicit Scene(const sg::MemoryPoolOptions& options = {})
      : pool{must(sg::MemoryPool::create(gpu0, with_growth(options), recorder.release_queue()))},
        grows_in_place{with_growth(options).grows_in_place.value_or(is_cuda)} {}

  [[nodiscard]] void* get(View stream, std::size_t bytes, Where where = Where{}) const {
    return must(pool.allocate(stream, bytes), where);
  }

  /// Allocates a block and frees it.
  void* touch(View stream, std::size_t bytes, Where where = Where{}) const {
    void* block = get(stream, bytes, where);
    must(pool.free(stream, block), where);
    return block;
  }

  [[nodiscard]] sg::Result<sg::Graph> record(const Body& body) const {
    sg::RecordOptions options;
    options.allow_empty = true;
    return recorder.record(body, options);
  }

  /// What is still reserved once all that is idle has gone back.
  [[nodiscard]] std::size_t pinned_down() const {
    must(recorder.release_queue().drain());
    must(pool.trim());
    return pool.stats().reserved;
  }

  Buffer<int> words{0, 8};
  sg::OwnedStream first = make_stream();
  sg::OwnedStream second = make_stream();
  View a = first.borrow();
  View b = second.borrow();
  sg::GraphRecorder recorder = must(sg::GraphRecorder::create(gpu0));
  sg::MemoryPool pool;
  bool grows_in_place;
};

inline sg::MemoryPoolOptions pinned() { return {sg::MemoryKind::pinned}; }
inline sg::MemoryPoolOptions limited(std::size_t bytes) { return {sg::MemoryKind::device, bytes}; }

inline sg::MemoryPoolOptions in_place(bool yes = true) {
  sg::MemoryPoolOptions options;
  options.grows_in_place = yes;
  return options;
}
inline sg::MemoryPoolOptions in_segments() { return in_place(false); }

inline sg::MemoryPoolOptions sharing() {
  sg::MemoryPoolOptions options;
  options.graphs_share_scratch = true;
  return options;
}

/// Queues `*to = 1 + *from`.
inline void pass_on(View stream, void* to, const void* from) {
  on(stream.device(), [&] {
    must(launch(stream.get(), sum_predecessors, static_cast<int*>(to), static_cast<const int*>(from), nullptr,
                nullptr, nullptr));
  });
}

}  // namespace test::memory
