#include <algorithm>
#include <cstdlib>
#include <vector>

#include "launch.hpp"
#include "scenarios.hpp"
#include "support/vendor.hpp"

namespace vgpu_test {
namespace {

struct Expected {
  std::string scenario;
  std::vector<std::string> parts;
  int since = 0;  // the first version of HIP that can play it
  std::size_t findings = 1;
};

std::vector<Expected> expectations() {
  const std::string set = "kernel test::set(int*, int) may write it through argument 1";
  const std::string combine = "unsigned int) reads it through argument 2";
  const std::string race = "race: nothing orders";
  const std::string freed = "use of freed memory";
  const std::string new_owner = "a graph is replayed into memory that has a new owner";
  const std::string beside = "sends work to a stream that is not capturing";
  const std::string left_out = "a capture leaves out a call";
  std::vector<Expected> all{
      {"two_kernels",
       {race, set, combine, "on GPU 0, queue ",
        "stream_mistakes.cpp:", "byte 0 of an allocation of 262144 bytes on GPU 0, from hipMalloc",
        "What to do: record an event on stream "}},
      {"kernel_then_copy", {set, "a copy reads it", "from hipMemcpyAsync", "byte 400 "}},
      {"copy_then_kernel",
       {"a copy writes it", combine, "\n      unchecked argument 2 of kernel test::combine"}},
      {"null_stream_copy",
       {set, "from hipMemcpy on the null stream", "not ordered with non-blocking streams"}},
      {"memset_returns_early", {"a fill writes it", "from hipMemset on", combine}},
      {"device_copy_returns_early", {"a copy writes it", combine}},
      {"pinned_copy_returns_early", {"a copy reads it", set}},
      {"empty_transfers", {set, combine}},
      {"early_event", {set, combine}},
      {"input_overwritten", {combine, "a fill writes it"}},
      {"wait_on_another_stream", {set, combine}},
      {"event_query", {set, combine}},
      {"elapsed_time", {set, combine}},
      {"stream_query", {set, combine}},
      {"callback", {set, combine}},
      {"per_thread_streams", {set, combine}},
      {"wait_for_value", {set, combine}},
      {"polled_count", {race, set, combine, "value_mistakes.cpp:"}},
      {"polled_earlier_count", {set, combine}},
      {"polled_count_restarted", {set, combine}},
      {"polled_old_count", {set, combine}},
      {"wait_for_old_count", {set, combine}},
      {"wait_for_rising_count", {set, combine}},
      {"one_byte_of_overlap", {"a fill writes it", set, "byte 1024 "}},
      {"columns_overlap", {"a fill writes it", "a copy writes it", "byte 320 ", "from hipMallocPitch"}, 600},
      {"pointer_not_const", {combine, "\n      shared argument 1 of kernel test::add(int*, int)"}},
      {"block_reused", {race, set, "byte 0 of a pool's block of 256 bytes"}},
      {"block_freed", {freed, set, "freed by its pool", "byte 256 of a pool's block of 512 bytes"}},
      {"block_freed_twice", {freed, "streamguard_check_freed on the host", "free it only once"}},
      {"freed", {freed, set, "freed by hipFree"}},
      {"freed_in_stream_too_early", {race, combine, "hipFreeAsync on stream "}, 507},
      {"used_before_allocated", {race, "hipMallocAsync on stream ", set}, 507},
      {"freed_while_another_gpu_uses_it", {race, "on GPU 1", "hipHostFree on the host", "before freeing"}},
      {"wrong_device", {"memory of another GPU", set, "on GPU 1", "hipDeviceEnablePeerAccess(0, 0)"}},
      {"shared_workspace", {race, set, "from hipGraphLaunch"}},
      {"branch_not_joined", {set, combine, "add a dependency between the two nodes"}, 600},
      {"command_buffer_edge",
       {"a fill writes it", combine, "in mistakes::command_buffer_edge at", "depend"},
       600},
      {"pool_block_freed",
       {freed, set, "freed by its pool", "byte 8 of a pool's block of 1024 bytes",
        "in mistakes::pool_block_freed at"}},
      {"pool_block_on_two_streams", {race, combine, set, "byte 0 of a pool's block of 1024 bytes", "use_on"}},
      {"pool_block_replayed", {freed, set, "from hipGraphLaunch", "a pool's block of 1024 bytes"}},
      {"replay_over_freed", {freed, set, "from hipGraphLaunch", "a graph keeps the addresses"}},
      {"event_wait_node", {set, combine}},
      {"event_record_node", {set, combine}},
      {"block_has_new_owner",
       {new_owner, set, "byte 16 of a pool's block of 512 bytes", "the graph was made for"}},
      {"block_of_each_step", {new_owner, "byte 128 of a pool's block"}},
      {"cached_graph_has_new_owner",
       {new_owner, "in mistakes::cached_graph_has_new_owner at", "declare it in a cache's key"}},
      {"command_buffer_has_new_owner", {new_owner, "a fill writes it"}},
      {"work_beside_capture",
       {beside, "kernel test::set(int*, int) ran at once", "hipStreamBeginCapture on stream ",
        "capture_mistakes.cpp:"}},
      {"set_up_beside_capture", {beside, "from hipMemsetD32Async"}},
      {"call_not_captured", {left_out, "does not capture hipMemcpyPeerAsync"}, 507},
      {"graph_launched_in_capture", {left_out, "does not capture hipGraphLaunch"}, 507},
      {"deep_in_a_library",
       {"\n      in deep_fill at libdeep.so+0x", "\n      in mistakes::deep_in_a_library at "}},
      {"every_call", {"from hipMemset3DAsync", "from hipExtModuleLaunchKernel"}, 0, 17},
  };
  const int version = test::runtime_version();
  const std::vector<std::string> resized{"a capture has changed a launch", "runs 8 threads", "asked for 10"};
  all.push_back(version < 700 ? Expected{"partial_block", resized, 507}
                              : Expected{"partial_block", {}, 0, 0});
  all.erase(
      std::remove_if(all.begin(), all.end(), [&](const Expected& each) { return version < each.since; }),
      all.end());
  return all;
}

Outcome play_all(const std::string& how) {
  std::string names;
  for (const Expected& expected : expectations()) {
    names += " " + expected.scenario;
  }
  return launch("--check ./mistakes " + how + names);
}

/// "fast" and "slow", each as often as STREAMGUARD_TEST_RUNS says.
std::vector<std::string> paces() {
  const char* const runs = std::getenv("STREAMGUARD_TEST_RUNS");
  std::vector<std::string> all;
  for (int run = 0; run < (runs != nullptr ? std::stoi(runs) : 1); ++run) {
    all.insert(all.end(), {"fast", "slow"});
  }
  return all;
}

}  // namespace

TEST_CASE("Each planted mistake is reported once, whether or not the work happened to be over", "[planted]") {
  for (const std::string& pace : paces()) {
    const Outcome outcome = play_all("planted " + pace);
    CHECK(outcome.status == found_something);
    const auto outputs = scenarios_of(outcome);
    for (const Expected& expected : expectations()) {
      const std::string& output = outputs.at(expected.scenario);
      CAPTURE(pace, output);
      CHECK(occurrences(output, finding) == expected.findings);
      CHECK(occurrences(output, "\n  What to do: ") == expected.findings);
      CHECK(occurrences(output, "If both only read") == 0);
      for (const std::string& part : expected.parts) {
        CAPTURE(part);
        CHECK(occurrences(output, part) != 0);
      }
    }
  }
}

TEST_CASE("Their mended forms are not reported") {
  for (const std::string& pace : paces()) {
    const Outcome outcome = play_all("mended " + pace);
    CAPTURE(pace);
    check_none_found(outcome);
  }
}

TEST_CASE("A single hardware queue hides nothing", "[planted]") {
  const bool has_branches = test::runtime_version() >= 600;
  const Outcome outcome = launch(
      std::string{"--check ./mistakes planted fast two_kernels"} + (has_branches ? " branch_not_joined" : ""),
      "GPU_MAX_HW_QUEUES=1");
  CHECK_THAT(outcome.output, ContainsSubstring(has_branches ? "--check: 2 findings" : "--check: 1 finding"));
}

TEST_CASE("Findings are suppressed by a kernel's name or a caller's, and no others", "[planted]") {
  const Outcome some = launch(
      "--check '--suppress=test::comb*' --suppress=mistakes::freed ./mistakes planted fast two_kernels freed "
      "kernel_then_copy");
  CHECK(some.status == found_something);
  CHECK(occurrences(some.output, finding) == 1);
  CHECK_THAT(scenarios_of(some).at("kernel_then_copy"), ContainsSubstring(finding));
  CHECK(launch("--check --suppress=test::set ./mistakes planted fast two_kernels").status == 0);
}

TEST_CASE("A stripped library's other functions are neither named nor suppressed", "[planted]") {
  const auto play = [](const std::string& name) {
    return launch("--check '--suppress=" + name + "' ./mistakes planted fast deep_in_a_library");
  };
  CHECK_THAT(play("deep_bystander").output, ContainsSubstring(finding) && !ContainsSubstring("bystander"));
  CHECK(play("deep_fill").status == 0);
  CHECK(play("call_mistakes.cpp:*").status == 0);
}

TEST_CASE("A program that looks up HIP's functions by name is checked", "[planted]") {
  CHECK_THAT(launch("--check ./by_name '" VGPU_TEST_HIP "'").output,
             ContainsSubstring("finding: race") && ContainsSubstring("from hipMemsetAsync on stream 2"));
}

TEST_CASE("A run without work says that nothing was checked") {
  CHECK_THAT(launch("--check true").output,
             ContainsSubstring("warning: ") && ContainsSubstring("nothing was checked"));
}

TEST_CASE("A finding counts though the program that it is in is started by another", "[planted]") {
  CHECK(launch("--check sh -c './mistakes planted fast freed; exit 0'").status == found_something);
}

TEST_CASE("Unchecked, nothing is reported, and work on freed memory does no harm", "[planted]") {
  const Outcome outcome = launch("./mistakes planted slow freed replay_over_freed block_freed two_kernels");
  CHECK(outcome.status == 0);
  CHECK(occurrences(outcome.output, finding) == 0);
}

}  // namespace vgpu_test
