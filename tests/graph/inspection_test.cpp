// Recordings that would replay wrongly: a cache stays eager, and a recorder refuses or tells.
#include "helpers.hpp"
#include "support/known_leak.hpp"

namespace graph_test {
namespace {

/// Calls a cache four times with a body that adds 1, and gives the reason why it stayed eager.
Status reason_to_stay_eager(const Rig& rig, const Body& body, const sg::RecordOptions& options = {}) {
  const auto cache = must(sg::GraphCache::create(gpu0, {1, 1, true, options}));
  std::vector<int> added(4);
  const int before = rig.result();
  for (int& sum : added) sum = rig.run(cache, GraphKey{}, body) - before;
  Status reason = cache.fallback_reason(GraphKey{});
  CHECK(added == std::vector{1, 2, 3, 4});
  CHECK(cache.is_recorded(GraphKey{}) == reason.ok());
  CHECK(cache.counters().fallbacks == (reason.ok() ? 0 : 3));
  return reason;
}

GPU_TEST("A pitched copy that is marked as one between devices replays with pinned memory at either end") {
  const Rig rig;
  void* memory = nullptr;
  must(test::pinned_alloc(&memory, 64));
  const std::shared_ptr<void> keep{memory, test::pinned_free};
  int* const pinned = static_cast<int*>(memory);
  for (const auto& ends : {std::pair{pinned, rig.cell}, {rig.cell, pinned}, {pinned + 8, pinned}}) {
    int* const to = ends.first;
    int* const from = ends.second;
    for (const std::size_t rows : {1U, 2U}) {
      CAPTURE(to == rig.cell, from == rig.cell, rows);
      const auto graph = rig.record([&](sg::Recording& recording) {
        add_on(recording.stream(), from, 1);
        must(GPU(Memcpy2DAsync)(to, 16, from, 8, 4, rows, GPU(MemcpyDeviceToDevice),
                                recording.stream().get()));
        add_on(recording.stream(), to, 1);
        return Status{};
      });
      *to = 0;
      *from = 10;
      rig.run(graph);
      CHECK(std::pair{*from, *to} == std::pair{11, 12});
    }
  }
}

GPU_TEST("A pitched copy within another device is not kept") {
  if (test::is_cuda || test::device_count() < 2) SKIP("needs two GPUs under HIP");
  const Rig rig;
  const Ints other{1, 16};
  for (const std::size_t rows : {1U, 2U}) {
    const auto graph = rig.recorder.record([&](sg::BorrowedStream stream) {
      return sg::check(
          GPU(Memcpy2DAsync)(&other[8], 16, &other[0], 8, 4, rows, GPU(MemcpyDeviceToDevice), stream.get()));
    });
    CHECK((graph ? graph->check_replay() : graph.error()).code() == Errc::not_replayable);
  }
}

GPU_TEST(
    "A copy with pageable memory keeps a key eager and is refused in a graph unless accepted, and pinned "
    "memory does not") {
  const Rig rig;
  void* pinned = nullptr;
  must(test::pinned_alloc(&pinned, 64));
  const std::shared_ptr<void> keep{pinned, test::pinned_free};
  std::vector<int> pageable(16);
  enum Form { upload, download, rows, on_fork, nested, after_step, between_hosts };
  for (const Form form : {upload, download, rows, on_fork, nested, after_step, between_hosts}) {
    for (void* host : {static_cast<void*>(pageable.data()), pinned}) {
      CAPTURE(form, host == pinned);
      const Body copying = [&](sg::Recording& recording) {
        if (form == after_step) must(recording.eager([](sg::BorrowedStream) {}));
        const auto on = form == on_fork ? must(recording.fork()) : recording.stream();
        void* other =
            form == between_hosts ? static_cast<char*>(pinned) + 32 : static_cast<void*>(rig.cell + 4);
        add_on(recording.stream(), rig.cell, 1);
        must(form == rows ? GPU(Memcpy2DAsync)(other, 8, host, 16, 4, 2, GPU(MemcpyHostToDevice), on.get())
             : form == download ? GPU(MemcpyAsync)(host, other, 8, GPU(MemcpyDefault), on.get())
                                : GPU(MemcpyAsync)(other, host, 8, GPU(MemcpyDefault), on.get()));
        return Status{};
      };
      CHECK(rig.recorder.record(copying).has_value() == (host == pinned));
      sg::RecordOptions options;
      options.accept.pageable_memory = true;
      const auto graph = must(rig.recorder.record(copying, options));
      const Body nesting = [&](sg::Recording& recording) { return graph.launch(recording.stream()); };
      for (const Status& reason :
           {graph.check_replay(), reason_to_stay_eager(rig, form == nested ? nesting : copying)}) {
        CHECK(reason.code() == (host == pinned ? Errc::ok : Errc::not_replayable));
        CHECK(mentions(reason, (form == download ? "writes" : "reads") +
                                   std::string{" pageable host memory at "} + address_of(host)) ==
              (host != pinned));
      }
    }
  }
}

GPU_TEST("A provider's upload from a temporary gives the same value in every run") {
  const Rig rig;
  const auto provider = must(sg::ProviderStreams::create(must(sg::ProviderOptions::parse({}))));
  for (int step = 1; step <= 5; ++step) {
    auto run = provider.begin_run();
    must(run.error());
    must(run->launch_graph(GraphKey{1}, doing([&](sg::BorrowedStream) {
                             const std::vector<int> temporary(4, step);
                             must(run->copy_async(rig.cell, temporary.data(), 16));
                           })));
    must(run->end(sg::Sync::yes));
    CHECK(rig.cells[3] == step);
  }
  CHECK(mentions(provider.fallback_reason(GraphKey{1}), "pageable"));
}

GPU_TEST("Another GPU's work runs on that GPU in every call") {
  NEED_GPUS(2);
  NEED_VIRTUAL_GPUS();
  const Rig rig;
  const Rig remote{gpu1};
  const auto near_events = must(sg::EventPool::create(gpu0));
  const auto far_events = must(sg::EventPool::create(gpu1));
  const auto side = remote.stream;
  enum Form { kernel, kernel_beside_work, kernel_first, fill, copy };
  for (const Form form : {kernel, kernel_beside_work, kernel_first, fill, copy}) {
    CAPTURE(form);
    const sg::Kernel where{test::report_device, {}, remote.cell};
    const Body body = [&](sg::Recording& recording) {
      const auto on = recording.stream();
      if (form != kernel_first) add_on(on, rig.cell + 2, 1);
      STREAMGUARD_TRY(near_events.wait(side, on));
      if (form == kernel_beside_work) add_on(on, rig.cell + 2, 1);
      STREAMGUARD_TRY(form == fill   ? side.fill(remote.cell, 1U, 2)
                      : form == copy ? side.copy(remote.cell, remote.cell + 2, 4)
                                     : where.launch(side));
      STREAMGUARD_TRY(far_events.wait(on, side));
      // The value that the other GPU left is used up, so it has to be 1 in each call.
      must(test::launch(on.get(), test::add, remote.cell, -1));
      must(test::launch(on.get(), test::sum_predecessors, rig.cell, rig.cell, remote.cell, nullptr, nullptr));
      return Status{};
    };
    remote.cells[2] = 1;
    const Errc expected = test::Runtime::forks_leave_capture() ? Errc::not_replayable : Errc::unsupported;
    CHECK(reason_to_stay_eager(rig, body).code() == expected);
    CHECK(code(rig.recorder.record(body)) == expected);
    sg::RecordOptions options;
    options.accept.other_devices = true;
    const auto graph = rig.recorder.record(body, options);
    CHECK(graph.has_value() == (form >= fill && expected == Errc::not_replayable));
    CHECK((graph ? graph->check_replay().code() : code(graph)) == expected);
  }

  const Body far_fill = doing([&](sg::BorrowedStream stream) {
    add_on(stream, rig.cell, 1);
    must(GPU(MemsetAsync)(remote.cell, 0, 8, stream.get()));
  });
  CHECK(mentions(reason_to_stay_eager(rig, far_fill), "work of device 1"));

  const RawCapture raw{rig.stream.get()};
  CHECK(near_events.wait(side, rig.stream).code() == Errc::not_replayable);
}

GPU_TEST(
    "Stream-ordered allocations are replayed only if they pair up and the runtime is trusted with them") {
  if (hip_before(505)) SKIP("this runtime has no allocation nodes");
  const Rig rig;
  std::vector<void*> kept;
  bool frees = true;
  const Body body = doing([&](sg::BorrowedStream stream) {
    void* memory = nullptr;
    const tap::Untracked untracked;  // One that is captured and never launched takes no memory.
    must(GPU(MallocAsync)(&memory, 256, stream.get()));
    must(test::launch(stream.get(), test::set, static_cast<int*>(memory), 0));
    must(stream.copy(rig.cell + 1, memory, 4));
    must(test::launch(stream.get(), test::sum_predecessors, rig.cell, rig.cell, rig.cell + 1, nullptr,
                      nullptr));
    if (frees) must(GPU(FreeAsync)(memory, stream.get()));
    if (!frees && !must(stream.is_capturing())) kept.push_back(memory);
  });
  CHECK(reason_to_stay_eager(rig, body).ok() == must(sg::graph_capabilities()).allocations);
  const sg::RecordOptions baseline{CaptureMode::this_thread, false, sg::GraphCapabilities{}};
  CHECK(mentions(reason_to_stay_eager(rig, body, baseline), "stream-ordered allocations"));
  frees = false;
  const test::KnownLeak known;  // HIP 7.2 never releases what such a launch allocates.
  CHECK(mentions(reason_to_stay_eager(rig, body), "do not pair up"));
  for (void* memory : kept) must(GPU(FreeAsync)(memory, rig.stream.get()));
  must(rig.stream.sync());
}

}  // namespace
}  // namespace graph_test
