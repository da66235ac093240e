// The tables of what is known about kernels, in a program that makes new kernels for ever.
#include "helpers.hpp"

namespace graph_test {
namespace {

/// A runtime in which any address is a kernel, and which counts the questions about them.
struct AnyKernels {
  struct Graphs {
    static constexpr bool tells_argument_sizes = false;
    static inline int questions = 0;

    static Status is_module_function(const void* /*function*/, bool& module) {
      ++questions;
      module = false;
      return {};
    }
    static const char* kernel_name(const streamguard::detail::KernelCall& /*call*/) { return "kernel"; }
    static Status argument_sizes(const streamguard::detail::KernelCall& /*call*/,
                                 std::vector<std::size_t>& /*sizes*/) {
      return {};
    }
  };
};

GPU_TEST("Kernels that are no longer recorded are forgotten, and those in use are not") {
  using namespace streamguard::detail;
  const auto common = SharedByDevice<KnownSizes>::get(gpu0);
  Signatures<AnyKernels> signatures{common};
  const auto questions_about = [&](std::uintptr_t kernel) {
    void* arguments[] = {nullptr};
    KernelCall call{reinterpret_cast<const void*>(kernel), {}, false, arguments};
    AnyKernels::Graphs::questions = 0;
    must(signatures.for_each_argument(call, [](const void* /*data*/, std::size_t /*bytes*/) {}));
    return AnyKernels::Graphs::questions;
  };
  int about_steady = 0;
  for (std::uintptr_t fresh = 2; fresh < 20'000; ++fresh) {
    signatures.begin_recording();
    about_steady += questions_about(1);
    questions_about(fresh);
  }
  CHECK(about_steady == 1);
  CHECK(questions_about(18'000) == 1);
  CHECK(common->entries.size() <= 16384);
}

}  // namespace
}  // namespace graph_test
