// Random programs with random updates, against a sequential evaluation.
#include <set>
#include <sstream>

#include "command_buffer/control_program.hpp"
#include "command_buffer/random_program.hpp"
#include "support/setting.hpp"

namespace test::commands {

namespace {

/// Whether two edges leave one node.
bool has_fork(const std::string& dot) {
  std::istringstream lines{dot};
  std::set<std::string> sources;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t arrow = line.find(" -> ");
    if (arrow != std::string::npos && !sources.insert(line.substr(0, arrow)).second) return true;
  }
  return false;
}

/// Launches a program several times with an update before each launch but the first, and never waits in
/// between. Returns whether it ran with branches.
bool check_program(unsigned seed, sg::CommandSchedule schedule) {
  // A gate makes sure that the launches are still queued, but HIP 5.2 holds little behind one.
  // Branches would hold queues of normal priority, which HIP 5.7 waits for to destroy a graph or a stream.
  const bool branches_block = runtime_version() == 507 && schedule == sg::CommandSchedule::concurrent;
  const bool gated = seed % 2 == 0 && !branches_block;
  const bool small = gated && runtime_version() < 507;
  const std::size_t launches = small ? 2 : 4;
  constexpr std::size_t words = RandomProgram::words;
  const Buffer<unsigned> memory{0, words};
  const Buffer<unsigned> snapshots{0, words * launches};
  // A new stream each time, because HIP 5.2 blocks the host at every 32nd memset of a stream.
  const auto stream = must(sg::OwnedStream::create(gpu0, apart_from_graphs()));
  std::vector<sg::Event> events;
  for (int i = 0; i < 4; ++i)
    must(events.emplace_back(must(sg::Event::create(gpu0))).record(stream.borrow()));
  // On CUDA a launch waits for the stream if it copies from host to host, or repeats a queued callback.
  RandomProgram program{seed, small ? 5 : 2 + seed % 39, memory.data(), events, !(is_cuda && gated)};
  auto buffer = must(sg::CommandBuffer::create(gpu0, {sg::CommandBufferMode::primary, schedule}));
  program.add_to(buffer);
  must(buffer.finalize());
  const bool branches = has_fork(buffer.plan_to_dot());

  const Staging staging{memory.bytes()};
  const auto copy = [&](void* to, const void* from) {
    detail::check(GPU(MemcpyAsync)(to, from, memory.bytes(), GPU(MemcpyDefault), stream.get()),
                  "taking a snapshot");
  };
  const Gate gate;
  if (gated) gate.hold(stream.get());
  std::vector<unsigned> cells(words);
  std::vector<unsigned> expected;
  for (std::size_t i = 0; i < launches; ++i) {
    if (i > 0) program.update(buffer);
    must(buffer.submit(stream.borrow()));
    copy(staging.get(), memory.data());
    copy(&snapshots[i * words], staging.get());
    program.evaluate(cells);
    expected.insert(expected.end(), cells.begin(), cells.end());
  }
  gate.open();
  must(stream.sync());
  const auto right = static_cast<std::size_t>(
      std::mismatch(expected.begin(), expected.end(), snapshots.begin()).first - expected.begin());
  INFO("seed " << seed << ", launch " << right / words << ", word " << right % words);
  CHECK(right == expected.size());
  REQUIRE_FALSE(gate.expired());
  return branches;
}

/// Returns how many programs had branches.
unsigned check_programs(sg::CommandSchedule schedule) {
  const auto seeds = test::setting("STREAMGUARD_TEST_SEEDS", 80);
  static_cast<void>(module_add());
  unsigned branching = 0;
  for (unsigned seed = 1; seed <= seeds; ++seed) branching += check_program(seed, schedule) ? 1U : 0U;
  return branching;
}

/// Moves the program's buffers among six places between launches, and tells the command buffer in each way.
void check_control_program(unsigned seed, sg::CommandBufferOptions options) {
  enum Change { none, restated, one_rebind, shuffled, shuffled_and_restated, forgotten, changes };
  constexpr std::size_t words = ControlProgram::words;
  constexpr std::size_t count = ControlProgram::buffers;
  const Buffer<unsigned> memory{0, 6 * words};
  options.schedule = both_schedules[seed % 5 == 0 ? 1 : 0];
  Rig rig{options};
  auto& buffer = rig.buffer;
  ControlProgram program{seed};
  std::array<unsigned*, 6> places{};  // The first four are in use.
  for (std::size_t i = 0; i < places.size(); ++i) places[i] = &memory[i * words];
  std::copy_n(places.begin(), count, program.places.begin());
  program.add_to(buffer);
  must(buffer.finalize());
  ControlProgram::Cells cells{};
  for (std::size_t i = 0; i < cells.size(); ++i)
    cells[i] = i % words < 3 ? combined(seed, 1, unsigned(i)) : 0;

  for (int launch = 0; launch < 6; ++launch) {
    const auto change = launch == 0 ? none : static_cast<Change>(1 + program.below(changes - 1));
    INFO("seed " << seed << ", launch " << launch << ", change " << change << ", native "
                 << is_native(options));
    auto next = places;
    const std::size_t chosen = program.below(count);
    const bool shuffles = change == restated || change == shuffled || change == shuffled_and_restated;
    for (std::size_t i = 0; shuffles && i < count; ++i) std::swap(next[i], next[program.below(next.size())]);
    if (change == one_rebind || change == forgotten) std::swap(next[chosen], next.back());
    std::vector<sg::BufferMove> moves;
    moves.reserve(count);
    for (std::size_t i = 0; i < count; ++i) moves.push_back({next[i], places[i], 4 * words});

    must(buffer.begin_update());
    if (change == one_rebind) must(buffer.rebind(next[chosen], places[chosen], 4 * words));
    if (change > one_rebind) must(buffer.rebind(moves));
    const bool refused = change == forgotten && program.hides(chosen);
    if (!refused) std::copy_n((places = next).begin(), count, program.places.begin());
    const bool all = change == restated || change == shuffled_and_restated;
    if (all) program.mutate();
    if (change != forgotten) program.restate(buffer, all);
    REQUIRE(code(buffer.finalize()) == (refused ? Errc::incompatible : Errc::ok));

    const auto laid_out = [&] {
      std::vector<unsigned> image(memory.size());
      for (std::size_t i = 0; i < count; ++i)
        std::copy_n(&cells[i * words], words, image.begin() + (places[i] - memory.data()));
      return image;
    };
    std::copy_n(laid_out().begin(), memory.size(), memory.begin());
    must(buffer.submit_for(rig.stream.borrow(), std::chrono::minutes{1}));
    must(rig.stream.sync());
    program.evaluate(cells);
    REQUIRE(std::equal(memory.begin(), memory.end(), laid_out().begin()));
  }
}

}  // namespace

GPU_TEST("Random programs with Cases, loops, updates and rebinds agree with an interpreter") {
  const auto ways = each_way();
  for (unsigned seed = 1; seed <= test::setting("STREAMGUARD_TEST_SEEDS", is_cuda ? 120 : 32); ++seed)
    check_control_program(seed, ways[seed % 8 < 6 ? 0 : 1 + seed / 8 % (ways.size() - 1)]);
}

GPU_TEST("Random programs with random updates match a sequential evaluation under the concurrent schedule") {
  CHECK(check_programs(sg::CommandSchedule::concurrent) >= 3);
}

GPU_TEST("Random programs with random updates match a sequential evaluation under the serial schedule") {
  CHECK(check_programs(sg::CommandSchedule::serial) == 0);
}

}  // namespace test::commands
