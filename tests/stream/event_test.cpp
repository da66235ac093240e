#include "stream/helpers.hpp"

namespace test {
namespace {

GPU_TEST("An event is done when the work before its record is, whatever follows") {
  const Buffer<int> value{last_gpu().value()};
  const auto stream = make_stream(last_gpu());
  auto event = must(sg::Event::create(last_gpu()));
  CHECK(event.device() == last_gpu());
  CHECK(must(event.query()));
  const Gate before;
  const Gate after;
  hold(before, stream.borrow());
  queue(stream.borrow(), set, value.data(), 7);
  CHECK_OK(event.record(stream.borrow()));
  hold(after, stream.borrow());
  const bool done_early = must(event.query());
  CHECK(GPU(PeekAtLastError)() == GPU(Success));
  CHECK_FALSE(done_early);
  CHECK(blocks_until_open(before, event_wait, [&] { CHECK_OK(event.sync()); }));
  CHECK(value[0] == 7);
  CHECK(must(event.query()));
  CHECK_FALSE(after.expired());
}

GPU_TEST("A stream of any device waits for an event, and the host does not") {
  const Buffer<int> value{0};
  const auto producer = make_stream();
  const auto waiter = make_stream(last_gpu());
  auto event = must(sg::Event::create(gpu0));
  const Gate gate;
  hold(gate, producer.borrow());
  queue(producer.borrow(), set, value.data(), 5);
  const tap::Log log;
  CHECK_OK(event.record(producer.borrow()));
  CHECK_OK(waiter.borrow().wait(event));
  CHECK_OK(event.close());
  CHECK(log.host_waits() == 0);
  queue(waiter.borrow(), mul, value.data(), 3);
  CHECK_FALSE(must(waiter.query()));
  CHECK(blocks_until_open(gate, "StreamSynchronize", [&] { CHECK_OK(waiter.sync()); }));
  CHECK(value[0] == 15);
}

GPU_TEST("An event follows the null stream of its own device, whichever is current") {
  auto event = must(sg::Event::create(last_gpu()));
  const auto null = sg::BorrowedStream::null(last_gpu());
  const Gate gate;
  hold(gate, null);
  CHECK_OK(event.record(null));
  CHECK_FALSE(must(event.query()));
  CHECK(blocks_until_open(gate, event_wait, [&] { CHECK_OK(event.sync()); }));
}

GPU_TEST("An event is refused a device that does not exist, and a stream of another device") {
  CHECK(code(sg::Event::create(missing_gpu())) == sg::Errc::no_such_device);
  const sg::Status status = must(sg::Event::create(gpu0)).record(sg::BorrowedStream::null(gpu1));
  CHECK(status.code() == sg::Errc::wrong_device);
  CHECK(mentions(status, "is on device 1, but the event is on device 0"));
}

GPU_TEST("Assigning to an event destroys what it had, and a closed one refuses work") {
  const auto null = sg::BorrowedStream::null(gpu0);
  auto event = must(sg::Event::create(gpu0));
  event = must(sg::Event::create(last_gpu()));
  CHECK(tap::live().events == 1);
  CHECK(event.device() == last_gpu());
  CHECK_OK(event.close());
  const tap::Log log;
  CHECK_FALSE(event);
  CHECK(event.record(null).code() == sg::Errc::invalid_state);
  CHECK(event.sync().code() == sg::Errc::invalid_state);
  CHECK(null.wait(event).code() == sg::Errc::invalid_state);
  CHECK_OK(event.close());
  CHECK(log.total() == 0);
}

}  // namespace
}  // namespace test
