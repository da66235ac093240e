// hosts/xla_ffi.hpp under XLA's own Handler class, called through a stand-in for XLA's side of the C API.

#include <functional>
#include <memory>
#include <optional>
#include <streamguard/hosts/xla_ffi.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/api.hpp"
#include "support/buffer.hpp"
#include "support/gate.hpp"
#include "support/kernels.hpp"
#include "support/raw_capture.hpp"

namespace {

namespace ffi = xla::ffi;
using Catch::Matchers::ContainsSubstring;
using streamguard::DeviceId;
using streamguard::Errc;
using streamguard::Status;
using Body = std::function<Status(sg::BorrowedStream)>;

struct Outcome {
  XLA_FFI_Error_Code code = XLA_FFI_Error_Code_OK;
  std::string message;
};

struct CallContext {
  GPU(Stream_t) stream;
  int ordinal;
};

Outcome call_handler(GPU(Stream_t) stream, int ordinal, Body body) {
  XLA_FFI_Api api{};
  api.XLA_FFI_Error_Create = [](XLA_FFI_Error_Create_Args* arguments) {
    return reinterpret_cast<XLA_FFI_Error*>(new Outcome{arguments->errc, arguments->message});
  };
  api.XLA_FFI_Stream_Get = [](XLA_FFI_Stream_Get_Args* arguments) -> XLA_FFI_Error* {
    arguments->stream = reinterpret_cast<CallContext*>(arguments->ctx)->stream;
    return nullptr;
  };
  api.XLA_FFI_DeviceOrdinal_Get = [](XLA_FFI_DeviceOrdinal_Get_Args* arguments) -> XLA_FFI_Error* {
    arguments->device_ordinal = reinterpret_cast<CallContext*>(arguments->ctx)->ordinal;
    return nullptr;
  };
  CallContext context{stream, ordinal};
  XLA_FFI_CallFrame frame{};
  frame.struct_size = XLA_FFI_CallFrame_STRUCT_SIZE;
  frame.api = &api;
  frame.ctx = reinterpret_cast<decltype(frame.ctx)>(&context);
  frame.stage = XLA_FFI_ExecutionStage_EXECUTE;

  const auto handler = ffi::Ffi::Bind().Ctx<sg::BorrowedStream>().To(std::move(body));
  const std::unique_ptr<Outcome> error{reinterpret_cast<Outcome*>(handler->Call(&frame))};
  return error ? *error : Outcome{};
}

void require_success(const Outcome& outcome) {
  INFO(outcome.message);
  REQUIRE(outcome.code == XLA_FFI_Error_Code_OK);
}

void check_refused(GPU(Stream_t) stream, int ordinal, const std::string& reason) {
  bool called = false;
  const Outcome outcome = call_handler(stream, ordinal, [&](sg::BorrowedStream) {
    called = true;
    return Status{};
  });
  CHECK_FALSE(called);
  CHECK(outcome.code == XLA_FFI_Error_Code_INVALID_ARGUMENT);
  CHECK_THAT(outcome.message, ContainsSubstring(reason));
}

sg::OwnedStream xla_stream(int device) {
  return sg::OwnedStream::create(DeviceId{device}, {streamguard::StreamFlags::blocking}).value();
}

/// A handler's work, captured by raw calls in the mode that XLA uses.
class Trace {
 public:
  Trace(GPU(Stream_t) stream, Body body) : stream_(stream), graph_(capture(stream, std::move(body))) {}

  void run() const { graph_.run(stream_); }

  [[nodiscard]] std::size_t roots() const {
    std::size_t count = 0;
    REQUIRE(GPU(GraphGetRootNodes)(graph_.get(), nullptr, &count) == GPU(Success));
    return count;
  }

 private:
  static test::RawGraph capture(GPU(Stream_t) stream, Body body) {
    test::RawCapture raw{stream, GPU(StreamCaptureModeThreadLocal)};
    require_success(call_handler(stream, 0, std::move(body)));
    return raw.end();
  }

