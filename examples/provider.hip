// An inference-style provider that runs on its user's stream. It is called from a thread on another device,
// first with a host wait and then without. The program checks each claim that it prints.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <string>
#include <thread>
#include <utility>
#include <virtual_gpu/kernel.hpp>  // VGPU_KERNEL is a __global__ function that virtual GPUs can run too.

#if defined(__NVCC__)
#include <streamguard/cuda.hpp>
namespace sg = streamguard::cuda;
#define GPU(Name) cuda##Name
#else
#include <streamguard/hip.hpp>
namespace sg = streamguard::hip;
#define GPU(Name) hip##Name
#endif

constexpr unsigned width = 4;
constexpr std::size_t bytes = width * sizeof(float);

// The model: y = max(0, 2x + 1).
VGPU_KERNEL(layer, (float* values, unsigned count)) {
  const auto i = vgpu::global_index();
  if (i < count) values[i] = values[i] > -0.5F ? 2 * values[i] + 1 : 0;
}

namespace {

// What a backend's author writes. Nothing in it selects a device or asks who owns the stream.
class Provider {
 public:
  explicit Provider(sg::ProviderStreams streams)
      : streams_(std::move(streams)),
        workspace_(static_cast<float*>(streams_.allocator().allocate(bytes).value())) {}
  Provider(const Provider&) = delete;
  Provider& operator=(const Provider&) = delete;
  ~Provider() { streams_.allocator().free(workspace_).or_abort(); }

  sg::Status infer(const float* input, float* output, const sg::OptionMap& run_options) const {
    STREAMGUARD_TRY_ASSIGN(const auto options, sg::RunOptions::parse(run_options));
    STREAMGUARD_TRY_ASSIGN(auto run, streams_.begin_run());  // The provider's device is current until end().

    STREAMGUARD_TRY(run.copy_async(workspace_, input, bytes));
    layer<<<1, width, 0, run.stream().get()>>>(workspace_, width);
    STREAMGUARD_TRY(run.copy_async(output, workspace_, bytes));
    return run.end(options.sync);  // Also returns the error of a launch that failed.
  }

  sg::Status sync() const { return streams_.sync(); }

 private:
  sg::ProviderStreams streams_;
  float* workspace_;
};

// The rest is the application.

void claim(bool holds, const std::string& what) {
  std::printf("  %s  %s\n", holds ? "ok    " : "FAILED", what.c_str());
  if (!holds) std::exit(EXIT_FAILURE);
}

void claim_output(const float* output, const float (&expected)[width]) {
  std::string text = "the output is";
  for (unsigned i = 0; i < width; ++i) text += " " + std::to_string(static_cast<int>(output[i]));
  claim(std::equal(output, output + width, expected), text);
}

int current_device() {
  int device = -1;
  sg::check(GPU(GetDevice)(&device)).or_abort();
  return device;
}

sg::Result<sg::ProviderStreams> open_streams(int device, GPU(Stream_t) stream) {
  const sg::OptionMap text{{"device_id", std::to_string(device)},
                           {"has_user_compute_stream", "1"},
                           {"user_compute_stream", std::to_string(reinterpret_cast<std::uintptr_t>(stream))}};
  STREAMGUARD_TRY_ASSIGN(const auto options, sg::ProviderOptions::parse(text));
  return sg::ProviderStreams::create(options);
}

void serve(const Provider& provider, sg::BorrowedStream stream, float* input, float* output) {
  const int entry_device = current_device();
  std::printf("\nA run with a host wait, from a thread on GPU %d\n", entry_device);
  for (unsigned i = 0; i < width; ++i) input[i] = static_cast<float>(i) - 1;
  provider.infer(input, output, {}).or_abort();
  claim_output(output, {0, 1, 3, 5});

  std::printf("\nA run without one, queued behind the application's own unfinished work\n");
  std::promise<void> go;
  auto produce = [input, ready = go.get_future()] {
    ready.wait_for(std::chrono::seconds{10});
    std::fill_n(input, width, 10.0F);
  };
  stream.add_callback(std::move(produce)).or_abort();
  provider.infer(input, output, {{"disable_synchronize_execution_providers", "1"}}).or_abort();
  claim(!stream.query().value(), "the run has returned, and the stream is still busy");
  go.set_value();
  provider.sync().or_abort();
  claim_output(output, {21, 21, 21, 21});
  claim(current_device() == entry_device, "the thread is still on GPU " + std::to_string(entry_device));
}

}  // namespace

int main() {
  int devices = 0;
  sg::check(GPU(GetDeviceCount)(&devices), "counting the GPUs").or_abort();
  const int device = devices > 1 ? 1 : 0;  // A new thread starts on GPU 0.

  GPU(Stream_t) stream = nullptr;
  sg::set_device(sg::DeviceId{device}).or_abort();
  sg::check(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking))).or_abort();
  const auto allocator = sg::Allocator::create(sg::DeviceId{device}).value();
  auto* const input = static_cast<float*>(allocator.allocate_pinned(2 * bytes).value());
  const sg::BorrowedStream view = sg::StreamValidator{sg::DeviceId{device}}.validate(stream).value();
  std::printf("The application has stream %p on GPU %d.\n", static_cast<void*>(stream), device);

  if (devices > 1) {
    std::printf("\nA provider for GPU 0\n");
    const sg::Status refusal = open_streams(0, stream).error();
    claim(refusal.code() == sg::Errc::wrong_device, "is refused: " + std::string{refusal.text()});
  } else {
    std::printf("This machine has one GPU, so no thread can be on the wrong one.\n");
  }

  {
    const Provider provider{open_streams(device, stream).value()};
    std::thread{[&] { serve(provider, view, input, input + width); }}.join();
  }

  std::printf("\nAfter the provider is gone\n");
  claim(GPU(StreamSynchronize)(stream) == GPU(Success), "the stream still belongs to the application");
  allocator.free_pinned(input).or_abort();
  sg::check(GPU(StreamDestroy)(stream)).or_abort();
}
