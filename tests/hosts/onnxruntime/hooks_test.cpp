// Hooks called directly, in orders that the host cannot be made to produce on demand.
#include <array>

#include "host.hpp"
#include "support/threads.hpp"

namespace test {

/// Whether the Flush of each of three streams of the latest session waits for it.
inline std::vector<std::size_t> waits_of_flushes(Host& host) {
  OrtEp* const provider = host.probe.provider;
  std::array<OrtSyncStreamImpl*, 3> streams{};
  std::vector<std::size_t> waits;
  for (OrtSyncStreamImpl*& stream : streams) {
    Ort::ThrowOnError(provider->CreateSyncStreamForDevice(provider, nullptr, &stream));
    const tap::Log log;
    Ort::ThrowOnError(stream->Flush(stream));
    waits.push_back(log.count("StreamSynchronize", stream->GetHandle(stream)));
  }
  for (OrtSyncStreamImpl* stream : streams) stream->Release(stream);
  return waits;
}

GPU_TEST("Flush waits for any stream of the provider, shared or not, and never for a user's") {
  Host host{COMPILING_PLUGIN};  // It has two streams.
  const UserStream stream;
  for (const char* graphs : {"0", ORT_API_VERSION >= 26 ? "1" : "0"}) {
    for (const Options& options :
         {Options{{"enable_graph_capture", graphs}}, stream.options({{"enable_graph_capture", graphs}})}) {
      const Ort::Session session = host.session(relu_model(), options);
      CHECK(waits_of_flushes(host) == std::vector<std::size_t>(3, options.size() == 1 ? 1 : 0));
    }
  }
}

GPU_TEST("An allocation that fails before a run's first kernel is reported, and not charged to the run") {
  Host host{COMPILING_PLUGIN};
  const Ort::Session session = host.session(relu_model());
  OrtEp* const provider = host.probe.provider;
  OrtAllocator* const shared = host.env.GetSharedAllocator(host.memory(0));
  Ort::ThrowOnError(provider->OnRunStart(provider, nullptr));
  const tap::Fault fault{"Malloc"};
  CHECK(shared->Alloc(shared, 4) == nullptr);
  CHECK(std::exchange(host.probe.reports, {}).size() == 1);
  CHECK(provider->OnRunEnd(provider, nullptr, false) == nullptr);
}

GPU_TEST("A new thread does not inherit the open run of one that has ended") {
  Host host{COMPILING_PLUGIN};
  const Ort::Session session = host.session(relu_model());
  OrtEp* const provider = host.probe.provider;
  on_new_thread([&] { CHECK(provider->OnRunStart(provider, nullptr) == nullptr); });
  on_new_thread([&] {
    CHECK_FAILS("without an OnRunStart", Ort::ThrowOnError(provider->OnRunEnd(provider, nullptr, false)));
  });
}

#if ORT_API_VERSION >= 26
GPU_TEST(
    "The Sync that ends a replay waits for the graph's stream alone, and any other for the null stream too") {
  Host host{COMPILING_PLUGIN};
  const UserStream stream;
  Ort::Session session = host.session(relu_model(), stream.options({{"enable_graph_capture", "1"}}));
  OrtEp* const provider = host.probe.provider;
  Bound io{host, session, ramp(1)};
  for (int i = 0; i < 6; ++i) io.run(no_wait());
  tap::Log log;
  io.binding.SynchronizeInputs();
  CHECK(log.count("StreamSynchronize", nullptr) == 1);

  // As ONNX Runtime 1.28 does.
  Ort::ThrowOnError(provider->ReplayGraph(provider, 0));
  log.clear();
  Ort::ThrowOnError(provider->Sync(provider));
  CHECK(log.count("StreamSynchronize", stream.handle) == 1);
  CHECK(log.count("StreamSynchronize") == 1);
}

GPU_TEST(
    "A session's graph gives way when memory runs out, but not between the host's question and its replay") {
  Host host{COMPILING_PLUGIN};
  Ort::Session session = host.session(relu_model(), with_graphs());
  OrtEp* const provider = host.probe.provider;
  OrtAllocator* const shared = host.env.GetSharedAllocator(host.memory(0));
  const auto run_out_of_memory = [&] {
    const tap::Fault fault{"Malloc", 1000, tap::error::out_of_memory};
    CHECK(shared->Alloc(shared, std::size_t{64} << 20U) == nullptr);
    host.probe.reports.clear();
  };
  const Floats expected = host.expected(relu_model(), {ramp(1)}).values;
  Bound io{host, session, ramp(1)};
  for (int i = 0; i < 6; ++i) io.run();

  io.clear();
  REQUIRE(provider->IsGraphCaptured(provider, 0));
  run_out_of_memory();
  CHECK_FAILS("no error", Ort::ThrowOnError(provider->ReplayGraph(provider, 0)));
  Ort::ThrowOnError(provider->Sync(provider));
  CHECK(io.result() == expected);

  run_out_of_memory();
  CHECK(!provider->IsGraphCaptured(provider, 0));
  for (int i = 0; i < 24; ++i) {
    io.clear();
    io.run();
    CHECK(io.result() == expected);
  }
  CHECK(provider->IsGraphCaptured(provider, 0));
}
#endif

}  // namespace test