  GPU(Stream_t) stream_;
  test::RawGraph graph_;
};

Status add(sg::BorrowedStream stream, int* to, int amount) {
  return sg::Kernel{test::add, {}, to, amount}.launch(stream);
}

}  // namespace

GPU_TEST("A handler gets XLA's stream and device, and nothing waits or is created") {
  const int device = test::device_count() - 1;
  const auto stream = xla_stream(device);
  std::optional<sg::BorrowedStream> bound;
  const tap::Log log;
  require_success(call_handler(stream.get(), device, [&](sg::BorrowedStream given) {
    bound = given;
    return Status{};
  }));
  CHECK(bound == stream.borrow());
  CHECK(log.host_waits() == 0);
  CHECK(log.creations() == 0);
  CHECK(log.count("SetDevice") == 0);
}

GPU_TEST("A handler returns while its work waits behind XLA's") {
  const test::Buffer<int> value{0};
  const auto stream = xla_stream(0);
  const test::Gate gate;
  gate.hold(stream.get());
  require_success(
      call_handler(stream.get(), 0, [&](sg::BorrowedStream on) { return add(on, value.data(), 3); }));
  CHECK(value[0] == 0);
  gate.open();
  REQUIRE_OK(stream.sync());
  CHECK(value[0] == 3);
  CHECK_FALSE(gate.expired());
}

GPU_TEST("A handler is not called with a stream of another device") {
  NEED_GPUS(2);
  const auto stream = xla_stream(1);
  check_refused(stream.get(), 0, "is on device 1, not on device 0");
}

GPU_TEST("A handler is not called with an ordinal that names no device") {
  const auto stream = xla_stream(0);
  check_refused(stream.get(), -1, "no_such_device");
  check_refused(nullptr, test::device_count(), "no_such_device");
}

GPU_TEST("An error pending before a handler is reported, and does not fail its launch") {
  const test::Buffer<int> value{0};
  const auto stream = xla_stream(0);
  REQUIRE(GPU(SetDevice)(test::device_count()) != GPU(Success));
  require_success(
      call_handler(stream.get(), 0, [&](sg::BorrowedStream on) { return add(on, value.data(), 3); }));
  REQUIRE_OK(stream.sync());
  CHECK(value[0] == 3);
  const auto reports = test::take_reports();
  REQUIRE(reports.size() == 1);
  CHECK_THAT(reports[0].message(), ContainsSubstring("pending when an XLA handler began"));
}

GPU_TEST("A cache in a handler never captures XLA's stream, on which its other threads make raw calls") {
  const test::Buffer<int> value{0};
  const auto stream = xla_stream(0);
  const auto cache = sg::GraphCache::create(DeviceId{0}).value();
  const auto body = [&](sg::BorrowedStream on) {
    CHECK_FALSE(stream.borrow().is_capturing().value());
    return add(on, value.data(), 1);
  };
  for (int call = 0; call < 8; ++call) {
    require_success(call_handler(
        stream.get(), 0, [&](sg::BorrowedStream on) { return cache.run(sg::GraphKey{1}, on, body); }));
    REQUIRE_OK(stream.sync());
  }
  CHECK(value[0] == 8);
  CHECK(cache.counters().hits > 0);
}

