#include <algorithm>

#include "stream/helpers.hpp"

namespace test {
namespace {

GPU_TEST("A guard selects its device, and nested guards unwind in order") {
  NEED_GPUS(2);
  {
    const sg::ScopedDevice outer{gpu1};
    CHECK_OK(outer.status());
    CHECK(current_device() == 1);
    {
      const sg::ScopedDevice inner{gpu0};
      CHECK(current_device() == 0);
    }
    CHECK(current_device() == 1);
  }
  CHECK(current_device() == 0);
}

GPU_TEST("A guard restores the entry device even if code inside switched") {
  NEED_GPUS(2);
  for (const sg::DeviceId device : {gpu0, gpu1, missing_gpu()}) {
    {
      const sg::ScopedDevice guard{device};
      CHECK(guard.status().ok() == (device != missing_gpu()));
      must(GPU(SetDevice)(last_gpu().value()));
    }
    CHECK(current_device() == 0);
  }
}

GPU_TEST("A guard restores the device when an exception passes") {
  NEED_GPUS(2);
  const auto throw_inside = [] {
    const sg::ScopedDevice guard{gpu1};
    throw std::runtime_error{"from the body"};
  };
  CHECK_THROWS(throw_inside());
  CHECK(current_device() == 0);
}

GPU_TEST("A guard for the current device makes two runtime calls and selects nothing") {
  REQUIRE_OK(sg::set_device(gpu0));
  const tap::Log log;
  { const sg::ScopedDevice guard{gpu0}; }
  CHECK(log.names() == "GetDevice GetDevice");
}

GPU_TEST("A guard for another device makes three runtime calls") {
  NEED_GPUS(2);
  { const sg::ScopedDevice first_use{gpu1}; }
  const tap::Log log;
  { const sg::ScopedDevice guard{gpu1}; }
  CHECK(log.names() == "GetDevice SetDevice SetDevice");
}

GPU_TEST("A bad device id is an error that names it and leaves the thread alone") {
  for (const sg::DeviceId bad : {missing_gpu(), sg::DeviceId{-1}, sg::DeviceId{1 << 30}}) {
    const sg::ScopedDevice guard{bad};
    CHECK(GPU(PeekAtLastError)() == GPU(Success));
    CHECK(guard.status().code() == sg::Errc::no_such_device);
    CHECK(mentions(guard.status(), "device " + std::to_string(bad.value())));
    CHECK(current_device() == 0);
  }
  CHECK(reported().empty());
}

GPU_TEST("A guard's error that nobody looked at is reported") {
  { const sg::ScopedDevice guard{missing_gpu()}; }
  CHECK(reported() == "no_such_device");
}

GPU_TEST("Closing a guard ends its scope early, and once") {
  NEED_GPUS(2);
  {
    sg::ScopedDevice guard{gpu1};
    CHECK_OK(guard.close());
    CHECK(current_device() == 0);
    must(GPU(SetDevice)(1));
  }
  CHECK(current_device() == 1);
  must(GPU(SetDevice)(0));
}

GPU_TEST("A failed restore is tried again, and is returned by close or reported by the destructor") {
  NEED_GPUS(2);
  sg::ScopedDevice closed{gpu1};
  {
    const tap::Fault fault{"SetDevice"};
    CHECK(closed.close().code() == sg::Errc::runtime_error);
  }
  CHECK(current_device() == 0);

  auto destroyed = std::make_unique<sg::ScopedDevice>(gpu1);
  const tap::Fault fault{"SetDevice"};
  destroyed.reset();
  CHECK(reported() == "runtime_error");
  CHECK(current_device() == 0);
}

GPU_TEST("set_device leaves its device selected, and a bad id changes nothing") {
  CHECK_OK(sg::set_device(last_gpu()));
  CHECK(current_device() == last_gpu().value());
  CHECK(sg::set_device(missing_gpu()).code() == sg::Errc::no_such_device);
  CHECK(current_device() == last_gpu().value());
  CHECK_OK(sg::set_device(gpu0));
}

// On CUDA the tap gives device -1 for a thread without a context, and restoring "device 0" would create one.
GPU_TEST("A new thread that works on one device creates nothing on another and ends as it began") {
  const sg::DeviceId device = last_gpu();
  { const sg::ScopedDevice first_use{device}; }
  const tap::Log log;
  on_new_thread([&] {
    {
      const sg::ScopedDevice guard{device};
      const auto stream = sg::OwnedStream::create(device);
      CHECK_OK(stream ? stream->sync() : stream.error());
    }
    const sg::ScopedDevice again{device};
  });
  CHECK(log.creations() == 1);
  CHECK(log.devices("StreamCreate") == std::vector{device.value()});
  const int entry = is_cuda ? -1 : 0;
  const std::vector<int> asked_on = log.devices("GetDevice");
  if (entry != device.value()) CHECK(std::count(asked_on.begin(), asked_on.end(), entry) == 2);
}

}  // namespace
}  // namespace test
