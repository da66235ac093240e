// The fault sweep over the provider, its runs, the allocator and notifications.
#include "robustness/sweep.hpp"

namespace robustness {
namespace {

/// With one stream, so that a slot that a failure lost makes the next run fail.
sg::ProviderStreams provider_of_one(const Trial& t, std::size_t warmups = 0) {
  return must(sg::ProviderStreams::create(sg::ProviderOptions{t.device}, {{}, 1, {4, warmups}}));
}

/// A whole run. The results of `work` are dropped, because the end has to return the first error again.
Status run_with(const sg::ProviderStreams& provider, const std::function<Status(sg::Run&)>& work) {
  auto run = provider.begin_run();
  STREAMGUARD_TRY(run.error());
  static_cast<void>(work(*run));
  return run->end(sg::Sync::yes);
}

/// Attempts a run that records key 1. A fallback to an eager run gives its reason in place of an error.
void attempt_graph_run(Trial& t, const std::function<Status(sg::Run&)>& work) {
  const auto provider = provider_of_one(t);
  Status status;
  static_cast<void>(t.attempt([&] {
    status = catching([&] { return run_with(provider, work); });
    return status.ok() ? provider.fallback_reason(sg::GraphKey{1}) : status;
  }));
  const int count = t.take_count();
  expect(count == 1 || (count == 0 && !status.ok()), "the work ran once, or not at all after an error");
  must(run_with(provider, work));
  expect(t.take_count() == 1, "the next run does the work once");
}

}  // namespace

GPU_TEST("A provider survives each failing call", "[faults]") {
  sweep("ProviderStreams::create", [](Trial& t) {
    t.attempt_and_repeat([&] { return sg::ProviderStreams::create({t.device, t.stream.get()}).error(); });
  });
  sweep("ProviderStreams::sync", [](Trial& t) {
    const auto provider = provider_of_one(t);
    must(must(provider.acquire()).launch(t.adder()));
    if (!t.attempt([&] { return provider.sync(); }).ok()) must(provider.sync());
    expect(*t.memory == 1, "the work is done");
  });
  sweep("ProviderStreams::sync_for", [](Trial& t) {
    const auto provider = provider_of_one(t);
    const auto stream = must(provider.acquire());
    t.attempt_timeout(stream.stream(), [&](auto timeout) { return provider.sync_for(timeout); });
  });
  sweep("end_run_for", [](Trial& t) {
    auto stream = must(provider_of_one(t).acquire(t.stream));
    t.attempt_timeout(t.stream, [&](auto timeout) { return stream.end_run_for(timeout); });
  });
  sweep("flush_for", [](Trial& t) {
    auto stream = must(provider_of_one(t).acquire());
    t.attempt_timeout(stream.stream(), [&](auto timeout) { return stream.flush_for(timeout); });
    static_cast<void>(stream.end_run(sg::Sync::no));
  });
  sweep("ProviderStreams::copy", [](Trial& t) {
    const auto provider = provider_of_one(t);
    t.memory[1] = 5;
    const auto copy = [&] { return provider.copy(&t.memory[2], &t.memory[1], sizeof(int)); };
    if (!t.attempt(copy).ok()) must(copy());
    expect(t.memory[2] == 5, "the copy is done");
  });
  sweep("ProviderStreams::replay", [](Trial& t) {
    const auto provider = provider_of_one(t);
    for (int i = 0; i < 2; ++i) must(must(provider.acquire()).launch_graph(sg::GraphKey{1}, t.adder()));
    t.take_count();
    const Status status = t.attempt([&] { return provider.replay(sg::GraphKey{1}, sg::Sync::yes); });
    const int count = t.take_count();
    expect(count == 1 || (count == 0 && !status.ok()), "the work ran once, or not at all after an error");
    expect(provider.has_graph(sg::GraphKey{1}) || t.failed_call() == "GraphLaunch",
           "only a graph that the runtime refused is dropped");
    must(must(provider.acquire()).launch_graph(sg::GraphKey{1}, t.adder()));
    expect(t.take_count() == 1, "the next run does the work once");
  });
  sweep("release_graph", [](Trial& t) {
    const auto provider = provider_of_one(t);
    must(must(provider.acquire()).launch_graph(sg::GraphKey{1}, t.branching_adder()));
    static_cast<void>(t.attempt([&] {
      expect(provider.release_graph(1), "the graph is found");
      return Status{};
    }));
    expect(provider.replay(sg::GraphKey{1}, sg::Sync::no).code() == Errc::not_found, "the graph is gone");
  });
  sweep_teardown("a provider", [](Trial& t) {
    std::optional provider{provider_of_one(t)};
    {
      auto stream = must(provider->acquire());
      must(stream.launch_graph(sg::GraphKey{1}, t.branching_adder()));
      must(stream.free_pinned_after(must(provider->allocator().allocate_pinned(64))));
    }
    t.attempt_teardown(provider);
    expect(*t.memory == 1, "the last holder waited");
  });
}

GPU_TEST("Runs survive each failing call", "[faults]") {
  sweep("a run with a raw launch", [](Trial& t) {
    const auto provider = provider_of_one(t);
    t.attempt_addition([&] {
      return run_with(provider, [&](sg::Run& run) {
        static_cast<void>(test::launch(run.stream().get(), test::add, t.memory, 1));
        return Status{};
      });
    });
  });
  sweep("a run on a given stream that its destructor ends", [](Trial& t) {
    const auto provider = provider_of_one(t);
    t.attempt_addition([&] {
      auto run = provider.begin_run(t.stream);
      return run ? run->launch(t.branching_adder()) : run.error();
    });
  });
  sweep("a RunStream's hooks", [](Trial& t) {
    const auto provider = provider_of_one(t);
    t.attempt_addition([&] {
      auto stream = provider.acquire();
      STREAMGUARD_TRY(stream.error());
      STREAMGUARD_TRY(stream->start_run());
      static_cast<void>(stream->launch(t.adder()));
      static_cast<void>(stream->copy_async(&t.memory[2], &t.memory[1], sizeof(int)));
      static_cast<void>(stream->release_after(t.resource()));
      static_cast<void>(stream->flush());
      return stream->end_run(sg::Sync::no);
    });
  });
  sweep("launch_graph", [](Trial& t) {
    attempt_graph_run(t, [&](sg::Run& run) { return run.launch_graph(sg::GraphKey{1}, t.adder()); });
  });
  sweep("begin_graph", [](Trial& t) {
    attempt_graph_run(t, [&](sg::Run& run) {
      STREAMGUARD_TRY(run.begin_graph(sg::GraphKey{1}));
      return run.launch(t.branching_adder());
    });
  });
  sweep("destroying a RunStream that is being recorded", [](Trial& t) {
    const auto provider = provider_of_one(t);
    std::optional stream{must(provider.acquire())};
    must(stream->begin_graph(sg::GraphKey{1}));
    must(stream->launch(t.adder()));
    static_cast<void>(t.attempt([&] {
      stream.reset();
      return Status{};
    }));
    const int count = t.take_count();
    expect(count == 1 || (count == 0 && !t.failed_call().empty()),
           "the work ran once, or not after an error");
    must(run_with(provider, [&](sg::Run& run) { return run.launch(t.adder()); }));
    expect(t.take_count() == 1, "the stream works");
  });
  sweep("free_pinned_after", [](Trial& t) {
    const auto provider = provider_of_one(t);
    auto stream = must(provider.acquire(t.stream));
    void* const block = must(provider.allocator().allocate_pinned(64));
    Status returned;  // An exception is the caller's to handle, and no error of the run.
    const Status status = t.attempt([&] { return returned = stream.free_pinned_after(block); });
    expect(stream.end_run(sg::Sync::yes).code() == returned.code(), "the run's end returns the error again");
    expect(provider.allocator().free_pinned(block).ok() != status.ok(), "the block has one owner");
  });
}

GPU_TEST("The allocator survives each failing call", "[faults]") {
  sweep("Allocator::create",
        [](Trial& t) { t.attempt_and_repeat([&] { return sg::Allocator::create(t.device).error(); }); });
  sweep("allocate and free", [](Trial& t) {
    const auto allocator = must(sg::Allocator::create(t.device));
    t.attempt_and_repeat([&] {
      const auto memory = allocator.allocate(64);
      STREAMGUARD_TRY(memory.error());
      expect(!vgpu::active() || vgpu::device_of(*memory) == t.device.value(), "the memory is on its device");
      return allocator.free(*memory);
    });
  });
  sweep("allocate_pinned and free_pinned", [](Trial& t) {
    const auto allocator = must(sg::Allocator::create(t.device));
    t.attempt_and_repeat([&] {
      const auto memory = allocator.allocate_pinned(64);
      return memory ? allocator.free_pinned(*memory) : memory.error();
    });
  });
  sweep("trim", [](Trial& t) {
    const auto provider = provider_of_one(t);
    auto stream = must(provider.acquire(t.stream));
    must(stream.free_pinned_after(must(provider.allocator().allocate_pinned(64))));
    must(provider.release_queue().drain());
    t.attempt_and_repeat([&] { return provider.allocator().trim(); });
    expect(tap::live().pinned_allocations == 0, "the idle block is freed");
  });
}

GPU_TEST("Notifications survive each failing call", "[faults]") {
  sweep("activate and wait_on", [](Trial& t) {
    auto notification = must(provider_of_one(t).create_notification());
    t.attempt_ordering([&] {
      STREAMGUARD_TRY(notification.activate(t.stream));
      return notification.wait_on(t.other);
    });
  });
  sweep("wait_on_host", [](Trial& t) {
    auto notification = must(provider_of_one(t).create_notification());
    must(t.add(t.stream));
    must(notification.activate(t.stream));
    if (!t.attempt([&] { return notification.wait_on_host(); }).ok()) must(notification.wait_on_host());
    expect(*t.memory == 1, "the work is done");
  });
  sweep("wait_on behind a stream that has begun to capture", [](Trial& t) {
    auto notification = must(provider_of_one(t).create_notification());
    const test::Gate gate;
    hold(gate, t.stream);
    must(t.add(t.stream, 3));
    must(notification.activate(t.stream));
    {
      const sg::ScopedDevice guard{t.device};
      must(GPU(StreamBeginCapture)(t.stream.get(), GPU(StreamCaptureModeRelaxed)));
    }
    if (!t.attempt([&] { return notification.wait_on(t.other); }).ok()) must(notification.wait_on(t.other));
    must(sg::Kernel{test::mul, {}, t.memory, 5}.launch(t.other));
    GPU(Graph_t) graph = nullptr;
    must(GPU(StreamEndCapture)(t.stream.get(), &graph));
    must(GPU(GraphDestroy)(graph));
    gate.open();
    expect(t.take_count() == 15, "the waiter ran second");
  });
  sweep("wait_on_host_for and query", [](Trial& t) {
    auto notification = must(provider_of_one(t).create_notification());
    t.attempt_timeout(t.stream, [&](auto timeout) {
      STREAMGUARD_TRY(notification.activate(t.stream));
      STREAMGUARD_TRY(notification.query().error());
      return notification.wait_on_host_for(timeout);
    });
  });
  sweep("destroying a Notification that is the last holder of its queue", [](Trial& t) {
    auto queue = must(sg::ReleaseQueue::create(t.device));
    std::optional notification{must(sg::Notification::create(queue))};
    must(queue.release_after(t.stream, std::make_shared<int>()));
    must(queue.close());
    must(notification->activate(t.stream));
    static_cast<void>(t.attempt([&] {
      notification.reset();
      return Status{};
    }));
  });
}

}  // namespace robustness
