// Whether HIP runs a host node in its turn, and lets it see what the work before it wrote.
#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

#include "probe.hpp"

namespace capabilities {
namespace {

/// A chain in which a kernel counts the launches, a host node reads that count from pinned memory and
/// answers, and another kernel adds up the answers.
class HostChain {
 public:
  /// If `copies`, the kernel counts in device memory, and a copy brings the count to the host.
  HostChain(unsigned pinned_flags, bool copies) : pinned_{new_pinned<Words>(1, pinned_flags)} {
    hipGraph_t graph = new_graph();
    int* counter = &pinned_->count;
    if (copies) {
      raw(hipMalloc(reinterpret_cast<void**>(&counter), sizeof(int)));
      raw(hipMemsetAsync(counter, 0, sizeof(int), stream_));
      raw(hipStreamSynchronize(stream_));
    }
    hipGraphNode_t last = with_kernel(adding_to(graph, {}), 1, kernel::add, counter, 1);
    if (copies) {
      hipGraphNode_t kernel = last;
      raw(hipGraphAddMemcpyNode1D(&last, graph, &kernel, 1, &pinned_->count, counter, sizeof(int),
                                  hipMemcpyDeviceToHost));
    }
    const hipHostNodeParams params{[](void* self) { static_cast<HostChain*>(self)->answer(); }, this};
    hipGraphNode_t host = nullptr;
    raw(hipGraphAddHostNode(&host, graph, &last, 1, &params));
    with_kernel(adding_to(graph, {host}), 1, kernel::sum_and_one, &pinned_->sum, &pinned_->sum,
                &pinned_->answer, nullptr, nullptr);
    exec_ = instantiate(graph);
  }
  HostChain(const HostChain&) = delete;
  HostChain& operator=(const HostChain&) = delete;

  /// The pause gives a node that does not wait the time to show it. No length can fail one that does wait.
  void launch_behind_gate() {
    const Gate gate;
    gate.hold(stream_);
    launch_once();
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
    const bool ran_early = answers_ == launches_;
    gate.open();
    expect(!ran_early, "the host node ran ahead of its dependencies");
    finish();
  }

  void launch(int times) {
    for (int i = 0; i < times; ++i) launch_once();
    finish();
  }

 private:
  struct Words {
    int count;
    int answer;
    int sum;
  };

  void launch_once() {
    raw(hipGraphLaunch(exec_, stream_));
    ++launches_;
  }

  // Virtual GPUs have no caches, so only their count of fences tells that a real GPU's value could be stale.
  void answer() {
    const int launch = answers_ + 1;
    if (pinned_->count != launch) read_wrong_ = true;
    if (vgpu::unreleased_kernels(0) != 0) unfenced_ = true;
    pinned_->answer = launch;
    ++answers_;
  }

  void finish() const {
    raw(hipStreamSynchronize(stream_));
    expect(answers_ == launches_, "the host node did not run once in each launch");
    expect(!read_wrong_, "the host node read the value of another launch");
    expect(!unfenced_, "no release at system scope precedes the host node");
    expect(pinned_->sum == launches_ + launches_ * (launches_ + 1) / 2,
           "a kernel did not see what the host node before it wrote");
  }

  hipStream_t stream_ = new_stream();
  hipGraphExec_t exec_ = nullptr;
  Words* pinned_;
  int launches_ = 0;
  std::atomic<int> answers_{0};
  std::atomic<bool> read_wrong_{false};
  std::atomic<bool> unfenced_{false};
};

}  // namespace

void probe_host_nodes() {
  // A stale value on a real GPU is a matter of chance.
  const int rounds = vgpu::active() ? 10 : 500;
  // The chains outlive a fault, since their host nodes may still be due then.
  static std::vector<std::unique_ptr<HostChain>> chains;
  for (const bool coherent : {true, false}) {
    for (const bool copies : {false, true}) {
      trying(std::string{"a host node after "} + (copies ? "a copy to " : "a kernel that writes ") +
             (coherent ? "coherent" : "non-coherent") + " pinned memory");
      HostChain& chain = *chains.emplace_back(
          std::make_unique<HostChain>(coherent ? hipHostMallocCoherent : hipHostMallocNonCoherent, copies));
      for (int i = 0; i < 3; ++i) chain.launch_behind_gate();
      for (int i = 0; i < rounds; ++i) chain.launch(1);
      for (int i = 0; i < rounds; ++i) chain.launch(4);
    }
  }
}

}  // namespace capabilities
