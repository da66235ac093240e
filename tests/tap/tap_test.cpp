// The tap and the fixture are what other tests trust, so each of their checks is shown to fire.
#include "tap/tap.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <future>
#include <memory>
#include <thread>

#include "support/allocations.hpp"
#include "support/fixture.hpp"
#include "support/gate.hpp"

namespace {

namespace error = tap::error;
using Catch::Matchers::ContainsSubstring;
using Stream = GPU(Stream_t);
using Event = GPU(Event_t);
using Graph = GPU(Graph_t);
using Exec = GPU(GraphExec_t);

constexpr auto global = GPU(StreamCaptureModeGlobal);
constexpr auto thread_local_mode = GPU(StreamCaptureModeThreadLocal);
constexpr auto relaxed = GPU(StreamCaptureModeRelaxed);

int code(GPU(Error_t) result) { return static_cast<int>(result); }
int take_error() { return code(GPU(GetLastError)()); }

#define OK(call) REQUIRE(code(call) == 0)
#define RETURNS(expected, call) CHECK(code(call) == (expected))

Stream new_stream(unsigned flags = GPU(StreamNonBlocking)) {
  Stream stream = nullptr;
  OK(GPU(StreamCreateWithFlags)(&stream, flags));
  return stream;
}

Event new_event() {
  Event event = nullptr;
  OK(GPU(EventCreateWithFlags)(&event, GPU(EventDisableTiming)));
  return event;
}

Exec new_exec() {
  Graph graph = nullptr;
  GPU(GraphNode_t) node = nullptr;
  Exec exec = nullptr;
  OK(GPU(GraphCreate)(&graph, 0));
  OK(GPU(GraphAddEmptyNode)(&node, graph, nullptr, 0));
  REQUIRE(code(test::graph_instantiate(&exec, graph)) == 0);
  OK(GPU(GraphDestroy)(graph));
  return exec;
}

int end_capture(Stream stream) {
  Graph graph = nullptr;
  const int result = code(GPU(StreamEndCapture)(stream, &graph));
  return result == 0 ? code(GPU(GraphDestroy)(graph)) : result;
}

int get_device() {
  int device = 0;
  return code(GPU(GetDevice)(&device));
}

void ignore(Stream /*stream*/, GPU(Error_t) /*status*/, void* /*data*/) {}

/// The one violation since the last look. Also takes the error that came with it.
std::string violation() {
  take_error();
  const std::vector<std::string> all = tap::take_violations();
  REQUIRE(all.size() == 1);
  return all.front();
}

/// A stream that is destroyed at the end of the scope.
struct Scratch : tap::Scope {
  Stream stream;
  explicit Scratch(unsigned flags = GPU(StreamNonBlocking)) : stream{new_stream(flags)} {}
  ~Scratch() { static_cast<void>(GPU(StreamDestroy)(stream)); }
};

}  // namespace

GPU_TEST("The log names each call once, with its handles", "[tap][log]") {
  tap::Log log;
  Stream stream = new_stream();
  Event event = new_event();
  OK(GPU(EventRecord)(event, stream));
  OK(GPU(StreamSynchronize)(stream));
  CHECK(log.names() == "StreamCreate EventCreate EventRecord StreamSynchronize");
  CHECK(log.total() == 4);
  CHECK(log.creations() == 2);
  CHECK(log.host_waits() == 1);
  CHECK(log.count("EventRecord", event) == 1);
  CHECK(log.count("EventRecord", stream) == 1);
  CHECK(log.count("StreamSynchronize", event) == 0);
  CHECK_FALSE(log.touched(nullptr));

  log.clear();
  OK(GPU(EventDestroy)(event));
  CHECK(log.touched(event));
  CHECK_FALSE(log.touched(stream));
  {
    const tap::Pause pause;
    OK(GPU(StreamDestroy)(stream));
  }
  CHECK(log.names() == "EventDestroy");
}

GPU_TEST("The log has the device of each call, from every thread", "[tap][log]") {
  NEED_GPUS(2);
  const tap::Log log;
  std::thread{[] { static_cast<void>(GPU(SetDevice)(1) == GPU(Success) && get_device() == 0); }}.join();
  REQUIRE(get_device() == 0);
  CHECK(log.devices("GetDevice") == std::vector{1, 0});
}

