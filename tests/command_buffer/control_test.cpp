// Case, While and repeat, as the runtime's nodes and as decisions of the host.
#include <chrono>
#include <climits>
#include <memory>

#include "command_buffer/helpers.hpp"
#include "support/allocations.hpp"

namespace test::commands {
namespace {

using namespace std::chrono_literals;

sg::CommandBuffer counting_to(const Rig& rig, int limit) {
  return chain_of({{count_below, {}, rig.counter, rig.flag, limit}});
}

/// Zeroes the counter, and then runs `body` `count` times under a While.
sg::Command add_loop(sg::CommandBuffer& buffer, const Rig& rig, int count, const sg::CommandBuffer& body,
                     sg::Dependencies after = {}) {
  const auto reset = must(buffer.add_kernel(setting(rig.counter, 0), after));
  return must(buffer.add_while(rig.flag, counting_to(rig, count), body, {reset}));
}

}  // namespace

GPU_TEST("A Case runs the branch that its index names when its turn comes, or else the last") {
  for (const auto& way : each_way()) {
    Rig rig{way};
    const auto one = chain_of({setting(rig.x, 1)});
    const auto none = nested_buffer();
    const auto three = chain_of({setting(rig.x, 1), adding(rig.x, 2)});
    const auto index = must(rig.buffer.add_kernel({add_arrays, {}, rig.z, rig.counter, rig.y}));
    const auto chosen = must(rig.buffer.add_case(rig.y, {&one, &none, &three}, {index}));
    must(rig.buffer.add_kernel(multiplying(rig.x, 10), {chosen}));
    Ints seen;
    // 0xa5 is what the host fills its word with.
    for (const int value : {0, 1, 2, 3, -1, 0, INT_MIN, 256, 0xa5, static_cast<int>(0xa5a5a5a5), 1}) {
      *rig.x = 0;
      *rig.z = value;
      seen.push_back(rig.run());
    }
    CHECK(seen == Ints{10, 0, 30, 30, 30, 10, 30, 30, 30, 30, 0});
    CHECK(rig.buffer.is_host_driven() != is_native(way));
    CHECK(must(rig.buffer.describe(chosen)).kind == sg::CommandKind::case_of);
  }
}

GPU_TEST("A bool is one byte, and false is the first branch") {
  for (const auto& way : each_way()) {
    Rig rig{way};
    const auto first = chain_of({setting(rig.x, 1)});
    const auto second = chain_of({setting(rig.x, 2)});
    const auto only = chain_of({adding(rig.x, 10)});
    const bool* const odd_byte = rig.flag + 1;
    must(rig.buffer.add_case(odd_byte, {&only}, {must(rig.buffer.add_case(odd_byte, {&first, &second}))}));
    Ints seen;
    for (const int word : {0, 0x100, 0x7fff00ff, 0xa500, 0}) {
      rig.memory[8] = word;
      seen.push_back(rig.run());
    }
    CHECK(seen == Ints{11, 12, 11, 12, 11});
  }
}

GPU_TEST("A While tests first, and follows and precedes its neighbours") {
  for (const auto& way : each_way()) {
    for (const int count : {0, 1, 5}) {
      Rig rig{way};
      auto body = chain_of({multiplying(rig.x, 2)});
      must(body.add_kernel(adding(rig.y, 1)));
      *rig.flag = count == 0;
      const auto loop =
          add_loop(rig.buffer, rig, count, body, {must(rig.buffer.add_kernel(setting(rig.x, 1)))});
      must(rig.buffer.add_kernel({add_arrays, {}, rig.x, rig.counter, rig.z}, {loop}));
      rig.run();
      rig.run();
      CHECK(rig.xyz() == Ints{1 << count, 2 * count, (1 << count) + count + 1});
      CHECK(rig.buffer.is_host_driven() != is_native(way));
    }
  }
}

GPU_TEST("Cases and loops nest in bodies, in conditions and in nested buffers") {
  for (const auto& way : each_way()) {
    Rig rig{way};
    auto* const turn = reinterpret_cast<unsigned*>(rig.counter);
    int* const inner = &rig.memory[10];
    const auto even = chain_of({adding(rig.x, 1)});
    auto odd = nested_buffer();
    must(odd.add_while(rig.flag + 1, chain_of({{count_below, {}, inner, rig.flag + 1, 2}}),
                       chain_of({adding(rig.x, 100)}), {must(odd.add_memset(inner, 0U, 1))}));
    auto choice = nested_buffer();
    must(choice.add_case(rig.flag + 2, {&even, &odd},
                         {must(choice.add_kernel({pick, {}, rig.z, rig.flag + 2, turn, 1}))}));
    auto body = nested_buffer();
    must(body.add_repeat(3, choice));
    auto condition = counting_to(rig, 3);
    const auto tally = chain_of({adding(rig.y, 1)});
    must(condition.add_case(rig.flag, {&tally, &tally}, condition.commands()));
    auto loop = nested_buffer();
    must(loop.add_while(rig.flag, condition, body, {must(loop.add_memset(rig.counter, 0U, 1))}));
    must(rig.buffer.add_kernel(multiplying(rig.x, -1), {must(rig.buffer.add_nested(loop))}));
    rig.run();
    CHECK(rig.xyz() == Ints{-3 * (200 + 1 + 200), 4, -1});
    CHECK(rig.buffer.is_host_driven() != is_native(way));
  }
}

GPU_TEST("A body holds any command, and the host decides if a conditional node could not") {
  enum Extra { nothing, priority, callback, events, eager_step };
  const auto event = must(sg::Event::create(gpu0));
  for (const auto& way : each_way()) {
    for (const Extra extra : {nothing, priority, callback, events, eager_step}) {
      CAPTURE(extra, is_native(way));
      Rig rig{way};
      const Staging staging{sizeof(int)};
      const Body forked = [&](sg::Recording& recording) {
        must(adding(rig.z, 1).launch(must(recording.fork())));
        must(adding(rig.x, 1).launch(recording.stream()));
        if (extra != eager_step) return sg::Status{};
        return recording.eager([x = rig.x](sg::BorrowedStream on) { return multiplying(x, 2).launch(on); });
      };
      auto body = nested_buffer();
      auto last = must(body.add_trace(forked, {must(body.add_empty())}));
      if (extra == callback) last = must(body.add_host_callback(double_it, rig.x, {last}));
      if (extra == events)
        last = must(body.add_event_wait(event, {must(body.add_event_record(event, {last}))}));
      last = must(body.add_memset(staging.get(), 0U, 1, {last}));
      last = must(body.add_copy(staging.get(), rig.x, sizeof(int), {last}));
      last = must(body.add_copy(rig.y, staging.get(), sizeof(int), {last}));
      must(body.add_copy(&rig.memory[10], rig.y, sizeof(int), {last}));
      add_loop(rig.buffer, rig, 3, body);
      if (extra == priority) must(rig.buffer.set_priority(sg::Priority::high));
      const int x = extra == callback || extra == eager_step ? 14 : 3;
      rig.run();
      CHECK(Ints{*rig.x, *rig.y, *rig.z, rig.memory[10]} == Ints{x, x, 3, x});
      CHECK(rig.buffer.is_host_driven() == (!is_native(way) || extra > priority));
    }
  }
}

GPU_TEST("An update reaches predicates, conditions, bodies and counts") {
  for (const auto& way : each_way()) {
    Rig rig{way};
    auto& buffer = rig.buffer;
    const auto loop = add_loop(buffer, rig, 2, chain_of({adding(rig.x, 1)}));
    const auto one = chain_of({setting(rig.y, 1)});
    const auto two = chain_of({setting(rig.y, 2)});
    rig.memory[11] = 1;
    const auto chosen = must(buffer.add_case(&rig.memory[10], {&one, &two}));
    const auto repeated = must(buffer.add_repeat(2, chain_of({adding(rig.z, 1)})));
    rig.run();
    CHECK(rig.xyz() == Ints{2, 1, 2});

    const tap::Log log;
    const auto five = chain_of({setting(rig.y, 5)});
    must(buffer.begin_update());
    must(buffer.update_while(loop, rig.flag, counting_to(rig, 3), chain_of({adding(rig.x, 10)})));
    must(buffer.update_case(chosen, &rig.memory[10], {&five, &two}));
    must(buffer.update_repeat(repeated, 2, chain_of({adding(rig.z, 10)})));
    rig.run();
    CHECK(rig.xyz() == Ints{32, 5, 22});
    CHECK((log.count("GraphInstantiate") == 0) ==
          way.capabilities.value_or(must(sg::graph_capabilities())).kernel_updates);

    must(buffer.begin_update());
    must(buffer.update_while(loop, rig.flag + 1, chain_of({{count_below, {}, rig.counter, rig.flag + 1, 1}}),
                             chain_of({adding(rig.x, 100)})));
    must(buffer.update_case(chosen, &rig.memory[11], {&five, &two}));
    rig.run();
    CHECK(rig.xyz() == Ints{132, 2, 42});

    must(buffer.begin_update());
    must(buffer.update_repeat(repeated, 0, chain_of({adding(rig.z, 10)})));
    rig.run();
    CHECK(rig.xyz() == Ints{232, 2, 42});
  }
}

GPU_TEST("Launches with no decision for the host stay queued, each with the arguments that it had") {
  for (const auto& way : each_way()) {
    Rig rig{way};
    auto& buffer = rig.buffer;
    const bool native = is_native(way);
    const auto body = chain_of({adding(rig.x, 1)});
    const auto loop = native ? add_loop(buffer, rig, 2, body) : must(buffer.add_repeat(2, body));
    must(buffer.finalize());
    CHECK_FALSE(buffer.is_host_driven());
    const Gate gate;
    gate.hold(rig.stream.get());
    rig.submit();
    must(buffer.begin_update());
    const auto other = chain_of({adding(rig.x, 10)});
    must(native ? buffer.update_while(loop, rig.flag, counting_to(rig, 3), other)
                : buffer.update_repeat(loop, 3, other));
    must(buffer.finalize());
    rig.submit();
    CHECK(*rig.x == 0);
    gate.open();
    must(rig.stream.sync());
    CHECK((*rig.x == 32 && !gate.expired()));
  }
}

GPU_TEST("A decision waits for no stream or device, and in steady state creates nothing") {
  NEED_INDEPENDENT_WAITS();
  for (const auto& way : each_way()) {
    Rig rig{way};
    // Its priority is not that of the rig's stream, and so neither is its hardware queue.
    const auto priority =
        apart_from_graphs().priority == sg::Priority::high ? sg::Priority::normal : sg::Priority::high;
    const auto unrelated = must(sg::OwnedStream::create(gpu0, {{}, priority}));
    add_loop(rig.buffer, rig, 4, chain_of({adding(rig.x, 1)}));
    rig.run();
    rig.run();
    const Gate gate;
    gate.hold(unrelated.get());
    const tap::Log log;
    rig.submit();
    CHECK((log.host_waits() == 0 && log.creations() == 0));
    must(rig.stream.sync());
    const tap::Pause unlogged;
    const Allocations allocations;
    rig.submit();
    const std::size_t allocated = allocations.count();
    must(rig.stream.sync());
    CHECK((allocated == 0 && *rig.x == 16 && !gate.expired()));
  }
}

GPU_TEST("A deadline ends the wait for a decision, and the buffer can be submitted again") {
  Rig rig{each_way()[1]};
  const Staging index{sizeof(int)};
  const auto zero = chain_of({adding(rig.y, 1)});
  const auto one = chain_of({adding(rig.z, 1)});
  // The launch that times out asks for branch 0, and the next one for branch 1.
  const auto ask = must(rig.buffer.add_copy(index.get(), rig.x, sizeof(int)));
  const auto count = must(rig.buffer.add_kernel(adding(rig.x, 1), {ask}));
  must(rig.buffer.add_case(static_cast<int*>(index.get()), {&zero, &one}, {count}));
  must(rig.buffer.finalize());
  const Gate gate;
  gate.hold(rig.stream.get());
  CHECK(naming(rig.buffer.submit_for(rig.stream.borrow(), 1ms), "Case or a While") == Errc::timed_out);
  gate.open();
  CHECK_OK(rig.buffer.submit_for(rig.stream.borrow(), 1h));
  must(rig.stream.sync());
  CHECK((rig.xyz() == Ints{2, 0, 1} && !gate.expired()));

  Rig endless{each_way()[1]};
  *endless.flag = true;
  must(endless.buffer.add_while(endless.flag, nested_buffer(), nested_buffer()));
  must(endless.buffer.finalize());
  CHECK(code(endless.buffer.submit_for(endless.stream.borrow(), 5ms)) == Errc::timed_out);
  must(endless.stream.sync());
  *endless.flag = false;
  CHECK_OK(endless.buffer.submit(endless.stream.borrow()));
  must(endless.stream.sync());
}

GPU_TEST("A capture takes a repeat and conditional nodes, and refuses the host's decisions unharmed") {
  for (const auto& way : each_way()) {
    Rig rig{way};
    auto repeating = must(sg::CommandBuffer::create(gpu0, way));
    must(repeating.add_repeat(3, chain_of({adding(rig.x, 1), multiplying(rig.x, 2)})));
    must(repeating.finalize());
    add_loop(rig.buffer, rig, 2, chain_of({adding(rig.y, 1)}));
    must(rig.buffer.finalize());
    const Errc expected = is_native(way) ? Errc::ok : Errc::stream_capturing;
    const int turns = is_native(way) ? 2 : 0;

    RawCapture capture{rig.stream.get()};
    must(repeating.submit(rig.stream.borrow()));
    CHECK(code(rig.buffer.submit(rig.stream.borrow())) == expected);
    must(sg::Kernel{add_arrays, {}, rig.x, rig.y, rig.z}.launch(rig.stream.borrow()));
    capture.replay();
    CHECK(rig.xyz() == Ints{14, turns, 14 + turns});

    const Body submit = [&](sg::Recording& recording) { return rig.buffer.submit(recording.stream()); };
    const auto graph = must(sg::GraphRecorder::create(gpu0)).record(submit);
    CHECK(code(graph) == expected);
    if (graph) must(graph->launch(rig.stream.borrow()));
    must(rig.stream.sync());
    CHECK(*rig.y == 2 * turns);
  }
}

GPU_TEST("A buffer with a While is built, run and closed beside a caller's global capture") {
  for (const auto& way : each_way()) {
    Rig rig{way};
    const auto captured = must(sg::OwnedStream::create(gpu0));
    RawCapture capture{captured.get()};
    must(adding(rig.y, 1).launch(captured.borrow()));
    add_loop(rig.buffer, rig, 2, chain_of({adding(rig.x, 1)}));
    rig.run();
    must(rig.buffer.close());
    capture.replay();
    CHECK(rig.xyz() == Ints{2, 1, 0});
  }
}

GPU_TEST("A Case or a loop that cannot run is refused by name") {
  for (const auto& way : each_way()) {
    Rig rig{way};
    auto& buffer = rig.buffer;
    const auto body = chain_of({adding(rig.x, 1)});
    const auto* const askew = reinterpret_cast<const int*>(rig.flag + 1);
    const std::pair<sg::Result<sg::Command>, const char*> refusals[] = {
        {buffer.add_case(rig.x, {}), "needs a branch"},
        {buffer.add_case(rig.x, {&body, nullptr}), "branch 1 is null"},
        {buffer.add_case(nullptr, {&body}), "null"},
        {buffer.add_case(askew, {&body}), "misaligned"},
        {buffer.add_case(rig.flag, {&body, &body, &body}), "2 branches"},
        {buffer.add_while(nullptr, body, body), "null"},
        {buffer.add_while(rig.flag, body, buffer), "in itself"},
    };
    for (const auto& [refused, text] : refusals)
      CHECK(naming(refused.error(), text) == Errc::invalid_argument);
    CHECK(buffer.size() == 0);

    const auto chosen = must(buffer.add_case(rig.y, {&body}));
    CHECK(rig.run() == 1);
    const auto longer = chain_of({adding(rig.x, 1), adding(rig.x, 1)});
    const auto wrong = chain_of({oversized(rig.x)});
    const auto pageable = std::make_unique<int>();
    must(buffer.begin_update());
    CHECK(Ints{code(buffer.update_case(chosen, rig.y, {&longer})) == Errc::incompatible,
               code(buffer.update_case(chosen, rig.y, {&body, &body})) == Errc::incompatible,
               code(buffer.update_case(chosen, rig.flag, {&body})) == Errc::incompatible,
               code(buffer.update_repeat(chosen, 1, body)) == Errc::incompatible,
               code(buffer.update_case(chosen, rig.y, {nullptr})) == Errc::invalid_argument,
               !buffer.finalize().ok()} == Ints(6, 1));
    must(buffer.begin_update());
    must(buffer.update_case(chosen, pageable.get(), {&body}));
    CHECK(naming(buffer.finalize(), "device or pinned") == Errc::invalid_argument);
    CHECK(rig.run() == 2);
    must(buffer.begin_update());
    must(buffer.update_case(chosen, rig.y, {&wrong}));
    CHECK(naming(buffer.finalize(), "command 0 (case)") != Errc::ok);
  }
}

GPU_TEST("A predicate on another device is refused") {
  NEED_GPUS(2);
  NEED_VIRTUAL_GPUS();
  const Buffer<bool> elsewhere{1};
  Rig rig;
  must(rig.buffer.add_while(elsewhere.data(), nested_buffer(), nested_buffer()));
  CHECK(naming(rig.buffer.finalize(), "command 0 (while)") == Errc::wrong_device);
}

GPU_TEST("A fence follows the copy of a predicate that the host watches") {
  NEED_VIRTUAL_GPUS();
  Rig rig{each_way().back()};
  add_loop(rig.buffer, rig, 3, chain_of({adding(rig.x, 1)}));
  must(rig.buffer.finalize());
  const tap::Log log;
  rig.submit();
  std::vector<std::string_view> names;
  for (const tap::Record& record : log.records()) {
    if (record.name == "GraphLaunch" || record.name == "EventRecord") names.push_back(record.name);
  }
  // The first launch resets the counter, and each of the others ends with the copy.
  REQUIRE(names.size() == 1 + 2 * 4);
  for (std::size_t i = 2; i < names.size(); i += 2) CHECK(names[i] == "EventRecord");
  must(rig.stream.sync());
  CHECK(*rig.x == 3);
}

GPU_TEST("A predicate of a While that does not reach the host is an error, and no endless loop") {
  Rig rig{each_way().back()};
  must(rig.buffer.add_while(rig.flag, chain_of({adding(rig.y, 1)}), chain_of({adding(rig.x, 1)})));
  must(rig.buffer.finalize());
  {
    const tap::Fault lost{"GraphLaunch", INT_MAX, tap::error::unreported};
    CHECK(naming(rig.buffer.submit_for(rig.stream, std::chrono::seconds{5}), "has not reached the host") ==
          Errc::runtime_error);
  }
  CHECK(rig.run() == 0);
}

GPU_TEST("Every byte but zero lets a While go on, also after its predicate has moved") {
  for (const auto& way : each_way()) {
    Rig rig{way};
    const auto condition = nested_buffer();
    const auto counting_down = [&](int* left) { return chain_of({adding(rig.x, 1), adding(left, -1)}); };
    const auto low_byte = [](const int* left) { return reinterpret_cast<const bool*>(left); };
    const auto loop = must(rig.buffer.add_while(low_byte(rig.y), condition, counting_down(rig.y)));
    must(rig.buffer.finalize());
    *rig.y = 255;
    CHECK(rig.run() == 255);
    must(rig.buffer.begin_update());
    must(rig.buffer.update_while(loop, low_byte(rig.z), condition, counting_down(rig.z)));
    must(rig.buffer.finalize());
    *rig.x = 0;
    *rig.z = 0xa5;  // The host fills its word with this byte.
    CHECK(rig.run() == 0xa5);
  }
}

GPU_TEST("A deadline bounds a repeat, on a stream that is held and on one that is not") {
  for (const bool held : {false, true}) {
    CAPTURE(held);
    // There some 15 unfinished launches block the host.
    if (held && !is_cuda && runtime_version() < 507) continue;
    Rig rig;
    auto inner = nested_buffer();
    must(inner.add_repeat(4, chain_of({adding(rig.x, 1)})));
    must(rig.buffer.add_repeat(1'000'000'000, inner));
    must(rig.buffer.finalize());
    const Gate gate;
    if (held) gate.hold(rig.stream.get());
    const tap::Log log;
    CHECK(naming(rig.buffer.submit_for(rig.stream, std::chrono::milliseconds{held ? 200 : 10}), "repeat") ==
          Errc::timed_out);
    if (held) CHECK(log.count("GraphLaunch") < 200);
    gate.open();
    must(rig.stream.sync());
    CHECK(static_cast<std::size_t>(*rig.x) == log.count("GraphLaunch"));
  }
}

GPU_TEST("A deadline bounds many short repeats in a row") {
  if (!is_cuda && runtime_version() < 507) SKIP("some 15 unfinished launches block the host");
  Rig rig{sg::CommandSchedule::serial};
  const auto body = chain_of({adding(rig.x, 1)});
  for (int i = 0; i < 12; ++i) must(rig.buffer.add_repeat(50, body));
  must(rig.buffer.finalize());
  const Gate gate;
  gate.hold(rig.stream.get());
  const tap::Log log;
  CHECK(rig.buffer.submit_for(rig.stream, std::chrono::milliseconds{200}).code() == Errc::timed_out);
  CHECK(log.count("GraphLaunch") < 200);
}

#if defined(STREAMGUARD_TEST_CUDA)
GPU_TEST("The host decides where CUDA refuses a conditional node or cannot compile its kernel") {
  for (const auto& [call, error] : {std::pair{"GraphAddNode", cudaErrorInvalidValue},
                                    std::pair{"ModuleGetFunction", cudaErrorJitCompilerNotFound}}) {
    Rig rig;
    add_loop(rig.buffer, rig, 3, chain_of({adding(rig.x, 1)}));
    const tap::Fault fault{call, 1000, error};
    CHECK(rig.run() == 3);
    CHECK(rig.buffer.is_host_driven());
  }
}
#endif

}  // namespace test::commands
