#include <thread>

#include "stream/helpers.hpp"

namespace test {
namespace {

std::vector<sg::BorrowedStream> special_streams(sg::DeviceId device) {
  return {sg::BorrowedStream::null(device), sg::BorrowedStream::legacy(device),
          sg::BorrowedStream::per_thread(device)};
}

GPU_TEST("Copying, assigning and dropping views makes no runtime call, and the stream still works") {
  const Buffer<int> value{0};
  const ForeignStream foreign;
  const auto view = foreign.view();
  const Gate gate;
  hold(gate, view);
  {
    const tap::Log log;
    {
      std::vector<sg::BorrowedStream> copies(3, view);
      copies[0] = sg::BorrowedStream::null(gpu0);
      copies[0] = std::move(copies[1]);
      CHECK(copies[0].get() == foreign.get());
    }
    CHECK(log.total() == 0);
  }
  gate.open();
  queue(view, set, value.data(), 7);
  CHECK_OK(view.sync());
  CHECK(value[0] == 7);
}

TEST_CASE("Views are equal if they name one stream of one device") {
  CHECK(sg::BorrowedStream::null(gpu0) == sg::BorrowedStream::null(gpu0));
  CHECK(sg::BorrowedStream::null(gpu0) != sg::BorrowedStream::null(gpu1));
  CHECK(sg::BorrowedStream::null(gpu0) != sg::BorrowedStream::per_thread(gpu0));
}

GPU_TEST("On every kind of stream, query does not wait and sync does, whichever device is current") {
  const auto owned = make_stream(last_gpu());
  auto streams = special_streams(last_gpu());
  streams.push_back(owned.borrow());
  for (const sg::BorrowedStream stream : streams) {
    INFO("stream " << address_of(stream.get()));
    const Buffer<int> value{last_gpu().value()};
    const Gate gate;
    hold(gate, stream);
    queue(stream, set, value.data(), 7);
    const bool done_early = must(stream.query());
    CHECK(GPU(PeekAtLastError)() == GPU(Success));
    CHECK_FALSE(done_early);
    CHECK(blocks_until_open(gate, "StreamSynchronize", [&] { CHECK_OK(stream.sync()); }));
    CHECK(value[0] == 7);
    CHECK(must(stream.query()));
    CHECK(must(stream.priority()) == sg::Priority::normal);
    CHECK_FALSE(must(stream.is_capturing()));
    CHECK(current_device() == 0);
  }
}

GPU_TEST("A special stream of a device that does not exist is refused at each use") {
  for (const sg::BorrowedStream stream : special_streams(missing_gpu())) {
    CHECK(stream.sync().code() == sg::Errc::no_such_device);
    CHECK(code(stream.is_capturing()) == sg::Errc::no_such_device);
  }
}

GPU_TEST("A host callback runs once, on another thread, after the work before it, and is then destroyed") {
  const Buffer<int> value{last_gpu().value()};
  const auto stream = make_stream(last_gpu());
  std::atomic<int> seen{0};
  std::atomic<bool> elsewhere{false};
  auto state = std::make_shared<int>();
  const std::weak_ptr<int> watch = state;
  const Gate gate;
  hold(gate, stream.borrow());
  queue(stream.borrow(), set, value.data(), 7);
  const auto caller = std::this_thread::get_id();
  CHECK_OK(stream.add_callback([&, kept = std::make_unique<std::shared_ptr<int>>(std::move(state))] {
    elsewhere = std::this_thread::get_id() != caller;
    seen += value[0];
  }));
  CHECK_FALSE(watch.expired());
  gate.open();
  CHECK(eventually([&] { return watch.expired(); }));
  CHECK(seen == 7);
  CHECK(elsewhere);
}

GPU_TEST("A callback that cannot be queued is destroyed without being called") {
  const auto stream = make_stream();
  const auto calls = std::make_shared<int>(0);
  const tap::Fault fault{"StreamAddCallback"};
  CHECK(stream.add_callback(std::function<void()>{[calls] { ++*calls; }}).code() == sg::Errc::runtime_error);
  CHECK_OK(stream.sync());
  CHECK(calls.use_count() == 1);
  CHECK(*calls == 0);
}

}  // namespace
}  // namespace test