GPU_TEST("A test can wait until another thread is inside a call", "[tap][log]") {
  const Scratch scratch;
  std::promise<void> open;
  const auto hold = [](Stream, GPU(Error_t), void* gate) { static_cast<std::future<void>*>(gate)->wait(); };
  std::future<void> gate = open.get_future();
  const tap::Log log;
  CHECK_FALSE(log.wait_for("StreamSynchronize", std::chrono::milliseconds{1}));
  OK(GPU(StreamAddCallback)(scratch.stream, hold, &gate, 0));
  auto waiter = std::async(std::launch::async, [&] { return code(GPU(StreamSynchronize)(scratch.stream)); });
  CHECK(log.wait_for("StreamSynchronize", scratch.stream));
  CHECK(waiter.wait_for(std::chrono::seconds{0}) == std::future_status::timeout);

  RETURNS(error::not_ready, GPU(StreamQuery)(scratch.stream));
  static_cast<void>(take_error());  // Some runtimes store that answer.
  open.set_value();
  CHECK(waiter.get() == 0);
}

GPU_TEST("A misspelt call name is a violation", "[tap]") {
  CHECK(tap::Log{}.count("StreamSync") == 0);
  CHECK_THAT(violation(), ContainsSubstring("StreamSync"));
  const tap::Fault fault{"hipGetDevice"};
  CHECK(get_device() == 0);
  CHECK_THAT(violation(), ContainsSubstring("hipGetDevice"));
}

GPU_TEST("The ledger counts each kind of object", "[tap][ledger]") {
  void* device = nullptr;
  void* pinned = nullptr;
  Graph graph = nullptr;
  Stream stream = new_stream();
  Event event = new_event();
  Exec exec = new_exec();
  OK(GPU(Malloc)(&device, 16));
  REQUIRE(code(test::pinned_alloc(&pinned, 16)) == 0);
  OK(GPU(StreamBeginCapture)(stream, global));
  CHECK(tap::live() == tap::Live{1, 1, 0, 1, 1, 1, 1});
  OK(GPU(StreamEndCapture)(stream, &graph));
  CHECK(tap::live() == tap::Live{1, 1, 1, 1, 1, 1, 0});

  const auto destroy_all = [&] {
    return std::array{code(GPU(GraphDestroy)(graph)), code(GPU(GraphExecDestroy)(exec)),
                      code(GPU(EventDestroy)(event)), code(GPU(StreamDestroy)(stream)),
                      code(GPU(Free)(device)),        code(test::pinned_free(pinned))};
  };
  SECTION("and notices a second destruction") {
    CHECK(destroy_all() == std::array{0, 0, 0, 0, 0, 0});
    for (const int result : destroy_all()) {
      CHECK(result != 0);
    }
    take_error();
    const std::vector<std::string> violations = tap::take_violations();
    CHECK(violations.size() == 6);
    for (const std::string& text : violations) {
      CHECK_THAT(text, ContainsSubstring("destroyed twice"));
    }
  }
  SECTION("and a destruction that is made to fail still destroys") {
    const tap::Fault f1{1, 2};
    const tap::Fault f2{2, 2};
    const tap::Fault f3{3, 2};
    const tap::Fault f4{4, 2};
    const tap::Fault f5{5, 2};
    const tap::Fault f6{6, 2};
    CHECK(destroy_all() == std::array{2, 2, 2, 2, 2, 2});
    CHECK(take_error() == 2);
  }
  CHECK(tap::live() == tap::Live{});
}

GPU_TEST("Untracked objects are not counted", "[tap][ledger]") {
  const tap::Untracked untracked;
  const Scratch scratch;
  CHECK(tap::live() == tap::Live{});
}

GPU_TEST("Destroying a special handle is a violation", "[tap][ledger]") {
  for (Stream stream : {Stream{}, test::legacy_stream(), test::per_thread_stream()}) {
    RETURNS(error::invalid_handle, GPU(StreamDestroy)(stream));
    CHECK_THAT(violation(), ContainsSubstring("special handle"));
  }
  RETURNS(error::invalid_handle, GPU(EventDestroy)(nullptr));
  CHECK_THAT(violation(), ContainsSubstring("special handle"));
  OK(GPU(Free)(nullptr));
}

