// Every entry point works on the provider's device and leaves the caller on its own.
#include <set>
#include <stdexcept>

#include "ep/rig.hpp"

namespace test::ep {
namespace {

/// Checks that `call` reaches the runtime call `name` only with `device` current, and restores the caller's.
void check_selects(int device, std::string_view name, const std::function<sg::Status()>& call) {
  CAPTURE(std::string{name});
  const int before = current_device();
  const tap::Log log;
  CHECK_OK(call());
  const std::vector<int> seen = log.devices(name);
  CHECK(std::set<int>(seen.begin(), seen.end()) == std::set<int>{device});
  CHECK(current_device() == before);
}

void call_every_entry_point(Rig& rig, std::int64_t graph_id) {
  const auto selects = [&](std::string_view name, const std::function<sg::Status()>& call) {
    check_selects(rig.device.value(), name, call);
  };
  const sg::ProviderStreams& provider = rig.provider;
  const sg::Allocator allocator = provider.allocator();
  const sg::GraphKey key{graph_id};
  const Body bare = [](sg::BorrowedStream stream) { return sg::check(launch(stream.get(), noop)); };
  void* memory = nullptr;
  void* pinned = nullptr;
  selects("Malloc", [&] { return status_of(sg::Result<void*>{memory = must(allocator.allocate(4))}); });
  selects("HostMalloc",
          [&] { return status_of(sg::Result<void*>{pinned = must(allocator.allocate_pinned(4))}); });
  if (on_virtual_gpus()) CHECK(vgpu::device_of(memory) == rig.device.value());

  selects("LaunchKernel", [&] {
    auto run = provider.begin_run();
    static_cast<void>(bare(run->stream()));
    return run->end(Sync::no);
  });
  selects("MemcpyAsync", [&] { return provider.copy(memory, rig.counter.data(), 4); });
  selects("StreamSynchronize", [&] { return provider.sync(); });

  {
    auto stream = must(provider.acquire());
    auto notification = must(provider.create_notification());
    selects("LaunchKernel", [&] { return stream.launch(bare); });
    selects("MemcpyAsync", [&] { return stream.copy_async(pinned, memory, 4); });
    selects("LaunchKernel", [&] { return stream.launch_graph(key, bare); });
    selects("GraphInstantiate", [&] { return stream.launch_graph(key, bare); });
    selects("StreamBeginCapture", [&] { return stream.launch_graph(key, bare); });
    selects("GraphLaunch", [&] { return stream.replay(key); });
    selects(mark_place, [&] { return stream.release_after(std::make_shared<int>()); });
    const auto consumer = new_stream(rig.device.value());
    const Gate gate;  // A wait for work that is done may be left out.
    hold(gate, stream.stream());
    selects(mark_place, [&] { return notification.activate(stream.stream()); });
    selects(mark_follow, [&] { return notification.wait_on(consumer); });
    gate.open();
    selects(mark_wait, [&] { return notification.wait_on_host(); });
    selects("StreamSynchronize", [&] { return stream.end_run(Sync::yes); });
    if (!provider.options().has_user_compute_stream())
      selects("StreamSynchronize", [&] { return stream.flush(); });
  }
  selects("GraphLaunch", [&] { return provider.replay(key, Sync::yes); });
  selects("GraphExecDestroy", [&] {
    CHECK(provider.release_graph(graph_id));
    return provider.release_queue().drain();
  });
  selects("HostFree", [&] { return allocator.free_pinned(pinned); });
  selects("Free", [&] { return allocator.free(memory); });
}

}  // namespace

GPU_TEST("Every entry point selects the provider's device and restores the caller's") {
  NEED_GPUS(2);
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig first{mode, one_warmup(), 0};
    Rig second{mode, one_warmup(), 1};
    on_new_thread([&] {
      call_every_entry_point(second, 1);
      REQUIRE_OK(sg::set_device(second.device));
      call_every_entry_point(first, 1);
      call_every_entry_point(second, 2);
    });
  }
}

GPU_TEST("The provider's device is current from the beginning of a run to its end, also when runs nest") {
  NEED_GPUS(2);
  const Rig first{Mode::own_streams, {}, 0};
  const Rig second{Mode::own_streams, {}, 1};
  auto outer = second.provider.begin_run();
  CHECK(current_device() == 1);
  CHECK(must(sg::StreamValidator::device_of(outer->stream().get())) == second.device);
  auto inner = first.provider.begin_run();
  CHECK(current_device() == 0);
  CHECK_OK(inner->end(Sync::no));
  CHECK(current_device() == 1);
  CHECK_OK(outer->end(Sync::no));
  CHECK(current_device() == 0);

  auto wandering = first.provider.begin_run();
  REQUIRE_OK(sg::set_device(second.device));
  CHECK_OK(wandering->end(Sync::no));
  CHECK(current_device() == 0);
}

GPU_TEST("The caller's device is back after an error or an exception") {
  NEED_GPUS(2);
  const Body throwing = [](sg::BorrowedStream) -> sg::Status { throw std::domain_error{"from the body"}; };
  const Body failing = [](sg::BorrowedStream) { return sg::Status{Errc::unsupported, "from the body"}; };
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig rig{mode};
    CHECK_THROWS_AS(rig.run(throwing, Sync::yes), std::domain_error);
    CHECK(current_device() == 0);
    CHECK(code(rig.run(failing, Sync::yes)) == Errc::unsupported);
    CHECK(current_device() == 0);

    auto stream = must(rig.provider.acquire());
    CHECK_THROWS_AS(stream.launch(throwing), std::domain_error);
    CHECK_THROWS_AS(stream.launch_graph(sg::GraphKey{1}, throwing), std::domain_error);
    CHECK(current_device() == 0);
    const tap::Fault fault{"Malloc", 1, tap::error::out_of_memory};
    CHECK(code(rig.provider.allocator().allocate(4)) == Errc::out_of_memory);
    CHECK(current_device() == 0);
  }
}

GPU_TEST("A run that cannot get its device or its stream fails, and the next one works") {
  NEED_GPUS(2);
  sg::ProviderConfig config;
  config.max_streams = 1;
  Rig rig{Mode::own_streams, config};
  for (const char* call : {"StreamCreate", "SetDevice"}) {
    {
      const tap::Fault fault{call};
      CHECK(rig.provider.begin_run().error().native() == tap::error::unknown);
    }
    CHECK(current_device() == 0);
    CHECK_OK(rig.run(rig.adding(1), Sync::yes));
  }
  CHECK(rig.counter[0] == 2);
}

}  // namespace test::ep
