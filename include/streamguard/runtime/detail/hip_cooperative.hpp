#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "streamguard/core/detail/scope_exit.hpp"
#include "streamguard/runtime/detail/hip_nodes.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Tells the node of a cooperative launch from a plain one. Their parameters are equal, and no call of HIP's
/// tells them apart, but the node's object has a flag. Samples of both kinds show where the flag is. The
/// device must be current, and the thread in relaxed mode.
class HipCooperativeLaunch {
 public:
  using Node = Hip::Node;

  /// Fails with `unsupported` if the kernel node is cooperative, or if that cannot be told.
  STREAMGUARD_LOCAL static Status refuse(Node kernel) {
    static std::atomic<std::size_t> known_offset{0};
    if (!Hip::quirks().captures_cooperative_launches) return {};
    std::size_t offset = known_offset.load();
    if (offset == 0) {
      Status found = find_flag(kernel, offset);
      // A GPU that has no cooperative launches may refuse the samples, and then has no such nodes either.
      if (found.native() != 0 && !may_cooperate()) return {};
      STREAMGUARD_TRY(found);
      known_offset.store(offset);
    }
    if (byte_of(kernel, offset) == 0) return {};
    return {Errc::unsupported, "it has a cooperative launch, which a copy would turn into a plain one"};
  }

 private:
  using Graph = Hip::NativeGraph;

  /// The order is irregular, so that no pattern of uninitialised bytes matches the order.
  static constexpr bool is_cooperative_sample(std::size_t index) noexcept {
    return (0x59U >> index & 1U) != 0;
  }
  static constexpr std::size_t sample_count = 8;
  static constexpr std::size_t farthest_offset = 1024;

  static bool may_cooperate() noexcept {
    int device = 0;
    int flag = 0;
    return !Hip::current_device(device).ok() ||
           !Hip::check(hipDeviceGetAttribute(&flag, hipDeviceAttributeCooperativeLaunch, device),
                       "hipDeviceGetAttribute")
                .ok() ||
           flag != 0;
  }

  static unsigned char byte_of(Node node, std::size_t offset) noexcept {
    return reinterpret_cast<const unsigned char*>(node)[offset];
  }

  /// The flag is the first byte that is 1 in each cooperative sample and 0 in each plain one, in a clone too.
  STREAMGUARD_COLD static Status find_flag(Node kernel, std::size_t& offset) {
    Graph graphs[2] = {};
    const ScopeExit destroy{[&] {
      for (const Graph graph : graphs) static_cast<void>(graph ? HipNodes::destroy_graph(graph) : Status{});
    }};
    std::vector<Node> samples;
    std::vector<Node> clones;
    Graph clone = nullptr;
    STREAMGUARD_TRY(capture_samples(kernel, graphs[0]));
    STREAMGUARD_TRY(HipNodes::clone_graph(clone, graphs[0]));
    graphs[1] = clone;
    STREAMGUARD_TRY(HipNodes::nodes(graphs[0], samples));
    STREAMGUARD_TRY(HipNodes::nodes(graphs[1], clones));
    samples.insert(samples.end(), clones.begin(), clones.end());
    for (offset = sizeof(void*); samples.size() == 2 * sample_count && offset < farthest_offset; ++offset) {
      std::size_t matches = 0;
      while (matches < samples.size() &&
             byte_of(samples[matches], offset) == (is_cooperative_sample(matches % sample_count) ? 1 : 0))
        ++matches;
      if (matches == samples.size()) return {};
    }
    return {Errc::unsupported, "HIP does not tell whether one of its launches is cooperative"};
  }

  /// Captures launches of the node's own kernel, which never run.
  static Status capture_samples(Node kernel, Graph& graph) {
    constexpr std::size_t max_arguments = 1024;
    hipKernelNodeParams params{};
    STREAMGUARD_TRY(HipNodes::read(kernel, params));
    // A packed block is at least as long as each argument in it.
    std::vector<void*> packed(max_arguments, params.extra ? params.extra[1] : nullptr);
    void** const arguments = params.kernelParams ? params.kernelParams : packed.data();
    // A capture takes a grid that no GPU can hold at once, whereas a launch that escapes is refused for it.
    const dim3 grid{Hip::quirks().cooperative_launches_escape ? 1U << 20U : 1U};

    Hip::Stream stream = nullptr;
    STREAMGUARD_TRY(Hip::create_stream(stream, StreamFlags::non_blocking, 0));
    const ScopeExit destroy{[&] { static_cast<void>(Hip::destroy_stream(stream)); }};
    STREAMGUARD_TRY(HipNodes::begin_capture(stream, CaptureMode::relaxed));
    Status status;
    for (std::size_t i = 0; status.ok() && i < sample_count; ++i) {
      const auto lock = lock_hip_if(Hip::quirks().node_ids_race);
      status = is_cooperative_sample(i)
                   ? Hip::check(hipLaunchCooperativeKernel(static_cast<const void*>(params.func), grid,
                                                           params.blockDim, arguments, 0, stream),
                                "hipLaunchCooperativeKernel")
                   : Hip::check(hipLaunchKernel(params.func, dim3{1}, params.blockDim, arguments, 0, stream),
                                "hipLaunchKernel");
    }
    keep_first(status, HipNodes::end_capture(stream, nullptr, graph));
    return status;
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
