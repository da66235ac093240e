// The library keeps nothing of a device once its objects are closed.
#include "robustness/everything.hpp"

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
    REQUIRE(tap::live() == tap::Live{});
    const sg::ScopedDevice guard{device};
    REQUIRE_OK(sg::check(GPU(DeviceReset)()));
  }
}

}  // namespace robustness
