// Random operations from several threads on up to four GPUs, checked against a model.
// STREAMGUARD_MODEL_OPERATIONS and STREAMGUARD_MODEL_SEED choose the run.
#include <cstdio>
#include <deque>

#include "robustness/model_actor.hpp"
#include "support/setting.hpp"
#include "support/threads.hpp"

namespace robustness {
namespace {

constexpr unsigned model_threads = 4;

/// Returns what went wrong, or "". After a failure it stops the other threads.
std::string play(World& world, Chain& chain, unsigned index, unsigned seed, unsigned operations,
                 std::atomic<bool>& stop) {
  unsigned done = 0;
  try {
    const ThreadSetting thread{
        static_cast<int>(index % world.sites.size()),
        index % 2 == 0 ? GPU(StreamCaptureModeGlobal) : GPU(StreamCaptureModeThreadLocal)};
    Actor actor{world, chain, seed * model_threads + index};
    for (; done < operations && !stop; ++done) actor.act(thread);
    actor.verify();
    return "";
  } catch (const std::exception& failure) {
    stop = true;
    return "thread " + std::to_string(index) + ", operation " + std::to_string(done) + ", " + failure.what();
  }
}

}  // namespace

GPU_TEST("Random operations across threads and GPUs agree with a model", "[model]") {
  const unsigned operations = test::setting("STREAMGUARD_MODEL_OPERATIONS", 4000);
  const unsigned seed = test::setting("STREAMGUARD_MODEL_SEED", 1);
  const int devices = last_device().value() + 1;
  std::printf("Model: %u operations, seed %u, %u threads, %d GPUs\n", operations, seed, model_threads,
              devices);
  static_cast<void>(std::fflush(stdout));

  std::deque<Chain> chains;
  for (unsigned i = 0; i < model_threads; ++i) chains.emplace_back(static_cast<int>(i) % devices);
  {
    World world{devices};
    std::atomic<bool> stop{false};
    std::array<std::string, model_threads> failures;
    test::in_threads(model_threads, [&](int index) {
      const auto i = static_cast<unsigned>(index);
      failures.at(i) = play(world, chains[i], i, seed, (operations + i) / model_threads, stop);
    });
    for (const std::string& failure : failures) {
      if (!failure.empty()) FAIL_CHECK(failure);
    }
    if (stop) return;
    for (const auto& site : world.sites) CHECK(site->total[0] == 2 * site->launches);
  }
  for (const Chain& chain : chains) {
    chain.expect_agreement();
    CHECK(chain.keepsakes() == 0);
  }
}

}  // namespace robustness
