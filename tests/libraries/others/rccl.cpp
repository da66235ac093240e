// Usage: rccl_exchange all_reduce|send_recv USE...
// For each USE, GPUs 0 and 1 exchange data through RCCL while another stream uses one of the buffers. The
// uses copy_result and overwrite_input are races; wait_and_copy_result and read_input are sound.
#include <ifaddrs.h>
#include <net/if.h>
#include <rccl/rccl.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

constexpr std::size_t count = 1024;
constexpr std::size_t bytes = count * sizeof(float);

[[noreturn]] void fail(const char* message) {
  static_cast<void>(std::fprintf(stderr, "rccl_exchange: %s\n", message));
  std::_Exit(EXIT_FAILURE);
}

void must(hipError_t error) {
  if (error != hipSuccess) fail(hipGetErrorName(error));
}

void must(ncclResult_t result) {
  if (result != ncclSuccess) fail(ncclGetErrorString(result));
}

/// Some kernels put a tunnel in every new namespace, so only the interfaces that are up count.
bool has_only_loopback() {
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return false;
  bool only = true;
  for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
    if ((each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP) only = false;
  }
  freeifaddrs(interfaces);
  return only;
}

/// What one GPU has. RCCL is given `stream`, and knows nothing of `other`.
struct Rank {
  explicit Rank(int device) {
    must(hipSetDevice(device));
    for (void** buffer : {&input, &result, &copy}) must(hipMalloc(buffer, bytes));
    for (hipStream_t* each : {&stream, &other}) must(hipStreamCreateWithFlags(each, hipStreamNonBlocking));
    must(hipEventCreateWithFlags(&done, hipEventDisableTiming));
  }
  ~Rank() {
    must(hipEventDestroy(done));
    for (hipStream_t each : {stream, other}) must(hipStreamDestroy(each));
    for (void* buffer : {input, result, copy}) must(hipFree(buffer));
  }
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;

  void* input = nullptr;
  void* result = nullptr;
  void* copy = nullptr;
  hipStream_t stream = nullptr;
  hipStream_t other = nullptr;
  hipEvent_t done = nullptr;
};

using Ranks = std::array<Rank, 2>;
using Communicators = std::array<ncclComm_t, 2>;

void all_reduce(const Ranks& ranks, const Communicators& communicators) {
  must(ncclGroupStart());
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    const Rank& rank = ranks[i];
    must(ncclAllReduce(rank.input, rank.result, count, ncclFloat, ncclSum, communicators[i], rank.stream));
  }
  must(ncclGroupEnd());
}

void send_recv(const Ranks& ranks, const Communicators& communicators) {
  must(ncclGroupStart());
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    const Rank& rank = ranks[i];
    const int peer = i == 0 ? 1 : 0;
    must(ncclSend(rank.input, count, ncclFloat, peer, communicators[i], rank.stream));
    must(ncclRecv(rank.result, count, ncclFloat, peer, communicators[i], rank.stream));
  }
  must(ncclGroupEnd());
}

void use_other_stream(const Rank& rank, std::string_view use) {
  if (use == "wait_and_copy_result") {
    must(hipEventRecord(rank.done, rank.stream));
    must(hipStreamWaitEvent(rank.other, rank.done, 0));
  }
  if (use == "copy_result" || use == "wait_and_copy_result") {
    must(hipMemcpyAsync(rank.copy, rank.result, bytes, hipMemcpyDeviceToDevice, rank.other));
  } else if (use == "read_input") {
    must(hipMemcpyAsync(rank.copy, rank.input, bytes, hipMemcpyDeviceToDevice, rank.other));
  } else if (use == "overwrite_input") {
    must(hipMemsetAsync(rank.input, 0, bytes, rank.other));
  } else {
    fail("expected copy_result, wait_and_copy_result, read_input or overwrite_input");
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) fail("expected an exchange and a use of a buffer, as in: all_reduce copy_result");
  const std::string_view exchange = argv[1];
  if (exchange != "all_reduce" && exchange != "send_recv") fail("expected all_reduce or send_recv");
  if (!has_only_loopback()) fail("RCCL opens sockets, so this runs only where loopback is the only network");

  Communicators communicators{};
  must(ncclCommInitAll(communicators.data(), 2, nullptr));
  const Ranks ranks{Rank{0}, Rank{1}};
  for (int i = 2; i < argc; ++i) {
    (exchange == "all_reduce" ? all_reduce : send_recv)(ranks, communicators);
    use_other_stream(ranks[1], argv[i]);
    for (const Rank& rank : ranks) {
      for (hipStream_t stream : {rank.stream, rank.other}) must(hipStreamSynchronize(stream));
    }
  }
  for (ncclComm_t communicator : communicators) must(ncclCommDestroy(communicator));
}