GPU_TEST("Every Status reaches XLA with its category and message") {
  const std::vector<std::pair<XLA_FFI_Error_Code, std::vector<Errc>>> categories{
      {XLA_FFI_Error_Code_INVALID_ARGUMENT,
       {Errc::invalid_argument, Errc::invalid_option, Errc::no_such_device, Errc::wrong_device,
        Errc::invalid_stream, Errc::foreign_command, Errc::incompatible}},
      {XLA_FFI_Error_Code_FAILED_PRECONDITION,
       {Errc::invalid_state, Errc::owner_gone, Errc::stream_capturing, Errc::wrong_thread,
        Errc::attachments_not_kept, Errc::not_replayable, Errc::forked}},
      {XLA_FFI_Error_Code_DEADLINE_EXCEEDED, {Errc::timed_out}},
      {XLA_FFI_Error_Code_RESOURCE_EXHAUSTED,
       {Errc::pool_exhausted, Errc::out_of_memory, Errc::limit_exceeded}},
      {XLA_FFI_Error_Code_UNAVAILABLE, {Errc::unavailable}},
      {XLA_FFI_Error_Code_UNIMPLEMENTED, {Errc::unsupported}},
      {XLA_FFI_Error_Code_NOT_FOUND, {Errc::not_found}},
      {XLA_FFI_Error_Code_INTERNAL,
       {Errc::launch_failed, Errc::capture_invalidated, Errc::capture_unjoined, Errc::capture_empty,
        Errc::stream_unusable, Errc::runtime_error}}};
  for (const auto& [category, codes] : categories) {
    for (const Errc code : codes) {
      const Status status{code, "the reason"};
      const Outcome outcome = call_handler(nullptr, 0, [&](sg::BorrowedStream) { return Status{status}; });
      CHECK(outcome.message == status.message());
      INFO(outcome.message);
      CHECK(outcome.code == category);
    }
  }
  CHECK(streamguard::to_ffi_error({}).success());
}

GPU_TEST("The runtime running out of memory reaches XLA as RESOURCE_EXHAUSTED") {
  const Outcome outcome = call_handler(nullptr, 0, [](sg::BorrowedStream on) {
    const tap::Fault fault{"StreamCreate", 1, tap::error::out_of_memory};
    return sg::OwnedStream::create(on.device()).error();
  });
  CHECK(outcome.code == XLA_FFI_Error_Code_RESOURCE_EXHAUSTED);
  CHECK_THAT(outcome.message, ContainsSubstring("StreamCreate"));
}

GPU_TEST("Binding a capturing stream, and a refused wait for it, leave the capture intact") {
  const test::Buffer<int> value{0};
  const auto stream = xla_stream(0);
  Status waited;
  const Trace trace{stream.get(), [&](sg::BorrowedStream on) {
                      waited = on.sync();
                      return add(on, value.data(), 3);
                    }};
  CHECK(waited.code() == Errc::stream_capturing);
  CHECK(value[0] == 0);
  trace.run();
  trace.run();
  CHECK(value[0] == 6);
}

GPU_TEST("A cached body runs inline in XLA's capture, which outlives the cache") {
  const test::Buffer<int> value{0};
  const auto stream = xla_stream(0);
  auto cache = sg::GraphCache::create(DeviceId{0}).value();
  const Body handler = [&](sg::BorrowedStream on) {
    return cache.run(sg::GraphKey{1}, on,
                     Body{[&](sg::BorrowedStream inner) { return add(inner, value.data(), 1); }});
  };
  int before = 0;
  SECTION("for a new key") {}
  SECTION("for a key that has a graph") {
    for (; before < 4; ++before) require_success(call_handler(stream.get(), 0, handler));
    REQUIRE(cache.is_recorded(sg::GraphKey{1}));
    REQUIRE_OK(stream.sync());
  }
  const Trace trace{stream.get(), handler};
  CHECK(cache.counters().bypasses == 1);
  REQUIRE_OK(cache.close());
  CHECK(value[0] == before);
  trace.run();
  CHECK(value[0] == before + 1);
}

GPU_TEST("A body's fork stays on one stream inside XLA's capture") {
  const test::Buffer<int> values{0, 2};
  const auto stream = xla_stream(0);
  const auto cache = sg::GraphCache::create(DeviceId{0}).value();
  const auto body = [&](sg::Recording& recording) {
    const sg::BorrowedStream branch = recording.fork().value();
    STREAMGUARD_TRY(add(branch, &values[0], 1));
    STREAMGUARD_TRY(add(recording.stream(), &values[1], 2));
    STREAMGUARD_TRY(recording.join(branch));
    return sg::Kernel{test::mul, {}, values.data(), 10}.launch(recording.stream());
  };
  const Trace trace{stream.get(),
                    [&](sg::BorrowedStream on) { return cache.run(sg::GraphKey{1}, on, body); }};
  CHECK(trace.roots() == 1);
  trace.run();
  CHECK(values[0] == 10);
  CHECK(values[1] == 2);
}
