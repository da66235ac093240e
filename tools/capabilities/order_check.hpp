// Checks that each node of some work follows all that it should, with raw calls only.
//
// Virtual GPUs tell what the packets guarantee, so one launch decides. On real GPUs the nodes read a common
// clock, and the work is launched several times with different nodes made slow.
#pragma once

#include <algorithm>
#include <bitset>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "footprint.hpp"
#include "virtual_gpu/virtual_gpu.hpp"

namespace capabilities {

inline constexpr unsigned max_labels = 512;
using Labels = std::bitset<max_labels>;

inline Labels only(unsigned label) { return Labels{}.set(label); }

/// The library's own tests use this class too, on CUDA as well. `Gpu` has all that depends on the runtime:
/// the types `Stream` and `Gate`, `max_labels` `footprints` that the host can read, a zeroed `clock` in
/// device memory, and the static functions `launch_step`, `wait_for` and `can_hold`.
template <class Gpu>
class OrderCheck {
 public:
  using Stream = typename Gpu::Stream;

  /// The arguments of the kernel `step`.
  struct Step {
    Footprint* footprint;
    unsigned* clock;
    unsigned label;
    unsigned salt;

    void launch(Stream stream) const { Gpu::launch_step(stream, footprint, clock, label, salt); }
  };

  OrderCheck() { clear(); }

  /// Forgets all nodes but label 0, which stands for the earlier work on the stream.
  void clear() { nodes_.assign(1, {{gpu_.footprints, gpu_.clock, 0, 0}, {}}); }

  /// Without a gate, work that happens to have finished would count as waited for.
  static bool can_hold() { return Gpu::can_hold(); }

  [[nodiscard]] unsigned size() const { return static_cast<unsigned>(nodes_.size()); }

  /// A node that has to follow `after`, and so all that those follow.
  Step add(Labels after, unsigned salt = 0) {
    if (size() + 1 >= max_labels) throw std::length_error{"too many nodes to check"};
    nodes_.push_back({{&gpu_.footprints[size()], gpu_.clock, size(), salt}, after.set(0)});
    return nodes_.back().step;
  }

  /// Calls `launch`, which queues each node once, between two nodes of its own. Returns the first fault.
  [[nodiscard]] std::string fault_of(Stream stream, const std::function<void()>& launch) const {
    std::vector<Node> all = nodes_;
    all.push_back({{&gpu_.footprints[size()], gpu_.clock, size(), 0}, Labels{}.set()});
    const std::size_t rounds = vgpu::active() ? 1 : std::min<std::size_t>(size(), 16);
    std::string fault;
    for (std::size_t round = 0; round < rounds && fault.empty(); ++round) {
      for (std::size_t i = 0; i < all.size(); ++i)
        gpu_.footprints[i] = {i % rounds == round ? 1U : 0U, 0, 0, 0, 0};
      vgpu::forget_notes();
      const typename Gpu::Gate gate;
      if (can_hold()) gate.hold(stream);
      all.front().step.launch(stream);
      launch();
      all.back().step.launch(stream);
      gate.open();
      Gpu::wait_for(stream);
      fault = gate.expired() ? "the launch waited for its stream" : first_fault(all);
    }
    return fault;
  }

 private:
  struct Node {
    Step step;
    Labels after;
  };

  static std::string first_fault(const std::vector<Node>& all) {
    for (const auto& [later, after] : all) {
      const Footprint& seen = *later.footprint;
      const std::string name = "node " + std::to_string(later.label);
      if (seen.runs != 1) return name + " ran " + std::to_string(seen.runs) + " times";
      if (seen.salt != later.salt) return name + " ran with other arguments";
      for (unsigned earlier = 0; earlier < later.label; ++earlier) {
        if (!after[earlier]) continue;
        const bool follows = vgpu::active() ? vgpu::follows(later.label, earlier)
                                            : seen.began > all[earlier].step.footprint->ended;
        if (!follows) return name + " does not wait for node " + std::to_string(earlier);
      }
    }
    return {};
  }

  Gpu gpu_;
  std::vector<Node> nodes_;
};

}  // namespace capabilities