GPU_TEST("Using a destroyed object is a violation", "[tap][ledger]") {
  Stream stream = new_stream();
  Event event = new_event();
  Exec exec = new_exec();
  OK(GPU(EventRecord)(event, stream));
  OK(GPU(EventSynchronize)(event));
  OK(GPU(StreamDestroy)(stream));
  CHECK(code(GPU(StreamQuery)(stream)) != 0);
  CHECK_THAT(violation(), ContainsSubstring("destroyed stream"));
#if !defined(STREAMGUARD_TEST_CUDA)
  CHECK(hipGetStreamDeviceId(stream) == -1);
  CHECK(tap::take_violations().empty());
#endif

  const Scratch successor;  // Nearly always at the same address.
#if !defined(STREAMGUARD_TEST_CUDA)
  RETURNS(error::invalid_handle, GPU(EventQuery)(event));
  CHECK_THAT(violation(), ContainsSubstring("last recorded on"));
  RETURNS(error::invalid_handle, GPU(EventSynchronize)(event));
  CHECK_THAT(violation(), ContainsSubstring("last recorded on"));
#endif
  OK(GPU(EventRecord)(event, successor.stream));
  OK(GPU(EventSynchronize)(event));

  OK(GPU(EventDestroy)(event));
  RETURNS(error::invalid_handle, GPU(StreamWaitEvent)(successor.stream, event, 0));
  CHECK_THAT(violation(), ContainsSubstring("destroyed event"));
  OK(GPU(GraphExecDestroy)(exec));
  RETURNS(error::invalid_handle, GPU(GraphLaunch)(exec, successor.stream));
  CHECK_THAT(violation(), ContainsSubstring("destroyed executable graph"));
}

#if !defined(STREAMGUARD_TEST_CUDA)
GPU_TEST("Asking HIP about the legacy handle is a violation", "[tap][ledger]") {
  unsigned flags = 0;
  int priority = 0;
  CHECK(hipGetStreamDeviceId(test::legacy_stream()) == -1);
  CHECK_THAT(violation(), ContainsSubstring("legacy"));
  RETURNS(error::invalid_handle, GPU(StreamGetFlags)(test::legacy_stream(), &flags));
  CHECK_THAT(violation(), ContainsSubstring("legacy"));
  RETURNS(error::invalid_handle, GPU(StreamGetPriority)(test::legacy_stream(), &priority));
  CHECK_THAT(violation(), ContainsSubstring("legacy"));
}
#endif

GPU_TEST("A reset clears the entries of that device alone", "[tap][ledger]") {
  NEED_GPUS(2);
  const Scratch kept;
  void* memory = nullptr;
  OK(GPU(SetDevice)(1));
  Stream stream = new_stream();
  OK(GPU(Malloc)(&memory, 16));
  OK(GPU(DeviceReset)());
  OK(GPU(SetDevice)(0));
  CHECK(tap::live() == tap::Live{1});
  CHECK(code(GPU(StreamDestroy)(stream)) != 0);
  CHECK_THAT(violation(), ContainsSubstring("destroyed twice"));
}

GPU_TEST("A fault fails the n-th call of its thread, before the runtime sees it", "[tap][fault]") {
  const tap::Fault fault{2};
  CHECK(std::async(std::launch::async, [] { return get_device() + get_device(); }).get() == 0);
  {
    const tap::Pause pause;
    CHECK(get_device() + get_device() == 0);
  }
  CHECK(get_device() == 0);
  CHECK(take_error() == 0);
  CHECK_FALSE(fault.fired());
  Stream stream = nullptr;
  RETURNS(error::unknown, GPU(StreamCreate)(&stream));
  CHECK(stream == nullptr);
  CHECK(fault.name() == "StreamCreate");
  CHECK(take_error() == error::unknown);
  CHECK(get_device() == 0);
}

GPU_TEST("A named fault fails that call a number of times", "[tap][fault]") {
  const tap::Fault fault{"GetDevice", 2, error::out_of_memory};
  OK(GPU(SetDevice)(0));
  CHECK(std::array{get_device(), get_device(), get_device()} == std::array{2, 2, 0});
  take_error();
}

GPU_TEST("An injected error stays in the last-error slot as long as a real one", "[tap][fault]") {
  const bool injected = GENERATE(false, true);
  const int expected = injected ? error::unknown : error::invalid_value;
  const auto fail = [&] {
    const tap::Fault fault{"GetDeviceCount", injected ? 1 : 0};
    RETURNS(expected, GPU(GetDeviceCount)(nullptr));
  };
  fail();
  RETURNS(expected, GPU(PeekAtLastError)());
  CHECK(take_error() == expected);
  CHECK(take_error() == 0);

  fail();
  CHECK(get_device() == 0);
  CHECK(take_error() == (test::is_cuda || test::runtime_version() >= 700 ? expected : 0));

  fail();
  RETURNS(error::invalid_device, GPU(SetDevice)(-1));
  CHECK(take_error() == error::invalid_device);
}

