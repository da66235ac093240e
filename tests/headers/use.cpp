// Uses every layer through an umbrella header, so that a compiler has to instantiate the templates. It needs
// no kernel, and so no GPU compiler.
#if defined(STREAMGUARD_TEST_CUDA)
#include <streamguard/cuda.hpp>
namespace sg = streamguard::cuda;
#else
#include <streamguard/hip.hpp>
namespace sg = streamguard::hip;
#endif

#include <cstdint>
#include <cstdio>
#include <string>
#include <type_traits>
#include <unordered_map>

static_assert(STREAMGUARD_VERSION >= 20000);

namespace {

constexpr sg::DeviceId device{0};

sg::Status run_provider(sg::BorrowedStream stream) {
  const std::unordered_map<std::string, std::string> text{
      {"user_compute_stream", std::to_string(reinterpret_cast<std::uintptr_t>(stream.get()))}};
  auto options = sg::ProviderOptions::parse(text);
  if (!options) return options.error();
  auto provider = sg::ProviderStreams::create(*options);
  if (!provider) return provider.error();
  auto run = provider->begin_run();
  return run ? run->end(sg::Sync::no) : run.error();
}

sg::Status launch_graph(sg::BorrowedStream stream) {
  auto recorder = sg::GraphRecorder::create(device);
  if (!recorder) return recorder.error();
  auto graph = recorder->record([](sg::BorrowedStream) { return sg::Status{}; },
                                {sg::CaptureMode::this_thread, /*allow_empty=*/true});
  return graph ? graph->launch(stream) : graph.error();
}

sg::Status submit_commands(sg::BorrowedStream stream) {
  auto buffer = sg::CommandBuffer::create(device);
  if (!buffer) return buffer.error();
  auto first = buffer->add_empty({});
  if (!first) return first.error();
  auto second = buffer->add_empty({*first});
  if (!second) return second.error();
  const sg::Status finalized = buffer->finalize();
  return finalized.ok() ? buffer->submit(stream) : finalized;
}

sg::Status use_every_layer() {
  const sg::ScopedDevice guard{device};
  if (!guard.status().ok()) return guard.status();
  auto owned = sg::OwnedStream::create(device);
  if (!owned) return owned.error();
  auto stream = sg::StreamValidator{device}.validate(owned->get());
  if (!stream) return stream.error();
  for (const auto step : {run_provider, launch_graph, submit_commands}) {
    if (sg::Status status = step(*stream); !status.ok()) return status;
  }
  return stream->sync();
}

}  // namespace

int main() {
  const sg::Status status = use_every_layer();
  std::puts(status.ok() ? "Every layer works." : status.message().c_str());
  return status.ok() ? 0 : 1;
}
