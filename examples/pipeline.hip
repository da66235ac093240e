// Builds a small pipeline from explicit commands, runs it, updates it and draws it. The drawing goes to
// stdout and the rest to stderr. The program checks each result that it prints.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <virtual_gpu/kernel.hpp>  // VGPU_KERNEL is a __global__ function that virtual GPUs can run too.

#if defined(__NVCC__)
#include <streamguard/cuda.hpp>
namespace sg = streamguard::cuda;
#else
#include <streamguard/hip.hpp>
namespace sg = streamguard::hip;
#endif

constexpr unsigned width = 4;
constexpr std::size_t bytes = width * sizeof(int);

VGPU_KERNEL(scale, (int* out, const int* in, int factor)) {
  const auto i = vgpu::global_index();
  out[i] = in[i] * factor;
}

VGPU_KERNEL(accumulate, (int* sum, const int* a, const int* b)) {
  const auto i = vgpu::global_index();
  sum[i] += a[i] + b[i];
}

VGPU_KERNEL(square, (int* out, const int* in)) {
  const auto i = vgpu::global_index();
  out[i] = in[i] * in[i];
}

namespace {

struct OnDevice {
  int x[width], scaled[width], squared[width], y[width];
};
struct OnHost {
  int x[width], y[width];
};

// y = factor * x + x * x + bias
class Pipeline {
 public:
  Pipeline(sg::CommandBuffer buffer, OnDevice* memory) : buffer_(std::move(buffer)), memory_(memory) {}

  sg::Status build(OnHost* host) {
    const sg::Kernel squaring{square, config, memory_->squared, memory_->x};
    const sg::Kernel add_terms{accumulate, config, memory_->y, memory_->scaled, memory_->squared};
    STREAMGUARD_TRY_ASSIGN(const auto upload,
                           named("upload x", buffer_.add_copy(memory_->x, host->x, bytes)));
    STREAMGUARD_TRY_ASSIGN(bias_, named("y = bias", buffer_.add_memset(memory_->y, std::uint32_t{0}, width)));
    STREAMGUARD_TRY_ASSIGN(scale_, named("factor * x", buffer_.add_kernel(scaling(1), {upload})));
    STREAMGUARD_TRY_ASSIGN(const auto squares, named("x * x", buffer_.add_kernel(squaring, {upload})));
    STREAMGUARD_TRY_ASSIGN(const auto sum,
                           named("y += terms", buffer_.add_kernel(add_terms, {bias_, scale_, squares})));
    STREAMGUARD_TRY(named("download y", buffer_.add_copy(host->y, memory_->y, bytes, {sum})));
    return buffer_.finalize();
  }

  // There is no need to track what changed: the buffer compares.
  sg::Status step(sg::BorrowedStream stream, int factor, std::uint32_t bias) {
    STREAMGUARD_TRY(buffer_.begin_update());
    STREAMGUARD_TRY(buffer_.update_kernel(scale_, scaling(factor)));
    STREAMGUARD_TRY(buffer_.update_memset(bias_, memory_->y, bias, width));
    STREAMGUARD_TRY(buffer_.finalize());
    return buffer_.submit(stream);
  }

  void draw() const { std::fputs(buffer_.to_dot().c_str(), stdout); }

 private:
  static constexpr sg::LaunchConfig config{1, width};

  [[nodiscard]] sg::Kernel scaling(int factor) const {
    return {scale, config, memory_->scaled, memory_->x, factor};
  }

  sg::Result<sg::Command> named(const char* label, const sg::Result<sg::Command>& added) {
    STREAMGUARD_TRY_ASSIGN(const auto command, added);
    STREAMGUARD_TRY(buffer_.set_label(command, label));
    return command;
  }

  sg::CommandBuffer buffer_;
  OnDevice* memory_;
  sg::Command bias_;
  sg::Command scale_;
};

sg::Result<bool> run(sg::DeviceId device, OnDevice* memory, OnHost* host) {
  STREAMGUARD_TRY_ASSIGN(const auto stream, sg::OwnedStream::create(device));
  STREAMGUARD_TRY_ASSIGN(auto buffer, sg::CommandBuffer::create(device));
  Pipeline pipeline{std::move(buffer), memory};
  STREAMGUARD_TRY(pipeline.build(host));
  *host = {{1, 2, 3, 4}, {}};
  bool right = true;
  for (const auto& [factor, bias] : {std::pair{1, 0}, std::pair{10, 0}, std::pair{10, 500}}) {
    STREAMGUARD_TRY(pipeline.step(stream, factor, static_cast<std::uint32_t>(bias)));
    STREAMGUARD_TRY(stream.sync());
    std::fprintf(stderr, "factor %2d, bias %3d: y =", factor, bias);
    for (unsigned i = 0; i < width; ++i) {
      const int x = host->x[i];
      right = right && host->y[i] == factor * x + x * x + bias;
      std::fprintf(stderr, " %d", host->y[i]);
    }
    std::fputs(right ? "\n" : " (wrong)\n", stderr);
  }
  pipeline.draw();
  return right;
}

}  // namespace

int main() {
  const sg::DeviceId device{0};
  const auto allocator = sg::Allocator::create(device).value();
  auto* const memory = static_cast<OnDevice*>(allocator.allocate(sizeof(OnDevice)).value());
  auto* const host = static_cast<OnHost*>(allocator.allocate_pinned(sizeof(OnHost)).value());
  const bool right = run(device, memory, host).value();
  allocator.free_pinned(host).or_abort();
  allocator.free(memory).or_abort();
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