GPU_TEST("A failed end of capture ends it and leaves no graph", "[tap][fault]") {
  const Scratch scratch;
  Graph graph = nullptr;
  OK(GPU(StreamBeginCapture)(scratch.stream, global));
  const tap::Fault fault{"StreamEndCapture"};
  RETURNS(error::unknown, GPU(StreamEndCapture)(scratch.stream, &graph));
  CHECK(take_error() == error::unknown);
  CHECK(graph == nullptr);
  CHECK(tap::live() == tap::Live{1});
  OK(GPU(StreamSynchronize)(scratch.stream));
}

#if defined(STREAMGUARD_TEST_CUDA)
GPU_TEST("Driver functions are logged and failed, and leave the last error alone", "[tap][fault]") {
  void* function = nullptr;
  OK(GPU(GetDriverEntryPointByVersion)("cuCtxGetCurrent", &function, 12000, cudaEnableDefault, nullptr));
  const auto get_context = reinterpret_cast<CUresult (*)(CUcontext*)>(function);
  CUcontext context = nullptr;
  const tap::Log log;
  const tap::Fault fault{2};
  CHECK(get_context(&context) == CUDA_SUCCESS);
  CHECK(get_context(&context) == CUDA_ERROR_UNKNOWN);
  CHECK(log.names() == "GetDevice GetDevice");
  CHECK(take_error() == 0);
}
#endif

GPU_TEST("A priority range is reported, and clamps the priority of new streams", "[tap][override]") {
  const auto [least, greatest] = GENERATE(table<int, int>({{1, -1}, {0, -5}, {0, 0}}));
  const tap::PriorityRange range{least, greatest};
  std::array<int, 2> reported{9, 9};
  OK(GPU(DeviceGetStreamPriorityRange)(reported.data(), &reported[1]));
  CHECK(reported == std::array{least, greatest});
  for (const int asked : {-100, greatest, 0, 100}) {
    Stream stream = nullptr;
    int priority = 9;
    OK(GPU(StreamCreateWithPriority)(&stream, 0, asked));
    OK(GPU(StreamGetPriority)(stream, &priority));
    OK(GPU(StreamDestroy)(stream));
    CHECK(priority == (asked < 0 ? greatest : (asked > 0 ? least : 0)));
  }
}

GPU_TEST("A stuck stream refuses everything but its destruction", "[tap][override]") {
  const Scratch scratch;
  OK(GPU(StreamBeginCapture)(scratch.stream, global));
  {
    const tap::StuckCaptures stuck;
    const tap::Fault fault{"StreamEndCapture", 1, error::capture_invalidated};
    CHECK(end_capture(scratch.stream) == error::capture_invalidated);
  }
  auto status = GPU(StreamCaptureStatusNone);
  OK(GPU(StreamIsCapturing)(scratch.stream, &status));
  CHECK(status == GPU(StreamCaptureStatusInvalidated));
  RETURNS(error::illegal_state, GPU(StreamBeginCapture)(scratch.stream, global));
  RETURNS(error::capture_unsupported, GPU(StreamSynchronize)(scratch.stream));
  RETURNS(error::capture_invalidated, GPU(StreamAddCallback)(scratch.stream, ignore, nullptr, 0));
  take_error();
}

GPU_TEST("The reported version can be changed for a scope", "[tap][override]") {
  const int real = test::runtime_version();
  {
    const tap::RuntimeVersion version{test::is_cuda ? 9020 : 90'200'000};
    CHECK(test::runtime_version() == 902);
  }
  CHECK(test::runtime_version() == real);
}

GPU_TEST("A handle that HIP 7 would not check is a violation", "[tap]") {
  if (test::is_cuda || test::runtime_version() < 700) SKIP("needs HIP 7");
  int not_a_stream = 0;
  RETURNS(error::invalid_handle, GPU(StreamQuery)(reinterpret_cast<Stream>(&not_a_stream)));
  CHECK_THAT(violation(), ContainsSubstring("unknown stream"));
}

