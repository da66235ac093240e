// What the tests of the graph layer share.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "support/allocations.hpp"
#include "support/api.hpp"
#include "support/buffer.hpp"
#include "support/devices.hpp"
#include "support/gate.hpp"
#include "support/kernels.hpp"
#include "support/messages.hpp"
#include "support/must.hpp"
#include "support/raw_capture.hpp"
#include "support/threads.hpp"

namespace graph_test {

using streamguard::CaptureMode;
using streamguard::DeviceId;
using streamguard::Errc;
using streamguard::GraphKey;
using streamguard::GraphUpdate;
using streamguard::Result;
using streamguard::Status;
using test::address_of;
using test::code;
using test::current_device;
using test::gpu0;
using test::gpu1;
using test::mentions;
using test::must;
using test::on_new_thread;
using test::RawCapture;

using Body = std::function<Status(sg::Recording&)>;
using Ints = test::Buffer<int>;

/// Whether the runtime is a HIP older than major * 100 + minor.
inline bool hip_before(int version) {
  static const int loaded = test::runtime_version();
  return !test::is_cuda && loaded < version;
}

/// What an update to a recording of the same shape is on this runtime.
inline GraphUpdate same_shape_update() {
  return must(sg::graph_capabilities()).recording_updates ? GraphUpdate::in_place : GraphUpdate::rebuilt;
}

inline void add_on(sg::BorrowedStream stream, int* cell, int by) {
  must(test::launch(stream.get(), test::add, cell, by));
}
inline void mul_on(sg::BorrowedStream stream, int* cell, int by) {
  must(test::launch(stream.get(), test::mul, cell, by));
}

/// Makes a body of a step that cannot fail.
inline Body doing(std::function<void(sg::BorrowedStream)> step) {
  return [step = std::move(step)](sg::Recording& recording) {
    step(recording.stream());
    return Status{};
  };
}

/// A chain of `nodes` kernels, each of which adds `by`.
inline Body adding(int* cell, int by, int nodes = 1) {
  return doing([=](sg::BorrowedStream stream) {
    for (int i = 0; i < nodes; ++i) add_on(stream, cell, by);
  });
}

/// The same for threads that launch at once: HIP 5 mixes up a raw launch's arguments with a graph's.
inline Body adding_safely(int* cell, int by, int nodes = 1) {
  return doing([=](sg::BorrowedStream stream) {
    for (int i = 0; i < nodes; ++i) must(sg::Kernel{test::add, {}, cell, by}.launch(stream));
  });
}

/// cells[0] += by; then cells[1] += by beside cells[2] += by; then cells[3] += by.
inline Body diamond(int* cells, int by = 1) {
  return [=](sg::Recording& recording) {
    add_on(recording.stream(), cells, by);
    const auto side = must(recording.fork());
    add_on(recording.stream(), cells + 1, by);
    add_on(side, cells + 2, by);
    must(recording.join(side));
    add_on(recording.stream(), cells + 3, by);
    return Status{};
  };
}

/// Allocation is the one call that every runtime refuses inside a capture.
inline GPU(Error_t) forbidden_call() {
  void* memory = nullptr;
  const GPU(Error_t) error = GPU(Malloc)(&memory, 8);
  return error == GPU(Success) ? GPU(Free)(memory) : error;
}

/// Leaves an error in the last-error slot, as a bad `<<<>>>` does.
inline void bad_launch(sg::BorrowedStream stream) {
  static_cast<void>(test::launch(stream.get(), test::Shape{{1}, {4096}}, test::noop));
}

/// Counts its destructions.
class Witness {
 public:
  explicit Witness(int& freed) : freed_{freed} {}
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness() { ++freed_; }

