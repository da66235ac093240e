// What XLA asks of a command buffer, through the class in examples/xla. The names in brackets are the cases
// of XLA's gpu_command_buffer_test.cc that a test covers, from that file's versions of early 2025 and of
// 2026. Its execution scopes and barriers have since become dependencies and empty commands, and If a Case.
#include <memory>
#include <optional>

#include "command_buffer/helpers.hpp"
#include "xla/command_buffer.hpp"

namespace test::commands::xla {
namespace {

using Xla = xla_backend::CommandBuffer<Runtime>;
using Stream = xla_backend::Stream<Runtime>;
using Commands = Xla::Commands;
using Command = const Xla::Command*;
constexpr unsigned length = 4;

/// `out = a op b`, as XLA holds it.
struct Binary {
  void (*function)(const int*, const int*, int*);
  const int* a;
  const int* b;
  int* out;

  operator xla_backend::Launch() const {
    return {reinterpret_cast<const void*>(function), 1, length, {&a, &b, &out}};
  }
};

/// The callbacks for a body of one launch. It refers to itself, so that a test can change `launch`.
struct OneLaunch {
  xla_backend::Launch launch;
  Command command = nullptr;

  Xla::CreateCommands create() {
    return [this](Xla* body, const Commands& after) {
      return Commands{command = must(body->CreateLaunch(launch, after))};
    };
  }
  Xla::UpdateCommands update() {
    return [this](Xla* body) { return body->UpdateLaunch(command, launch); };
  }
};

sg::Result<Commands> no_commands(Xla* /*body*/, const Commands& /*after*/) { return Commands{}; }
sg::Status no_updates(Xla* /*body*/) { return {}; }

/// Arrays in device memory, which the host reaches only through the stream: a = 2, b = 3, and zeroes.
struct Executor {
  explicit Executor(const sg::CommandBufferOptions& options = {})
      : buffer{must(Xla::Create(queue, options))} {
    must(stream.MemZero(memory.get(), bytes));
    fill(a, 2);
    fill(b, 3);
  }

  void fill(int* array, int value) {
    must(stream.Memset32(array, static_cast<std::uint32_t>(value), length * sizeof(int)));
  }
  void set(bool value) { must(stream.borrow().fill(predicate, static_cast<std::uint8_t>(value), 1)); }
  [[nodiscard]] std::unique_ptr<Xla> nested() const { return must(Xla::Create(queue, {Xla::Mode::nested})); }

  Ints read(const int* from, std::size_t count) {
    Ints values(count, -1);
    must(stream.Memcpy(values.data(), from, count * sizeof(int)));
    must(stream.BlockHostUntilDone());
    return values;
  }

  /// Submits the buffer, and gives the value of each array, or -1 if its elements differ.
  Ints run(std::initializer_list<const int*> arrays) {
    if (buffer->state() != Xla::State::finalized) must(buffer->Finalize());
    must(buffer->Submit(&stream));
    Ints values;
    for (const int* array : arrays) {
      const Ints all = read(array, length);
      values.push_back(all == Ints(length, all[0]) ? all[0] : -1);
    }
    return values;
  }

