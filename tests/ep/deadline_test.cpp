// A provider whose work hangs.
#include <chrono>
#include <thread>

#include "ep/rig.hpp"
#include "support/known_leak.hpp"

namespace test::ep {
namespace {

constexpr std::chrono::milliseconds briefly{2};
constexpr std::chrono::milliseconds patiently{60'000};

GPU_TEST("An end or a sync that times out leaves the run open, with its error") {
  for (const Mode mode : modes) {
    INFO(name(mode));
    Rig rig{mode};
    auto stream = must(rig.provider.acquire());
    auto run = rig.provider.begin_run();
    const Gate gate;
    for (const auto held : {stream.stream(), run->stream()}) hold(gate, held);
    must(run->launch(rig.adding(1)));
    stream.fail({Errc::unsupported, "an operator failed"});
    const tap::Log log;
    for (int round = 0; round < 5; ++round) {
      for (const sg::Status& status :
           {run->end_for(briefly), stream.end_run_for(briefly), rig.provider.sync_for(briefly)})
        CHECK(status.code() == Errc::timed_out);
    }
    CHECK(code(run->flush_for(briefly)) == (mode == Mode::own_streams ? Errc::timed_out : Errc::ok));
    // Asking again and again must not fill a stream's queue, or the runtime would block.
    CHECK(log.count(mark_place, run->stream().get()) == 1);
    CHECK(current_device() == rig.device.value());
    must(run->launch(rig.adding(2)));
    gate.open();
    CHECK_OK(run->end_for(patiently));
    CHECK((rig.counter[0] == 3 && current_device() == 0));
    CHECK(code(stream.end_run_for(patiently)) == Errc::unsupported);
    CHECK_OK(rig.provider.sync_for(patiently));
  }
}

GPU_TEST("A provider's deadline is for the work queued so far, and not for what other runs add") {
  Rig rig{Mode::user_stream};
  const Gate before;
  const Gate after;
  hold(before, rig.user.borrow());
  const tap::Log log;
  std::thread other{[&] {
    // The call after the mark is the first that can only follow it.
    while (log.count(mark_place, rig.user.get()) == 0 && !before.expired()) std::this_thread::yield();
    const std::size_t polls = log.count(mark_poll);
    while (log.count(mark_poll) == polls && !before.expired()) std::this_thread::yield();
    hold(after, rig.user.borrow());
    before.open();
  }};
  CHECK_OK(rig.provider.sync_for(patiently));
  other.join();
  CHECK_FALSE((before.expired() || after.expired()));
}

GPU_TEST("An abandoned provider, or its last stream, neither waits nor frees what held work needs") {
  const KnownLeak leaks;
  const tap::Untracked untracked;
  const Buffer<int> counter{0};
  const auto needed = std::make_shared<int>();
  const Gate gate;
  std::vector<sg::ProviderStreams> providers;
  std::vector<sg::RunStream> streams;
  for (int i = 0; i < 2; ++i) {
    providers.push_back(must(sg::ProviderStreams::create(sg::ProviderOptions{}, hasty(no_warmup()))));
    streams.push_back(must(providers.back().acquire()));
    must(streams.back().launch_graph(sg::GraphKey{1},
                                     Body{[&](auto on) { return queue_add(on, counter.data(), 1); }}));
    must(streams.back().free_pinned_after(must(providers.back().allocator().allocate_pinned(64))));
  }
  for (sg::RunStream& stream : streams) {
    hold(gate, stream.stream());
    must(stream.replay(sg::GraphKey{1}));
    must(stream.release_after(needed));
  }
  providers[0].abandon();
  must(providers[1].close());
  streams[1].abandon();
  CHECK_FALSE((providers[0] || streams[1]));
  streams.clear();
  providers.clear();
  CHECK((needed.use_count() == 3 && !gate.expired()));
  gate.open();
  must(GPU(DeviceSynchronize)());
}

}  // namespace
}  // namespace test::ep