 private:
  int& freed_;
};

/// `work`, with a Witness attached.
inline Body attaching(int& freed, Body work) {
  return [&freed, work = std::move(work)](sg::Recording& recording) {
    must(recording.attach(std::make_unique<Witness>(freed)));
    return work(recording);
  };
}

/// The counters that are not zero, as in "hits 2, records 1".
inline std::string counted(const sg::GraphCache& cache) {
  const sg::GraphCacheCounters c = cache.counters();
  const std::pair<const char*, std::uint64_t> all[] = {
      {"hits", c.hits},         {"warmups", c.warmups}, {"records", c.records},    {"fallbacks", c.fallbacks},
      {"bypasses", c.bypasses}, {"updates", c.updates}, {"evictions", c.evictions}};
  std::string text;
  for (const auto& [name, count] : all) {
    if (count > 0) text += (text.empty() ? "" : ", ") + (name + (" " + std::to_string(count)));
  }
  return text;
}

/// `work`, which notes each call as 'e' for eager or 'c' for captured.
inline Body noting(std::string& calls, Body work) {
  return [&calls, work = std::move(work)](sg::Recording& recording) {
    calls += must(recording.stream().is_capturing()) ? 'c' : 'e';
    return work(recording);
  };
}

// Raw captures

using Node = GPU(GraphNode_t);

inline test::Runtime::CaptureInfo capture_of(sg::BorrowedStream stream) {
  test::Runtime::CaptureInfo capture;
  must(test::Runtime::open_capture(stream.get(), capture));
  return capture;
}

/// The stream's next captured operation follows exactly these nodes.
inline void continue_after(sg::BorrowedStream stream, std::vector<Node> nodes) {
#if defined(STREAMGUARD_TEST_CUDA)
  must(test::Runtime::Graphs::continue_after(stream.get(), nodes.data(), nodes.size()));
#else
  must(hipStreamUpdateCaptureDependencies(stream.get(), nodes.data(), nodes.size(),
                                          hipStreamSetCaptureDependencies));
#endif
}

/// Some memory, two streams and a recorder on one device.
struct Rig {
  explicit Rig(DeviceId id = gpu0)
      : cells{id.value(), 8},
        owner{must(sg::OwnedStream::create(id))},
        other_owner{must(sg::OwnedStream::create(id))},
        recorder{must(sg::GraphRecorder::create(id))} {
    if (test::is_cuda) test::preload_kernels();
  }

  [[nodiscard]] sg::Graph record(const Body& body) const { return must(recorder.record(body)); }
  GraphUpdate update(sg::Graph& graph, const Body& body) const { return must(recorder.update(graph, body)); }

  [[nodiscard]] sg::GraphCache cache(std::size_t warmups, std::size_t capacity = 8,
                                     bool verify = false) const {
    sg::GraphCacheOptions options;
    options.capacity = capacity;
    options.warmups = warmups;
    options.verify = verify;
    return must(sg::GraphCache::create(recorder.device(), options, queue));
  }

  /// A cache with no warm-up that skips a body after its first recording.
  [[nodiscard]] sg::GraphCache hasty_cache(std::size_t capacity = 8) const {
    sg::GraphCacheOptions options{capacity, 0};
    options.checks.confirm_keys = false;
    return must(sg::GraphCache::create(recorder.device(), options, queue));
  }

  /// The first cell, once the stream is done.
  [[nodiscard]] int result() const {
    must(stream.sync());
    return cells[0];
  }
  /// The same after one call of a cache.
  int run(const sg::GraphCache& cache, const GraphKey& key, const Body& body) const {
    must(cache.run(key, stream, body));
    return result();
  }

  int run(const sg::Graph& graph) const {
    must(graph.launch(stream));
    return result();
  }

  /// Whether the stream runs work, and both it and the recorder's own stream can be captured.
  [[nodiscard]] bool still_works() const {
    const int before = result();
    add_on(stream, cell, 1);
    run(record(adding(cell, 10)));
    auto capture = must(recorder.begin(stream));
    add_on(stream, cell, 100);
    return run(must(capture.end())) == before + 111;
  }

  Ints cells;
  int* cell = cells.data();
  sg::OwnedStream owner;
  sg::OwnedStream other_owner;
  sg::BorrowedStream stream = owner.borrow();
  sg::BorrowedStream other = other_owner.borrow();
  sg::GraphRecorder recorder;
  sg::ReleaseQueue queue = recorder.release_queue();
};

}  // namespace graph_test
