// The comparison itself: each way must notice each kind of difference, or the other tests would show nothing.
#include <string>

#include "replays.hpp"
#include "support/kernels.hpp"

namespace test::libraries {
namespace {

int* cell_of(const Tensors& tensors) { return reinterpret_cast<int*>(tensors.y.data()); }

bool is_capturing(hipStream_t stream) {
  hipStreamCaptureStatus status{};
  must(hipStreamIsCapturing(stream, &status));
  return status != hipStreamCaptureStatusNone;
}

}  // namespace

TEST_CASE("Every way notices a recording that differs from the eager call") {
  using Catch::Matchers::ContainsSubstring;
  struct Recorded {
    std::string difference;
    decltype(&add) kernel;
    Shape shape;
    int value;
    int launches;
  };
  const Recorded recorded =
      GENERATE(Recorded{"kernel test::mul(int*, int) instead of test::add(int*, int)", mul, {{2}, {4}}, 1, 1},
               Recorded{"threads 8x2x1 instead of 8x1x1", add, {{2, 2}, {4}}, 1, 1},
               Recorded{"block 2x1x1 instead of 4x1x1", add, {{4}, {2}}, 1, 1},
               Recorded{"shared bytes 16 instead of 0", add, {{2}, {4}, 16}, 1, 1},
               Recorded{"other arguments from byte 11", add, {{2}, {4}}, 0x1000001, 1},
               Recorded{"launches: 2 instead of 1", add, {{2}, {4}}, 1, 2});
  const Work work = [&](hipStream_t stream, const Tensors& tensors) {
    if (!is_capturing(stream)) return returned(launch(stream, Shape{{2}, {4}}, add, cell_of(tensors), 1));
    for (int i = 0; i < recorded.launches; ++i)
      must(launch(stream, recorded.shape, recorded.kernel, cell_of(tensors), recorded.value));
    return sg::Status{};
  };
  const Faults faults = compare_replays(Rig{}, work);
  CHECK(faults.size() == 9);
  for (const auto& fault : faults) CHECK_THAT(fault.second, ContainsSubstring(recorded.difference));
}

TEST_CASE("The list of launches tells the GPUs apart") {
  const auto launch_on = [](int device) {
    const sg::ScopedDevice scope{sg::DeviceId{device}};
    take_launches();
    must(launch(nullptr, noop));
    must(hipDeviceSynchronize());
    return take_launches();
  };
  CHECK(difference(launch_on(2), launch_on(1)) == "launch 0 has GPU 2 instead of 1, in test::noop()");
}

TEST_CASE("Falling back does not count as replaying, nor replaying as falling back") {
  const Rig rig;
  const Work plain = [](hipStream_t stream, const Tensors& tensors) {
    return returned(launch(stream, add, cell_of(tensors), 1));
  };
  const Work waiting = [&](hipStream_t stream, const Tensors& tensors) {
    STREAMGUARD_TRY(plain(stream, tensors));
    return sg::check(hipStreamSynchronize(stream));
  };
  check_replays(rig, plain);
  check_replays(rig, waiting, breaks_capture);
  CHECK(compare_replays(rig, waiting).size() == 9);
  CHECK(compare_replays(rig, plain, breaks_capture).size() == 5);
}

}  // namespace test::libraries
