// The library keeps nothing that a reset of the device would invalidate, once its objects are closed.
#include "robustness/everything.hpp"
#include "support/known_leak.hpp"

namespace robustness {

GPU_TEST("Closing everything, resetting the device and starting again works", "[reset]") {
  const sg::DeviceId device = last_device();
  for (int round = 0; round < 3; ++round) {
    INFO("round " << round);
    {
      const test::Buffer<int> counter{device.value()};
      Everything objects{device, counter.data()};
      CHECK_OK(objects.notification.wait_on_host());
      CHECK(counter[0] == Everything::additions);
      for (const Status& status : objects.close()) CHECK_OK(status);
    }
    tap::Live live = tap::live();
    // On HIP the closed events stay, and the next round destroys them.
    if (!test::is_cuda) live.events = 0;
    REQUIRE(live == tap::Live{});
    const sg::ScopedDevice guard{device};
    REQUIRE_OK(sg::check(GPU(DeviceReset)()));
  }
}

GPU_TEST("After a reset nothing is shared with objects that were abandoned before it", "[reset]") {
  for (int round = 0; round < 2; ++round) {
    const test::KnownLeak leak;
    const tap::Untracked leaked;
    {
      const test::Buffer<int> cells{0, 2};
      const auto stream = must(sg::OwnedStream::create(test::gpu0));
      sg::CommandBufferOptions options;
      options.capabilities = sg::GraphCapabilities{};
      auto buffer = must(sg::CommandBuffer::create(test::gpu0, options));
      const tap::Log log;
      must(buffer.add_kernel(adding(cells.data(), 1)));
      must(buffer.add_trace([&](View on) { return adding(cells.data() + 1, 1).launch(on); }));
      must(buffer.finalize());
      must(buffer.submit(stream));
      must(stream.sync());
      CHECK((cells[0] == 1 && cells[1] == 1));
      CHECK(log.count("StreamCreate") == 2 + test::probe_streams);
      buffer.abandon();
    }
    REQUIRE_OK(sg::check(GPU(DeviceReset)()));
  }
}

}  // namespace robustness
