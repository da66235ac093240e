#include "streamguard/hosts/onnxruntime/detail/staging_plan.hpp"

#include <array>

#include "support/catch.hpp"

namespace test {

/// A plan for a tensor that stays, one of `bytes` that the test moves, and an empty one that moves with it.
struct Staged {
  using Plan = streamguard::detail::plugin::StagingPlan;

  void run_at(std::size_t place) {
    plan.note({{places.data(), 4}, {&places.at(place), bytes}, {&places.at(place), 0}});
  }

  int runs_until_in_place(std::size_t place) {
    int runs = 0;
    for (run_at(place); plan.is_staged(1); run_at(place)) ++runs;
    return runs;
  }

  bool loses(int eager_microseconds, int replay_microseconds) {
    run_at(1);
    run_at(2);
    using std::chrono::microseconds;
    // Only the quickest of each counts.
    for (int i = 0; plan.times_eager_run(); ++i)
      plan.note_eager_run(microseconds{i == 3 ? eager_microseconds : 9999});
    for (int i = 0; plan.times_replay(); ++i) {
      CHECK_FALSE(plan.is_slower());
      plan.note_replay(microseconds{i == 5 ? replay_microseconds : 9999});
    }
    return plan.is_slower();
  }

  std::size_t bytes = 300;
  std::array<char, 3> places{};
  Plan plan{};
};

TEST_CASE("Only a tensor that moves is staged, and for longer each time that it leaves a graph's place") {
  Staged staged;
  staged.run_at(1);
  CHECK(staged.plan.bytes() == 0);
  CHECK_FALSE(staged.plan.times_eager_run());
  staged.run_at(2);
  CHECK(staged.plan.bytes() == 512);
  CHECK_FALSE((staged.plan.is_staged(0) || staged.plan.is_staged(2)));
  CHECK(staged.runs_until_in_place(1) == 32);
  CHECK(staged.runs_until_in_place(2) == 128);
  CHECK(staged.runs_until_in_place(1) == 512);
}

TEST_CASE("A staged graph is kept only if it is quicker than eager runs, with its copies") {
  CHECK_FALSE(Staged{}.loses(20, 10));
  CHECK(Staged{}.loses(10, 20));
  CHECK(Staged{std::size_t{64} << 20U}.loses(20, 10));

  Staged settled;
  CHECK(settled.loses(10, 20));
  settled.runs_until_in_place(2);
  CHECK_FALSE(settled.plan.is_slower());
}

}  // namespace test