GPU_TEST("The fixture names what a test leaves behind, and clears it away", "[tap][fixture]") {
  const test::Fixture fixture;
  std::string expected;
  Stream stream = nullptr;
  SECTION("a device") {
    NEED_GPUS(2);
    OK(GPU(SetDevice)(1));
    expected = "the device changed from 0 to 1";
  }
  SECTION("a capture mode") {
    auto mode = relaxed;
    OK(GPU(ThreadExchangeStreamCaptureMode)(&mode));
    expected = "the capture mode changed";
  }
  SECTION("an error") {
    RETURNS(error::invalid_device, GPU(SetDevice)(-1));
    expected = "ErrorInvalidDevice";
  }
  SECTION("a capturing stream") {
    stream = new_stream();
    OK(GPU(StreamBeginCapture)(stream, global));
    expected = "1 stream, 1 open capture";
  }
  SECTION("a violation") {
    RETURNS(error::invalid_handle, GPU(StreamDestroy)(nullptr));
    take_error();
    expected = "special handle";
  }
  SECTION("a report") {
    test::detail::set_report_source([] {
      test::detail::set_report_source(nullptr);
      return std::vector<std::string>{"lost"};
    });
    expected = "unclaimed report: lost";
  }
  const std::vector<std::string> problems = fixture.finish();
  REQUIRE(problems.size() == 1);
  CHECK_THAT(problems.front(), ContainsSubstring(expected));
  CHECK(fixture.finish().empty());
  if (stream != nullptr) {
    OK(GPU(StreamSynchronize)(stream));  // Would fail if the capture were still open.
    OK(GPU(StreamDestroy)(stream));
  }
}

GPU_TEST("A test begins only when HIP's own thread has finished what is due", "[tap][fixture]") {
  NEED_VIRTUAL_GPUS();
  struct Handler {
    std::promise<void> began;
    std::atomic<bool> ended{false};
  } handler;
  const auto linger = [](Stream, GPU(Error_t), void* data) {
    auto& self = *static_cast<Handler*>(data);
    self.began.set_value();
    std::this_thread::sleep_for(std::chrono::milliseconds{50});  // Time for a fixture that would not wait.
    self.ended = true;
  };
  auto began = handler.began.get_future();
  OK(GPU(StreamAddCallback)(nullptr, linger, &handler, 0));
  began.wait();
  const test::Fixture fixture;
  CHECK(handler.ended);
  OK(GPU(DeviceSynchronize)());
}

#if defined(STREAMGUARD_TEST_CUDA)
GPU_TEST("Destroying a held stream returns at once, also under compute-sanitizer", "[tap]") {
  const test::Gate gate;
  Stream held = new_stream();
  gate.hold(held);
  OK(cudaStreamDestroy(held));
  CHECK(tap::live().streams == 0);
  CHECK_FALSE(gate.expired());
  gate.open();
  OK(cudaDeviceSynchronize());
}

// Other tests are skipped for these reasons. When the tool no longer blocks in a section, let them run.
GPU_TEST("Raw calls block behind a held stream under compute-sanitizer, and only there", "[tap]") {
  const test::Gate gate{std::chrono::seconds{1}};
  Stream held = new_stream();
  Stream other = new_stream();
  SECTION("a wait for another stream's kernel") {
    gate.hold(held);
    OK(test::launch(other, test::noop));
    OK(cudaStreamSynchronize(other));
  }
  SECTION("a query that finds it done") {
    gate.hold(held);
    OK(test::launch(other, test::noop));
    while (cudaStreamQuery(other) == cudaErrorNotReady) std::this_thread::yield();
  }
  SECTION("some hundred launches") {
    gate.hold(held);
    for (int i = 0; i < 300; ++i) OK(test::launch(held, test::noop));
  }
  SECTION("the end of the stream's thread") {
    std::thread{[&] { gate.hold(cudaStreamPerThread); }}.join();
  }
  CHECK(gate.expired() == test::under_compute_sanitizer());
  gate.open();
  OK(cudaDeviceSynchronize());
  OK(cudaStreamDestroy(held));
  OK(cudaStreamDestroy(other));
}
#endif

GPU_TEST("Allocations counts this thread's own, and not the runtime's", "[tap][allocations]") {
  struct alignas(128) Aligned {};
  Event event = new_event();
  OK(GPU(EventDestroy)(event));
  const tap::Log log;
  const test::Allocations allocations;
  const int result = code(GPU(EventCreate)(&event));
  const std::size_t in_runtime = allocations.count();
  const auto plain = std::make_unique<int>();
  const auto aligned = std::make_unique<Aligned>();
  const std::size_t own = allocations.count();
  CAPTURE(plain.get(), aligned.get());  // Keeps the optimiser from removing them.
  CHECK(result == 0);
  CHECK(in_runtime == 0);
  CHECK(own == 2);
  OK(GPU(EventDestroy)(event));
}
