// Guards, streams, waits and runs. On HIP the baseline is the same calls by hand; on CUDA it is what a
// backend would otherwise write.
#include "common.hpp"
#include "peers.hpp"

namespace bench {
namespace {

constexpr int fast_batch = 5000;
const Target same_calls = at_most(1.10);

void guard() {
  const sg::ScopedDevice scope{device};
  ok(scope.status());
}

TEST_CASE_METHOD(OnDevice, "Device guard") {
  std::vector<Case> cases{repeat(fast_batch, [] { guard(); }), repeat(fast_batch, [] { ensure_device(); }),
                          repeat(fast_batch, [] {
                            ensure_device();
                            ensure_device();
                          })};
  if constexpr (has_torch) cases.push_back(torch_guard(fast_batch));
  const auto times = interleave(cases);
  figure("ScopedDevice / get-and-compare", times[0], times[1], test::is_cuda ? at_most(0.8) : Target{});
  if (!test::is_cuda) figure("ScopedDevice / same calls by hand", times[0], times[2], same_calls);
  if (has_torch) figure("c10 CUDAGuard / ScopedDevice", times[3], times[0]);
}

int raw_stream_device(GPU(Stream_t) stream) {
#if defined(STREAMGUARD_TEST_CUDA) || HIP_VERSION >= 50600000
  int found = -1;
  ok(GPU(StreamGetDevice)(stream, &found));
  return found;
#else
  return hipGetStreamDeviceId(stream);
#endif
}

TEST_CASE_METHOD(OnDevice, "Validation") {
  const auto stream = take(sg::OwnedStream::create(device));
  const auto raw = stream.get();
  const auto times = interleave({repeat(fast_batch, [raw] { ok(sg::StreamValidator{device}.validate(raw)); }),
                                 repeat(fast_batch, [raw] {
                                   if (raw_stream_device(raw) != device.value()) ok(GPU(ErrorInvalidDevice));
                                 })});
  figure("validate / StreamGetDevice", times[0], times[1], test::is_cuda ? at_most(1.0) : same_calls);
}

TEST_CASE_METHOD(OnDevice, "One stream waits for another") {
  constexpr int batch = test::is_cuda ? 500 : 50;
  const auto waiter = take(sg::OwnedStream::create(device));
  const auto producer = take(sg::OwnedStream::create(device));
  const auto event = take(sg::Event::create(device));
  const auto pool = take(sg::EventPool::create(device));
  std::vector<Case> cases{
      queueing(batch, producer.borrow(), [&] { ok(pool.wait(waiter.borrow(), producer.borrow())); }),
      queueing(batch, producer.borrow(), [&] {
        ok(GPU(EventRecord)(event.get(), producer.get()));
        ok(GPU(StreamWaitEvent)(waiter.get(), event.get(), 0));
      })};
  for (Case& one : cases) {
    one.settle = [&, drain = one.settle] {
      drain();
      ok(waiter.sync());
    };
  }
  if constexpr (has_cccl) cases.push_back(cccl_wait(batch, waiter.get(), producer.get()));
  const auto times = interleave(cases);
  figure("EventPool::wait / record and wait by hand", times[0], times[1],
         test::is_cuda ? Target{} : same_calls);
  if (has_cccl) figure("CCCL wait / EventPool::wait", times[2], times[0], at_least(1.6));
}

TEST_CASE_METHOD(OnDevice, "Creating and leasing streams") {
  constexpr int batch = 100;
  const auto pool = take(sg::StreamPool::create());
  const auto times = interleave({repeat(batch, [] { ok(sg::OwnedStream::create(device)); }),
                                 repeat(batch,
                                        [] {
                                          GPU(Stream_t) stream = nullptr;
                                          ok(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking)));
                                          ok(GPU(StreamDestroy)(stream));
                                        }),
                                 repeat(fast_batch, [&] { ok(pool.acquire(device)); })},
                                test::is_cuda ? 1 : 4);
  figure("OwnedStream / raw create and destroy", times[0], times[1],
         test::is_cuda ? at_most(1.05) : Target{});
  figure("raw create and destroy / lease", times[1], times[2], test::is_cuda ? at_least(30) : Target{});
}

Case provider_runs(const sg::ProviderStreams& provider) {
  return repeat(fast_batch, [&provider] {
    auto run = provider.begin_run();
    ok(run);
    ok(run->end(sg::Sync::no));
  });
}

TEST_CASE_METHOD(OnDevice, "Provider run, with no wait") {
  const auto stream = take(sg::OwnedStream::create(device));
  const auto on_users = take(sg::ProviderStreams::create({device, stream.get()}));
  const auto on_own = take(sg::ProviderStreams::create(sg::ProviderOptions{device}));
  std::vector<Case> cases{provider_runs(on_users), provider_runs(on_own),
                          repeat(fast_batch, [] { ensure_device(); }), repeat(fast_batch, [] {
                            ok(GPU(GetLastError)());
                            ensure_device();
                            ok(GPU(GetLastError)());
                            ensure_device();
                          })};
  if constexpr (has_torch) cases.push_back(torch_guard(fast_batch));
  const auto times = interleave(cases);
  for (const std::size_t mode : {0U, 1U}) {
    const char* variant = mode == 0 ? "user's stream" : "own streams";
    if (test::is_cuda) figure("provider run / get-and-compare", times[mode], times[2], at_most(3), variant);
    figure("provider run / same calls by hand", times[mode], times[3], test::is_cuda ? Target{} : same_calls,
           variant);
    if (has_torch) figure("provider run / c10 CUDAGuard", times[mode], times[4], at_most(1), variant);
  }
}

}  // namespace
}  // namespace bench
