// Queues as ROCm 10's HIP makes and fills them.
#include <cstring>

#include "raw.hpp"
#include "reroute.hpp"
#include "tools/helpers.hpp"

namespace vgpu_test {
namespace {

class RawQueue {
 public:
  explicit RawQueue(std::uint16_t flags = 0) {
    auto request = queue_request(4, flags);
    HSA_OK(create_queues(gpu_agent(1), &request, 1));
    queue = request.made;
  }
  ~RawQueue() { hsa_queue_destroy(queue); }
  RawQueue(const RawQueue&) = delete;
  RawQueue& operator=(const RawQueue&) = delete;

  template <class Packet>
  void write(std::uint64_t index, const Packet& packet) const {
    std::memcpy(static_cast<Packet*>(queue->base_address) + index % queue->size, &packet, sizeof packet);
  }

  void ring(std::uint64_t index) const {
    hsa_signal_store_relaxed(queue->doorbell_signal, static_cast<hsa_signal_value_t>(index));
  }

  template <class Packet>
  void submit(const Packet& packet) const {
    const std::uint64_t index = hsa_queue_add_write_index_screlease(queue, 1);
    write(index, packet);
    ring(index);
  }

  hsa_queue_t* queue = nullptr;
};

hsa_barrier_and_packet_t marker(hsa_signal_t done) {
  hsa_barrier_and_packet_t packet{};
  packet.header = HSA_PACKET_TYPE_BARRIER_AND;
  packet.completion_signal = done;
  return packet;
}

TEST_CASE("Of a batch of queues the good ones are made, and the first failure is returned") {
  const hsa_agent_t gpu = gpu_agent(0);
  vgpu::QueueRequest requests[] = {queue_request(64), queue_request(64), queue_request(48),
                                   queue_request(64), queue_request(64), queue_request(128)};
  requests[1].engine = 1;
  requests[3].version = 2;
  requests[4].ring_bytes += 1;
  requests[5].type = HSA_QUEUE_TYPE_SINGLE;
  hsa_queue_t stale{};
  for (auto& request : requests) request.made = &stale;
  const long before = vgpu::live_queues();

  CHECK(create_queues(gpu, requests, 6) == HSA_STATUS_ERROR_INVALID_QUEUE_CREATION);
  REQUIRE(vgpu::live_queues() == before + 2);
  for (const int bad : {1, 2, 3, 4}) CHECK(requests[bad].made == nullptr);
  CHECK(requests[0].made->size == 64);
  CHECK(requests[5].made->size == 128);
  CHECK(requests[5].made->type == HSA_QUEUE_TYPE_SINGLE);
  for (const int good : {0, 5}) HSA_OK(hsa_queue_destroy(requests[good].made));
  CHECK(create_queues(gpu, nullptr, 1) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
  CHECK(create_queues(gpu, requests, 0) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
}

TEST_CASE("A ring in device memory takes that GPU's memory while it lasts, and runs packets") {
  CHECK(vgpu::device_of(RawQueue{}.queue->base_address) == -1);
  const long before = vgpu::allocated_bytes();
  const void* ring = nullptr;
  {
    const RawQueue on_device{vgpu::QueueRequest::ring_on_device};
    ring = on_device.queue->base_address;
    CHECK(vgpu::device_of(ring) == 1);
    CHECK(vgpu::allocated_bytes() == before + 256);
    const RawSignal done;
    on_device.submit(marker(done));
    CHECK(done.finishes());
  }
  CHECK(vgpu::device_of(ring) == -1);
  CHECK(vgpu::allocated_bytes() == before);
}

TEST_CASE("A queue names its GPU, and offers neither a doorbell's address nor prefetching") {
  const RawQueue raw;
  const auto asking = [&](unsigned attribute) {
    return [&raw, attribute](void* value) { return describe_queue(raw.queue, attribute, value); };
  };
  CHECK(answer_to<hsa_agent_t>(asking(0)).handle == gpu_agent(1).handle);
  CHECK(answer_to<std::uint64_t>(asking(1)) == 0);
  for (const unsigned version : {4U, 5U, 6U, 7U}) CHECK(answer_to<std::uint8_t>(asking(version)) == 0xff);
  CHECK(answer_to<std::uint64_t>(asking(8)) == 0);
  CHECK_FALSE(answer_to<bool>(asking(10)));
  std::uint64_t unused = 0;
  CHECK(asking(99)(&unused) != HSA_STATUS_SUCCESS);
}

TEST_CASE("Packets can be claimed by comparing or by storing the write index, lap after lap") {
  const RawQueue raw;
  const long queued = vgpu::queued_packets();
  for (std::uint64_t first = 0; first < 12; first += 3) {
    const RawSignal done{3};
    CHECK(hsa_queue_cas_write_index_screlease(raw.queue, first + 1, first + 2) == first);
    REQUIRE(hsa_queue_load_write_index_scacquire(raw.queue) == first);
    CHECK(hsa_queue_cas_write_index_screlease(raw.queue, first, first + 2) == first);
    REQUIRE(hsa_queue_load_write_index_scacquire(raw.queue) == first + 2);
    for (std::uint64_t i = 0; i < 3; ++i) raw.write(first + i, marker(done));
    hsa_queue_store_write_index_screlease(raw.queue, first + 3);
    raw.ring(first + 2);
    REQUIRE(done.finishes());
    CHECK(hsa_queue_load_read_index_scacquire(raw.queue) == first + 3);
  }
  CHECK(vgpu::queued_packets() == queued + 12);
}

TEST_CASE("A vendor's packet with neither fence nor barrier bit runs, although its header is 0") {
  const RawSignal done;
  const RawQueue raw;
  hsa_amd_barrier_value_packet_t packet{};
  packet.header.AmdFormat = HSA_AMD_PACKET_TYPE_BARRIER_VALUE;
  packet.completion_signal = done;
  raw.submit(packet);
  CHECK(done.finishes());
}

TEST_CASE("An extended dispatch waits for its own dependency, and its grid is clusters of blocks") {
  const test::Buffer<test::LaunchReport> report{0};
  const Stream stream;
  rerouted().last_kernel = 0;
  HIP_OK(test::launch(stream, test::report_launch, report.data()));
  stream.sync();
  REQUIRE(rerouted().last_kernel != 0);
  report[0] = {};

  const RawQueue raw;
  const RawSignal held;
  const RawSignal done;
  test::LaunchReport* arguments = report.data();
  raw.submit(vgpu::ExtendedDispatch{0,
                                    3,
                                    3,
                                    {4, 2, 3},
                                    0,
                                    3,
                                    5,
                                    7,
                                    {2, 3, 4},
                                    0,
                                    0,
                                    96,
                                    rerouted().last_kernel,
                                    static_cast<void*>(&arguments),
                                    held,
                                    done});
  CHECK(done.stays_unfinished());
  held.finish();
  REQUIRE(done.finishes());
  const test::LaunchReport& seen = report[0];
  CHECK(std::vector{seen.grid_x, seen.grid_y, seen.grid_z} == std::vector{6U, 15U, 28U});
  CHECK(std::vector{seen.block_x, seen.block_y, seen.block_z} == std::vector{4U, 2U, 3U});
  CHECK(seen.dynamic_shared_bytes == 96);
}

}  // namespace
}  // namespace vgpu_test
