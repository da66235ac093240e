// From a raw HIP stream to a provider and a cached graph. Any C++17 compiler builds it.
#include <hip/hip_runtime_api.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <streamguard/hip.hpp>
#include <string>

namespace sg = streamguard::hip;

constexpr sg::DeviceId gpu{0};

struct Buffers {
  int* input;    // One number, in pinned host memory.
  int* scratch;  // Three, in device memory.
  int* output;   // Three, in pinned host memory.
};

// The model puts a zero on each side of its input. Yours would launch kernels here.
sg::Status pad(hipStream_t stream, const Buffers& data) {
  constexpr std::size_t size = sizeof(int);
  STREAMGUARD_TRY(sg::check(hipMemsetAsync(data.scratch, 0, 3 * size, stream), "clearing"));
  STREAMGUARD_TRY(sg::check(hipMemcpyAsync(data.scratch + 1, data.input, size, hipMemcpyDefault, stream)));
  return sg::check(hipMemcpyAsync(data.output, data.scratch, 3 * size, hipMemcpyDefault, stream));
}

sg::Status on_borrowed_stream(hipStream_t raw, const Buffers& data) {
  STREAMGUARD_TRY_ASSIGN(const sg::BorrowedStream stream, sg::StreamValidator{gpu}.validate(raw));
  const sg::ScopedDevice guard{gpu};  // Until the function returns.
  STREAMGUARD_TRY(guard.status());
  STREAMGUARD_TRY(pad(stream.get(), data));
  return stream.sync();
}

sg::Status on_owned_stream(const Buffers& data) {
  STREAMGUARD_TRY_ASSIGN(const auto stream, sg::OwnedStream::create(gpu));
  return on_borrowed_stream(stream.get(), data);
}

sg::Result<sg::ProviderStreams> open_provider(hipStream_t raw) {
  const std::string address = std::to_string(reinterpret_cast<std::uintptr_t>(raw));
  STREAMGUARD_TRY_ASSIGN(const auto options,
                         sg::ProviderOptions::parse({{"device_id", "0"}, {"user_compute_stream", address}}));
  return sg::ProviderStreams::create(options);
}

sg::Status in_a_run(const sg::ProviderStreams& provider, const Buffers& data) {
  STREAMGUARD_TRY_ASSIGN(auto run, provider.begin_run());
  STREAMGUARD_TRY(run.launch([&](sg::BorrowedStream on) { return pad(on.get(), data); }));
  return run.end(sg::Sync::yes);
}

sg::Status as_a_graph(const sg::ProviderStreams& provider, const Buffers& data) {
  STREAMGUARD_TRY_ASSIGN(auto run, provider.begin_run());
  STREAMGUARD_TRY(run.launch_graph([&](sg::BorrowedStream on) { return pad(on.get(), data); }));
  return run.end(sg::Sync::yes);
}

// Prints and checks a step's result, and sets the next input.
void show(const char* step, const sg::Status& status, const Buffers& data) {
  status.or_abort();
  std::printf("%-16s %d %d %d\n", step, data.output[0], data.output[1], data.output[2]);
  if (data.output[0] != 0 || data.output[1] != *data.input || data.output[2] != 0) std::exit(EXIT_FAILURE);
  ++*data.input;
}

int main() {
  hipStream_t raw = nullptr;  // The application's stream.
  sg::check(hipStreamCreateWithFlags(&raw, hipStreamNonBlocking), "creating a stream").or_abort();
  const sg::Allocator allocator = sg::Allocator::create(gpu).value();
  auto* const pinned = static_cast<int*>(allocator.allocate_pinned(4 * sizeof(int)).value());
  const Buffers data{pinned, static_cast<int*>(allocator.allocate(3 * sizeof(int)).value()), pinned + 1};
  *data.input = 1;

  show("borrowed stream", on_borrowed_stream(raw, data), data);
  show("owned stream", on_owned_stream(data), data);

  sg::ProviderStreams provider = open_provider(raw).value();
  show("run", in_a_run(provider, data), data);
  for (int i = 0; i < 5; ++i) show("graph", as_a_graph(provider, data), data);
  const auto replays = static_cast<int>(provider.graph_counters().hits);
  std::printf("%d of 5 were replays\n", replays);

  provider.close().or_abort();
  allocator.free(data.scratch).or_abort();
  allocator.free_pinned(pinned).or_abort();
  sg::check(hipStreamDestroy(raw)).or_abort();
  return replays > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