  static constexpr std::size_t bytes = 1024;
  Staging memory{bytes};
  int* const a = static_cast<int*>(memory.get());
  int* const b = a + length;
  int* const c = b + length;
  int* const d = c + length;
  int* const index = d + length;
  bool* const predicate = reinterpret_cast<bool*>(index + length);
  int* const more = a + 32;
  sg::ReleaseQueue queue = must(sg::ReleaseQueue::create(gpu0));
  Stream stream = must(Stream::Create(gpu0));
  std::unique_ptr<Xla> buffer;
};

}  // namespace

GPU_TEST("XLA: a launch, a copy and a memset run and are updated") {
  // [LaunchSingleKernel, MemcpyDeviceToDevice, Memset]
  Executor x;
  const Command launch = must(x.buffer->CreateLaunch(Binary{add_arrays, x.a, x.b, x.c}, {}));
  const Command memset = must(x.buffer->CreateMemset(x.index, 42U, length, {}));
  const Command copy = must(x.buffer->CreateMemcpyD2D(x.more, x.index, 16, {memset}));
  CHECK(x.run({x.c, x.d, x.index, x.more}) == Ints{5, 0, 42, 42});
  must(x.buffer->Update());
  must(x.buffer->UpdateLaunch(launch, Binary{add_arrays, x.a, x.b, x.d}));
  must(x.buffer->UpdateMemset(memset, x.more, 43U, length));
  must(x.buffer->UpdateMemcpyD2D(copy, x.index, x.more, 16));
  x.fill(x.c, 0);
  CHECK(x.run({x.c, x.d, x.index, x.more}) == Ints{0, 5, 43, 43});
}

GPU_TEST("XLA: a typed launch runs and is updated") {
  Executor x;
  const Command launch = must(x.buffer->CreateLaunch(add_arrays, length, 1, std::nullopt, {}, x.a, x.b, x.c));
  CHECK(x.run({x.c, x.d}) == Ints{5, 0});
  must(x.buffer->Update());
  must(x.buffer->UpdateLaunch(launch, multiply_arrays, length, 1, std::nullopt, x.a, x.b, x.d));
  CHECK(x.run({x.c, x.d}) == Ints{5, 6});
}

GPU_TEST("XLA: a launch has a priority of its own where the runtime has any") {
  Executor x;
  const Command empty = must(x.buffer->CreateEmptyCmd({}, sg::Priority::high));
  const Command urgent =
      must(x.buffer->CreateLaunch(Binary{add_arrays, x.a, x.b, x.c}, {empty}, sg::Priority::high));
  const Command plain = must(x.buffer->CreateLaunch(Binary{add_arrays, x.a, x.c, x.d}, {urgent}));
  CHECK(x.buffer->buffer().priority(urgent->handle).has_value() == sg::CommandBuffer::supports_priority());
  CHECK_FALSE(x.buffer->buffer().priority(plain->handle).has_value());
  CHECK(x.run({x.c, x.d}) == Ints{5, 7});
}

GPU_TEST("XLA: clusters of several blocks and DNN graphs are refused by name, which undoes an update") {
  Executor x;
  const Binary sum{add_arrays, x.a, x.b, x.c};
  const Binary product{multiply_arrays, x.a, x.b, x.c};
  xla_backend::Launch launch = sum;
  launch.cluster = xla_backend::Dim3{1, 1, 1};
  const Command command = must(x.buffer->CreateLaunch(launch, {}));
  const auto refuses = [](const auto& outcome, const char* name) {
    return naming(status_of(outcome), name) == Errc::unsupported;
  };
  for (const xla_backend::Dim3 cluster : {xla_backend::Dim3{2}, {1, 2}, {1, 1, 2}, {0}}) {
    launch.cluster = cluster;
    CHECK(refuses(x.stream.LaunchKernel(launch), "cluster"));
    CHECK(refuses(x.buffer->CreateLaunch(launch, {}), "cluster"));
    CHECK(refuses(x.buffer->CreateLaunch(add, 1, 1, cluster, {}, x.c, 1), "cluster"));
  }
  struct {
  } graph;
  CHECK(refuses(x.buffer->CreateDnnGraphCommand(graph, x.stream, {x.a}, {}), "CreateDnnGraphCommand"));
  CHECK(x.buffer->buffer().size() == 1);
  CHECK(x.run({x.c}) == Ints{5});

  const std::pair<const char*, std::function<sg::Status()>> updates[] = {
      {"cluster", [&] { return x.buffer->UpdateLaunch(command, launch); }},
      {"cluster", [&] { return x.buffer->UpdateLaunch(command, add, 1, 1, launch.cluster, x.c, 1); }},
      {"UpdateDnnGraphCommand",
       [&] { return x.buffer->UpdateDnnGraphCommand(command, graph, x.stream, {x.a}); }},
  };
  for (const auto& [name, update] : updates) {
    must(x.buffer->Update());
    must(x.buffer->UpdateLaunch(command, product));
    CHECK(refuses(update(), name));
    CHECK(x.run({x.c}) == Ints{5});
  }
}

GPU_TEST("XLA: each launch copies from the host, computes, copies back and calls the host, in that order") {
  for (const bool pinned : {true, false}) {
    constexpr std::size_t count = std::size_t{4} * length;
    Ints pageable(count);
    void* memory = nullptr;
    must(pinned_alloc(&memory, count * sizeof(int)));
    const std::shared_ptr<void> owner{memory, [](void* block) { static_cast<void>(pinned_free(block)); }};
    int* const in = pinned ? static_cast<int*>(memory) : pageable.data();
    int* const other_in = in + length;
    int* const out = other_in + length;
    int* const other_out = out + length;
    std::fill_n(in, count, 0);
    constexpr std::size_t bytes = length * sizeof(int);
    Ints seen;
    Executor x;
    const Command up = must(x.buffer->CreateMemcpyH2D(x.a, in, bytes, {}));
    const Command sum = must(x.buffer->CreateLaunch(Binary{add_arrays, x.a, x.b, x.c}, {up}));
    const Command down = must(x.buffer->CreateMemcpyD2H(out, x.c, bytes, {sum}));
    must(x.buffer->CreateHost(
        [&] {
          seen.insert(seen.end(), {out[length - 1], other_out[length - 1]});
        },
        {down}));
    for (const int value : {10, 20}) {
      std::fill_n(in, length, value);
      x.run({x.c});
    }
    std::fill_n(other_in, length, 30);
    must(x.buffer->Update());
    must(x.buffer->UpdateMemcpyH2D(up, x.a, other_in, bytes));
    must(x.buffer->UpdateMemcpyD2H(down, other_out, x.c, bytes));
    x.run({x.c});
    CHECK(seen == Ints{13, 0, 23, 0, 23, 33});
  }
}

GPU_TEST("XLA: a move-only host callback outlives its child and its buffer until the last launch is done") {
  int total = 0;
  std::weak_ptr<int> last_amount;
  {
    Executor x;
    auto held = must(Stream::Create(gpu0, apart_from_graphs()));
    const auto child_that_adds = [&](int amount) {
      auto owner = std::make_unique<std::shared_ptr<int>>(std::make_shared<int>(amount));
      last_amount = *owner;
      auto child = x.nested();
      must(child->CreateHost([&total, owner = std::move(owner)] { total += **owner; }, {}));
      return child;
    };
    const Command command = must(x.buffer->CreateChildCommand(*child_that_adds(1), {}));
    REQUIRE_FALSE(last_amount.expired());
    x.run({x.c});
    must(x.buffer->Update());
    must(x.buffer->UpdateChildCommand(command, *child_that_adds(10)));
    must(x.buffer->Finalize());
    const Gate gate;
    gate.hold(held.borrow().get());
    must(x.buffer->Submit(&held));
    x.buffer.reset();
    CHECK((total == 1 && !last_amount.expired()));
    gate.open();
    must(held.BlockHostUntilDone());
    CHECK((total == 11 && !gate.expired()));
  }
  CHECK(last_amount.expired());
}

GPU_TEST("XLA: an update changes a launch's dynamic shared memory, beyond the default limit too") {
  // [UpdateKernelDynamicSharedMemory]
  Executor x;
  xla_backend::Launch launch{reinterpret_cast<const void*>(use_shared), 1, 1, {&x.c}};
  const Command command = must(x.buffer->CreateLaunch(launch, {}));
  x.run({});
  for (const int bytes : {1 << 10, 32 << 10, 64 << 10, 1 << 10}) {
    launch.shared_bytes = static_cast<unsigned>(bytes);
    must(x.buffer->Update());
    must(x.buffer->UpdateLaunch(command, launch));
    x.run({});
    CHECK(x.read(x.c, 1) == Ints{bytes});
  }
}

GPU_TEST("XLA: a trace on its own stream is a primary buffer or a child, and may be empty") {
  // [TraceSingleKernel, TraceEmptyChildCommand]
  Executor x;
  const Arrays arrays{x.a, x.b, x.c};
  const xla_backend::Launch launch{reinterpret_cast<const void*>(add_in_struct), 1, length, {&arrays}};
  const auto function = [&](Stream* stream) { return stream->LaunchKernel(launch); };
  must(x.buffer->Trace(&x.stream, function));
  CHECK(x.read(x.c, 1) == Ints{0});
  CHECK(x.run({x.c}) == Ints{5});

  const auto empty = x.nested();
  const auto full = x.nested();
  must(empty->Trace(&x.stream, [](Stream* /*stream*/) { return sg::Status{}; }));
  must(full->Trace(&x.stream, function));
  x.buffer = must(Xla::Create(x.queue, {}));
  const Command child = must(x.buffer->CreateChildCommand(*empty, {}));
  x.fill(x.c, 0);
  CHECK(x.run({x.c}) == Ints{0});
  must(x.buffer->Update());
  must(x.buffer->UpdateChildCommand(child, *full));
  CHECK(x.run({x.c}) == Ints{5});
}

GPU_TEST("XLA: a cloned child is replaced, and a moved child is updated in place") {
  // [LaunchNestedCommandBuffer]
  Executor x;
  const auto first = x.nested();
  const auto second = x.nested();
  must(first->CreateLaunch(Binary{add_arrays, x.a, x.b, x.c}, {}));
  must(second->CreateLaunch(Binary{add_arrays, x.a, x.b, x.d}, {}));
  Binary product{multiply_arrays, x.c, x.b, x.more};
  OneLaunch body{product};
  const Command cloned = must(x.buffer->CreateChildCommand(*first, {}));
  const Command moved = must(
      x.buffer->CreateChildCommand([&](Xla* child) { return body.create()(child, {}).error(); }, {cloned}));
  CHECK(x.run({x.c, x.d, x.more}) == Ints{5, 0, 15});
  product = {multiply_arrays, x.d, x.d, x.more};
  must(x.buffer->Update());
  must(x.buffer->UpdateChildCommand(cloned, *second));
  must(x.buffer->UpdateChildCommand(moved, body.update()));
  CHECK(x.run({x.d, x.more}) == Ints{5, 25});

  must(x.buffer->Update());
  must(x.buffer->UpdateChildCommand(cloned, *first));
  CHECK(code(x.buffer->UpdateChildCommand(cloned, body.update())) == Errc::incompatible);
  x.fill(x.d, 0);
  CHECK(x.run({x.d}) == Ints{5});
}

GPU_TEST("XLA: empty commands run alone, ahead of a kernel, in a chain and between kernels") {
  // [EmptyNodeOnly, EmptyNodeWithKernel, EmptyNodeChain, EmptyNodeAsDependencyBarrier]
  for (const int empties : {1, 3}) {
    for (const int kernels : {0, 1, 2}) {
      Executor x;
      Commands last;
      if (kernels == 2) last = {must(x.buffer->CreateLaunch(Binary{add_arrays, x.a, x.b, x.c}, {}))};
      for (int i = 0; i < empties; ++i) last = {must(x.buffer->CreateEmptyCmd(last))};
      if (kernels > 0) must(x.buffer->CreateLaunch(Binary{add_arrays, x.a, x.c, x.d}, last));
      CHECK(x.run({x.d}) == Ints{Ints{0, 2, 7}[static_cast<std::size_t>(kernels)]});
    }
  }
}

GPU_TEST("XLA: memsets and barriers keep the edges that they were given, through an update") {
  // [Barriers, IndependentExecutionScopes, ExecutionScopeBarriers, ExecutionScopeOneDirectionalBarriers]
  // Each command is a memset (m) or a barrier (b), with the positions of those that it follows.
  const std::vector<std::string> shapes[] = {
      {"b", "m0", "m1", "m2", "m2", "b34", "m5", "m5", "b67"},
      {"m", "m", "m", "m", "b01", "b23"},
      {"m", "m", "m", "m", "b01", "b23", "b", "b456", "m7", "m7", "m7"},
      {"m", "m", "m", "m", "b01", "b23", "b45", "m4", "m6"},
  };
  for (const auto& shape : shapes) {
    Executor x;
    Commands made;
    Commands memsets;
    std::size_t edges = 0;
    Ints expected;
    for (const std::string& word : shape) {
      Commands after;
      for (const char digit : word.substr(1)) after.push_back(made[static_cast<std::size_t>(digit - '0')]);
      const auto value = static_cast<std::uint32_t>(42 + memsets.size());
      made.push_back(must(word[0] == 'b' ? x.buffer->CreateEmptyCmd(after)
                                         : x.buffer->CreateMemset(x.more + memsets.size(), value, 1, after)));
      if (word[0] == 'm') memsets.push_back(made.back()), expected.push_back(static_cast<int>(value));
      for (const char digit : word.substr(1)) {
        const std::string edge = std::string{"n"} + digit + " -> n" + std::to_string(made.size() - 1) + ";";
        CHECK_THAT(x.buffer->ToString(), ContainsSubstring(edge));
        ++edges;
      }
    }
    const std::string dot = x.buffer->ToString();
    CHECK(static_cast<std::size_t>(std::count(dot.begin(), dot.end(), '>')) == edges);
    x.run({});
    CHECK(x.read(x.more, memsets.size()) == expected);
    must(x.buffer->Update());
    for (std::size_t i = 0; i < memsets.size(); ++i)
      must(x.buffer->UpdateMemset(memsets[i], x.more + i, static_cast<std::uint32_t>(++expected[i]), 1));
    x.run({});
    CHECK(x.read(x.more, memsets.size()) == expected);
  }
}

GPU_TEST("XLA: a bool chooses a launch, a memset or nothing, beside other commands and after an update") {
  // [ConditionalIf, ConditionalIfElse, ConditionalIfWithMemset, ConditionalIfInExecutionScope]
  for (const auto& way : each_way()) {
    Executor x{way};
    int* const filled = x.more;
    Binary sum{add_arrays, x.a, x.b, x.c};
    Binary product{multiply_arrays, x.a, x.b, x.c};
    OneLaunch then{sum};
    OneLaunch otherwise{product};
    Command memset = nullptr;
    const Xla::CreateCommands fill = [&](Xla* body, const Commands& after) {
      return Commands{memset = must(body->CreateMemset(filled, std::uint8_t{1}, 16, after))};
    };
    const Command beside = must(x.buffer->CreateMemset(x.index, 42U, length, {}));
    const Command if_else = must(x.buffer->CreateCase(x.predicate, {otherwise.create(), then.create()}, {}));
    const Command if_only = must(x.buffer->CreateCase(x.predicate, {no_commands, fill}, {}));
    must(x.buffer->CreateEmptyCmd({beside, if_else, if_only}));
    CHECK(x.run({x.c, filled, x.index}) == Ints{6, 0, 42});
    x.set(true);
    CHECK(x.run({x.c, filled}) == Ints{5, 0x01010101});

    sum.out = product.out = x.d;
    const Xla::UpdateCommands refill = [&](Xla* body) {
      return body->UpdateMemset(memset, filled + length, std::uint8_t{2}, 16);
    };
    must(x.buffer->Update());
    must(x.buffer->UpdateCase(if_else, x.predicate, {otherwise.update(), then.update()}));
    must(x.buffer->UpdateCase(if_only, x.predicate, {no_updates, refill}));
    CHECK(x.run({x.d, filled, filled + length}) == Ints{5, 0x01010101, 0x02020202});
    x.set(false);
    CHECK(x.run({x.c, x.d}) == Ints{5, 6});
  }
}

GPU_TEST("XLA: an index out of range takes the last branch, which may be empty") {
  // [ConditionalCase, ConditionalCaseEmptyGraph]
  for (const auto& way : each_way()) {
    for (const bool empty : {false, true}) {
      Executor x{way};
      const Binary sum{add_arrays, x.a, x.b, x.c};
      const Binary product{multiply_arrays, x.a, x.b, x.c};
      OneLaunch first{sum};
      OneLaunch last{product};
      must(x.buffer->CreateCase(x.index, {first.create(), empty ? no_commands : last.create()}, {}));
      for (const int index : {0, 1, -1, 2}) {
        x.fill(x.c, 0);
        x.fill(x.index, index);
        CHECK(x.run({x.c}) == Ints{index == 0 ? 5 : empty ? 0 : 6});
      }
    }
  }
}

GPU_TEST("XLA: a Case of 1 to 31 branches runs exactly one") {
  // [ConditionalMultiCase]
  for (const auto& way : each_way()) {
    for (int count = 1; count < 32; ++count) {
      // The host's way has no batches, and an executable graph is costly on virtual GPUs.
      if (!is_native(way) && count > 2 && count != 9 && count != 31) continue;
      Executor x{way};
      std::vector<Xla::CreateCommands> branches;
      branches.reserve(static_cast<std::size_t>(count));
      for (int i = 0; i < count; ++i) {
        branches.emplace_back([&x, i](Xla* body, const Commands& after) {
          const int by = 1 << i;
          return Commands{
              must(body->CreateLaunch({reinterpret_cast<const void*>(add), 1, 1, {&x.c, &by}}, after))};
        });
      }
      must(x.buffer->CreateCase(x.index, branches, {}));
      Ints seen;
      Ints expected;
      for (int index = -1; index <= count; ++index) {
        x.fill(x.c, 0);
        x.fill(x.index, index);
        x.run({});
        seen.push_back(x.read(x.c, 1)[0]);
        expected.push_back(1 << (index < 0 || index == count ? count - 1 : index));
      }
      CHECK(seen == expected);
    }
  }
}

GPU_TEST(
    "XLA: a loop resets its counter, runs beside other commands, holds a Case in a child and is updated") {
  // [ConditionalWhile, ConditionalFor, ConditionalWhileInExecutionScope, WhileNestedConditional]
  for (const auto& way : each_way()) {
    for (const bool with_case : {false, true}) {
      Executor x{way};
      int limit = 10;
      const Binary sum{add_arrays, x.a, x.c, x.c};
      OneLaunch condition{
          {reinterpret_cast<const void*>(count_below), 1, 1, {&x.index, &x.predicate, &limit}}};
      OneLaunch step{sum};
      const auto child = x.nested();
      if (with_case) must(child->CreateCase(x.predicate, {no_commands, step.create()}, {}));
      const Xla::CreateCommands nest = [&](Xla* body, const Commands& after) {
        return Commands{must(body->CreateChildCommand(*child, after))};
      };
      x.fill(x.index, 100);
      const Command beside = must(x.buffer->CreateMemset(x.d, 42U, length, {}));
      const Command reset = must(x.buffer->CreateMemset(x.index, 0U, 1, {}));
      const Command loop = must(
          x.buffer->CreateWhile(x.predicate, condition.create(), with_case ? nest : step.create(), {reset}));
      must(x.buffer->CreateEmptyCmd({beside, loop}));
      CHECK(x.run({x.c, x.d}) == Ints{20, 42});

      limit = 20;
      must(x.buffer->Update());
      must(x.buffer->UpdateMemset(beside, x.d, 43U, length));
      must(x.buffer->UpdateWhile(loop, x.predicate, condition.update(),
                                 with_case ? no_updates : step.update()));
      CHECK(x.run({x.c, x.d}) == Ints{60, 43});
    }
  }
}

GPU_TEST("XLA: a buffer has one resource of each type") {
  // [GetOrCreateResource]
  const Executor x;
  const auto buffer = x.nested();
  CHECK(buffer->GetOrNullResource<int>() == nullptr);
  const int* const made = buffer->GetOrCreateResource<int>([] { return std::make_unique<int>(42); });
  CHECK((*made == 42 && buffer->GetOrNullResource<int>() == made &&
         buffer->GetOrCreateResource<int>({}) == made));
  CHECK((buffer->GetOrNullResource<char>() == nullptr && buffer->mode() == Xla::Mode::nested));
  const Ints* const constructed = buffer->GetOrConstructResource<Ints>(std::size_t{2}, 7);
  CHECK((*constructed == Ints{7, 7} && buffer->GetOrConstructResource<Ints>() == constructed));
  CHECK_OK(buffer->SetPriority(sg::Priority::high));
}

GPU_TEST("XLA: an event orders streams and outlives its own, and a timer measures") {
  using Event = xla_backend::Event<Runtime>;
  Executor x;
  auto event = must(Event::Create(x.queue));
  std::optional<Stream> producer{must(Stream::Create(gpu0))};
  auto timer = must(x.stream.CreateEventBasedTimer());
  must(x.stream.BlockHostUntilDone());
  bool called = false;
  const Gate gate;
  gate.hold(producer->borrow().get());
  must(producer->Memset32(x.c, 7, 4));
  must(producer->RecordEvent(&event));
  must(x.stream.WaitFor(&event));
  must(x.stream.DoHostCallback([&] { called = gate.is_open(); }));
  CHECK(event.PollForStatus() == Event::State::kPending);
  gate.open();
  CHECK(must(timer.GetElapsedDuration()).count() > 0);
  CHECK(code(timer.GetElapsedDuration()) == Errc::invalid_state);
  producer.reset();
  must(event.Synchronize());
  CHECK((x.read(x.c, 1) == Ints{7} && called && event.PollForStatus() == Event::State::kComplete));
}

GPU_TEST("XLA: a stream follows another, and an external stream an event, without a wait on the host") {
  for (const bool external : {false, true}) {
    Executor x;
    auto event = must(xla_backend::Event<Runtime>::Create(x.queue));
    auto producer = must(Stream::Create(gpu0, {{}, sg::Priority::high}));
    CHECK(must(producer.priority()) != must(x.stream.priority()));
    must(x.stream.BlockHostUntilDone());
    const Gate gate;
    gate.hold(producer.borrow().get());
    must(producer.Memset32(x.c, 7, 4));
    must(producer.RecordEvent(&event));
    const auto handle = reinterpret_cast<std::intptr_t>(x.stream.platform_specific_handle());
    must(external ? event.WaitForEventOnExternalStream(handle) : x.stream.WaitFor(&producer));
    CHECK_FALSE(must(x.stream.borrow().query()));
    must(x.stream.Memcpy(x.d, x.c, 4));
    gate.open();
    CHECK((x.read(x.d, 1) == Ints{7} && !gate.expired()));
  }
}

GPU_TEST("XLA: the error of a stream's host callback is reported") {
  Executor x;
  must(x.stream.DoHostCallbackWithStatus([] { return sg::Status{}; }));
  must(x.stream.DoHostCallbackWithStatus([] { return sg::Status{Errc::not_found, "no such token"}; }));
  must(x.stream.BlockHostUntilDone());
  const auto reports = take_reports();
  REQUIRE(reports.size() == 1);
  CHECK(naming(reports[0], "no such token") == Errc::not_found);
}

}  // namespace test::commands::xla
