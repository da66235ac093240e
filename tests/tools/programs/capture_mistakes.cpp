// Work that a capture leaves out or changes.
#include <array>

#include "../hip_ext.hpp"
#include "scene.hpp"

namespace mistakes {

MISTAKE(work_beside_capture) {
  unsigned* const other = s.new_memory();
  s.capture(s.a, [&] {
    s.write(s.a, s.data);
    if (s.mended) s.make_wait(s.b, s.a);
    s.write(s.b, other);
    if (s.mended) s.make_wait(s.a, s.b);
  });
}

MISTAKE(set_up_beside_capture) {
  s.capture(s.a, [&] {
    s.write(s.a, s.data);
    hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
    must(hipThreadExchangeStreamCaptureMode(&mode));
    must(hipMemsetAsync(s.data, 0, 64, s.b));
    must(hipThreadExchangeStreamCaptureMode(&mode));
    const auto fill = [&] { must(hipMemsetD32Async(s.data, 0, 64, s.b)); };
    s.mended ? std::thread{fill}.join() : fill();
  });
}

MISTAKE(call_not_captured) {
  unsigned* const other = s.new_memory();
  s.capture(s.a, [&] {
    s.write(s.a, s.data);
    must(s.mended ? hipMemcpyAsync(other, s.data, 64, hipMemcpyDeviceToDevice, s.a)
                  : hipMemcpyPeerAsync(other, 0, s.data, 0, 64, s.a));
  });
}

MISTAKE(graph_launched_in_capture) {
  hipGraphExec_t inner = s.capture(s.a, [&] { s.write(s.a, s.data); });
  s.capture(s.a, [&] {
    s.make_wait(s.b, s.a);
    s.write(s.b, s.data);
    if (!s.mended) must(hipGraphLaunch(inner, s.b));
    s.make_wait(s.a, s.b);
  });
}

// It is a mistake only where the capture drops the last block. Mended, that graph is thrown away.
MISTAKE(partial_block) {
  hipFunction_t function = test::module_add();
  int by = 1;
  std::array<void*, 2> arguments{&s.data, &by};
  hipGraphExec_t partial = s.capture(s.a, [&] {
    must(hipExtModuleLaunchKernel(function, 10, 1, 1, 4, 1, 1, 0, s.a, arguments.data(), nullptr, nullptr,
                                  nullptr, 0));
  });
  if (!s.mended) return must(hipGraphLaunch(partial, s.a));
  const auto whole = [&] {
    must(hipModuleLaunchKernel(function, 2, 1, 1, 4, 1, 1, 0, s.a, arguments.data(), nullptr));
  };
  must(hipGraphLaunch(s.capture(s.a, whole), s.a));
}

}  // namespace mistakes
