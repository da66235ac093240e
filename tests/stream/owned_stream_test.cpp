#include <algorithm>
#include <chrono>
#include <future>

#include "stream/helpers.hpp"

namespace test {
namespace {

GPU_TEST("A stream is created on the named device, whichever is current, and destroyed once") {
  const Buffer<int> ran_on{last_gpu().value()};
  const tap::Log log;
  Native native = nullptr;
  {
    const auto stream = make_stream(last_gpu());
    native = stream.get();
    CHECK(current_device() == 0);
    CHECK(stream.device() == last_gpu());
    CHECK(log.devices("StreamCreate") == std::vector{last_gpu().value()});
    on(last_gpu(), [&] { must(launch(native, report_device, ran_on.data())); });
    CHECK_OK(stream.sync());
    CHECK(ran_on[0] == (on_virtual_gpus() ? last_gpu().value() : -1));
  }
  CHECK(log.count("StreamDestroy", native) == 1);
}

GPU_TEST("A stream that cannot be created is an error with the runtime's code") {
  CHECK(code(sg::OwnedStream::create(missing_gpu())) == sg::Errc::no_such_device);
  const tap::Fault fault{"StreamCreate", 1, tap::error::out_of_memory};
  const sg::Status status = sg::OwnedStream::create(last_gpu()).error();
  CHECK(status.code() == sg::Errc::out_of_memory);
  CHECK(status.native() == tap::error::out_of_memory);
  CHECK(mentions(status, "StreamCreate"));
}

GPU_TEST("A stream passes the null stream by default, and follows it if blocking") {
  NEED_INDEPENDENT_WAITS();
  const Buffer<int> value{0};
  // Its priority keeps it off the null stream's hardware queue.
  sg::StreamOptions urgent;
  urgent.priority = sg::Priority::high;
  const auto passing = make_stream(gpu0, urgent);
  const auto following = make_stream(gpu0, {sg::StreamFlags::blocking});
  const Gate gate;
  gate.hold(nullptr);
  queue(sg::BorrowedStream::null(gpu0), mul, value.data(), 10);
  queue(passing.borrow(), add, value.data(), 1);
  CHECK_OK(passing.sync());
  CHECK(value[0] == 1);
  queue(following.borrow(), add, value.data(), 2);
  CHECK(blocks_until_open(gate, "StreamSynchronize", [&] { CHECK_OK(following.sync()); }));
  CHECK(value[0] == 12);
}

int level_given(sg::Priority asked) {
  return static_cast<int>(must(make_stream(gpu0, {sg::StreamFlags::non_blocking, asked}).priority()));
}

std::vector<int> levels_given() {
  return {level_given(sg::Priority::low), level_given(sg::Priority::normal), level_given(sg::Priority::high),
          level_given(sg::Priority{-2}), level_given(sg::Priority{99})};
}

GPU_TEST("Named priorities are the ends of the device's range, and clamping is visible") {
  int least = 0;
  int greatest = 0;
  must(GPU(DeviceGetStreamPriorityRange)(&least, &greatest));
  CHECK(levels_given() == std::vector{least, 0, greatest, std::max(greatest, -2), least});
  {
    const tap::PriorityRange range{1, -1};
    CHECK(levels_given() == std::vector{1, 0, -1, -1, 1});
  }
  {
    const tap::PriorityRange range{0, -5};
    CHECK(levels_given() == std::vector{0, 0, -5, -2, 0});
  }
  const tap::PriorityRange range{0, 0};
  CHECK(levels_given() == std::vector{0, 0, 0, 0, 0});
}

GPU_TEST("A released stream lives on, and an adopted one is destroyed") {
  const tap::Log log;
  Native native = make_stream(last_gpu()).release();
  CHECK(log.count("StreamDestroy") == 0);
  {
    const auto adopted = must(sg::OwnedStream::adopt(last_gpu(), native));
    CHECK(adopted.get() == native);
    CHECK(adopted.device() == last_gpu());
  }
  CHECK(log.count("StreamDestroy", native) == 1);
}

GPU_TEST("A refused adoption leaves the stream with the caller") {
  const ForeignStream foreign;
  const tap::Log log;
  for (Native special : {Native{}, legacy_stream(), per_thread_stream()}) {
    CHECK(code(sg::OwnedStream::adopt(gpu0, special)) == sg::Errc::invalid_argument);
  }
  CHECK(code(sg::OwnedStream::adopt(gpu1, foreign.get())) ==
        (device_count() > 1 ? sg::Errc::wrong_device : sg::Errc::no_such_device));
  CHECK(log.count("StreamDestroy") == 0);
}

GPU_TEST("Moving an owner hands its stream on, and assigning to one destroys what it had") {
  auto first = make_stream(last_gpu());
  const auto view = first.borrow();
  auto second = make_stream();
  Native replaced = second.get();
  const tap::Log log;
  second = std::move(first);
  sg::OwnedStream& same = second;
  second = std::move(same);
  CHECK(log.names() == "StreamDestroy");
  CHECK(log.touched(replaced));
  CHECK(second.borrow() == view);
  CHECK_OK(view.sync());
}

void check_owns_nothing(sg::OwnedStream& stream) {
  const tap::Log log;
  CHECK_FALSE(stream);
  CHECK(stream.get() != nullptr);
  CHECK(stream.sync().code() == sg::Errc::invalid_state);
  CHECK(code(stream.query()) == sg::Errc::invalid_state);
  CHECK(code(stream.priority()) == sg::Errc::invalid_state);
  CHECK(code(stream.borrow().is_capturing()) == sg::Errc::invalid_state);
  CHECK(code(sg::StreamValidator{gpu0}.validate(stream.get())) == sg::Errc::invalid_stream);
  CHECK(stream.weak().expired());
  CHECK_OK(stream.close());
  CHECK(log.total() == 0);
}

GPU_TEST("An owner that is closed, released or moved from refuses work and is not the null stream") {
  auto stream = make_stream();
  CHECK_OK(stream.close());
  CHECK(tap::live().streams == 0);
  check_owns_nothing(stream);

  stream = make_stream();
  must(GPU(StreamDestroy)(stream.release()));
  check_owns_nothing(stream);

  stream = make_stream();
  const auto heir = std::move(stream);
  check_owns_nothing(stream);  // NOLINT(bugprone-use-after-move)
}

GPU_TEST("A failed destruction is returned by close, or else reported") {
  const tap::Fault fault{"StreamDestroy", 2};
  CHECK(make_stream().close().code() == sg::Errc::runtime_error);
  CHECK(reported().empty());
  make_stream();
  CHECK(reported() == "runtime_error");
}

GPU_TEST("Work queued on a stream that is then closed still runs") {
  const Buffer<int> value{0};
  auto stream = make_stream();
  const Gate gate;
  hold(gate, stream.borrow());
  queue(stream.borrow(), set, value.data(), 7);
  const bool waited = blocks_until_open(gate, "StreamDestroy", [&] { CHECK_OK(stream.close()); });
  if (is_cuda) must(GPU(DeviceSynchronize)());
  CHECK((is_cuda || waited));
  CHECK(value[0] == 7);
}

#if !defined(STREAMGUARD_TEST_CUDA)
GPU_TEST("On HIP 6.4 creating a stream holds up other threads' creations and the ends of their closes") {
  if (runtime_version() != 604) SKIP("only there can a lock of HIP's wake a thread that has ended");
  auto stream = make_stream();
  auto creating = streamguard::detail::lock_hip_if(true);
  const tap::Log log;
  auto created = std::async(std::launch::async, [] { return sg::OwnedStream::create(gpu0); });
  auto closed = std::async(std::launch::async, [&] { return stream.close(); });
  CHECK(log.wait_for("StreamDestroy"));
  CHECK(closed.wait_for(std::chrono::milliseconds{20}) == std::future_status::timeout);
  CHECK(log.count("StreamCreate") == 0);
  creating.unlock();
  CHECK_OK(closed.get());
  CHECK_OK(created.get());
}
#endif

GPU_TEST("A close that waits for its stream's work holds up no other thread's creation") {
  if (!is_cuda && runtime_version() < 507)
    SKIP("HIP 5.2 waits under the lock that guards its list of streams");
  auto stream = make_stream();
  const test::Gate gate;
  gate.hold(stream.get());
  const tap::Log log;
  auto closed = std::async(std::launch::async, [&] { return stream.close(); });
  CHECK(log.wait_for("StreamDestroy"));
  const auto created = sg::OwnedStream::create(gpu0);
  CHECK((created && !gate.expired()));
  gate.open();
  CHECK_OK(closed.get());
}

GPU_TEST("A weak handle follows its owner through moves") {
  auto stream = make_stream(last_gpu());
  const sg::WeakStream weak = stream.weak();
  auto heir = make_stream();
  const sg::WeakStream replaced = heir.weak();
  heir = std::move(stream);
  const auto last = std::move(heir);
  CHECK(must(weak.borrow()) == last.borrow());
  CHECK(replaced.expired());
}

GPU_TEST("A weak handle knows without a runtime call that its owner is gone, though the address is reused") {
  auto stream = make_stream();
  Native native = stream.get();
  const sg::WeakStream weak = stream.weak();
  SECTION("destroyed") {
    { const auto dropped = std::move(stream); }
    stream = make_stream();
  }
  SECTION("released, and adopted at the same address") {
    stream = must(sg::OwnedStream::adopt(gpu0, stream.release()));
  }
  CHECK_FALSE(stream.weak().expired());
  const tap::Log log;
  CHECK(weak.expired());
  CHECK(code(weak.borrow()) == sg::Errc::owner_gone);
  CHECK(mentions(weak.borrow().error(), address_of(native)));
  CHECK(log.total() == 0);
}

GPU_TEST("A holder destroys an owned stream and never touches a borrowed one") {
  const ForeignStream foreign{last_gpu()};
  const auto view = foreign.view();
  sg::StreamHolder holder = make_stream();
  Native owned = holder.get();
  CHECK(holder.owns());
  CHECK(holder.device() == gpu0);

  const tap::Log log;
  holder = view;
  CHECK_FALSE(holder.owns());
  CHECK(holder.borrow() == view);
  CHECK(holder.device() == last_gpu());
  { const sg::StreamHolder dropped = view; }
  CHECK(holder);
  CHECK_OK(holder.close());
  CHECK_FALSE(holder);
  CHECK(holder.borrow().sync().code() == sg::Errc::invalid_state);
  CHECK(log.names() == "StreamDestroy");
  CHECK(log.touched(owned));
}

GPU_TEST("A holder that is moved from or closed owns nothing") {
  sg::StreamHolder first = make_stream();
  sg::StreamHolder second = std::move(first);
  CHECK_FALSE(first.owns());  // NOLINT(bugprone-use-after-move)
  CHECK_OK(second.borrow().sync());
  CHECK_OK(second.close());
  CHECK_FALSE(second.owns());
  CHECK(tap::live().streams == 0);
}

}  // namespace
}  // namespace test
