// The checker finds the stream of each function by its place among the arguments.
#include <array>

#include "../hip_ext.hpp"
#include "scene.hpp"

extern "C" int deep_fill(void* data, hipStream_t stream);

namespace mistakes {

MISTAKE(deep_in_a_library) {
  s.write(s.a, s.data);
  must(static_cast<hipError_t>(deep_fill(s.data, s.mended ? s.a : s.b)));
}

// Each line writes the data once. Planted, each races with the kernel; mended, they share its stream.
MISTAKE(every_call) {
  unsigned* const from = s.new_memory();
  unsigned* const pinned = s.new_pinned();
  hipFunction_t function = test::module_add();
  const auto* const kernel = reinterpret_cast<const void*>(test::add);
  int by = 1;
  std::array<void*, 2> arguments{&s.data, &by};
  const hipPitchedPtr box = make_hipPitchedPtr(s.data, 64, 64, 2);
  hipMemcpy3DParms box_copy{};
  box_copy.srcPtr = make_hipPitchedPtr(from, 64, 64, 2);
  box_copy.dstPtr = box;
  box_copy.extent = make_hipExtent(64, 2, 2);
  box_copy.kind = hipMemcpyDeviceToDevice;
  hipStream_t on = s.mended ? s.a : s.b;

  s.write(s.a, s.data);
  must(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, on, arguments.data(), nullptr));
  must(hipExtLaunchKernel(kernel, 1, 1, arguments.data(), 0, on, nullptr, nullptr, 0));
  must(hipMemcpyAsync(s.data, from, 64, hipMemcpyDeviceToDevice, on));
  must(hipMemcpyHtoDAsync(s.data, pinned, Scene::bytes, on));
  must(hipMemcpyDtoHAsync(pinned, s.data, Scene::bytes, on));
  must(hipMemcpyDtoDAsync(s.data, from, 64, on));
  must(hipMemcpyPeerAsync(s.data, 0, from, 0, 64, on));
  must(hipMemcpy2DAsync(s.data, 64, from, 64, 32, 2, hipMemcpyDeviceToDevice, on));
  must(hipMemcpy3DAsync(&box_copy, on));
  must(hipMemsetAsync(s.data, 0, 64, on));
  must(hipMemsetD8Async(s.data, 0, 64, on));
  must(hipMemsetD16Async(s.data, 0, 64, on));
  must(hipMemsetD32Async(s.data, 0, 64, on));
  must(hipMemset2DAsync(s.data, 64, 0, 32, 2, on));
  must(hipMemset3DAsync(box, 0, box_copy.extent, on));
  must(hipMemcpyWithStream(s.data, from, 64, hipMemcpyDeviceToDevice, on));
  must(hipExtModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, on, arguments.data(), nullptr, nullptr,
                                s.event, 0));
  must(hipStreamWaitEvent(s.b, s.event, 0));
  if (s.mended) s.read(s.b, s.data);
}

}  // namespace mistakes
