#include "stream/helpers.hpp"

namespace test {
namespace {

GPU_TEST("Any kind of stream waits for any other through a pool, and the host does not") {
  const sg::DeviceId device = last_gpu();
  const auto pool = must(sg::EventPool::create(device));
  const auto owned = make_stream(device);
  const auto elsewhere = make_stream();
  const ForeignStream foreign{device};
  const std::pair<sg::BorrowedStream, sg::BorrowedStream> pairs[] = {
      {elsewhere.borrow(), owned.borrow()},
      {owned.borrow(), foreign.view()},
      {foreign.view(), sg::BorrowedStream::null(device)},
      {owned.borrow(), sg::BorrowedStream::per_thread(device)},
      {sg::BorrowedStream::legacy(device), owned.borrow()},
      {sg::BorrowedStream::per_thread(gpu0), owned.borrow()}};
  for (const auto& pair : pairs) {
    const sg::BorrowedStream waiter = pair.first;
    const sg::BorrowedStream producer = pair.second;
    INFO(address_of(waiter.get()) << " waits for " << address_of(producer.get()));
    const Buffer<int> value{0};
    const Gate gate;
    hold(gate, producer);
    queue(producer, set, value.data(), 5);
    CHECK_OK(pool.wait(waiter, producer));
    queue(waiter, mul, value.data(), 3);
    CHECK_FALSE(must(waiter.query()));
    CHECK(blocks_until_open(gate, "StreamSynchronize", [&] { CHECK_OK(waiter.sync()); }));
    CHECK(value[0] == 15);
  }
}

GPU_TEST("Reusing the event of a pending wait neither releases that wait nor delays the next") {
  const auto pool = must(sg::EventPool::create(gpu0, 1));
  const Buffer<int> value{0};
  const auto slow = make_stream();
  const auto behind_slow = make_stream();
  // At another priority, so that they share no hardware queue with the slow ones.
  const auto quick = make_stream(gpu0, {sg::StreamFlags::non_blocking, sg::Priority::high});
  const auto behind_quick = make_stream(gpu0, {sg::StreamFlags::non_blocking, sg::Priority::high});
  const Gate gate;
  hold(gate, slow.borrow());
  queue(slow.borrow(), add, value.data(), 5);
  CHECK_OK(pool.wait(behind_slow.borrow(), slow.borrow()));
  CHECK_OK(pool.wait(behind_quick.borrow(), quick.borrow()));
  CHECK(tap::live().events == 1);
  queue(behind_slow.borrow(), mul, value.data(), 3);
  CHECK_OK(behind_quick.sync());
  CHECK(blocks_until_open(gate, "StreamSynchronize", [&] { CHECK_OK(behind_slow.sync()); }));
  CHECK(value[0] == 15);
}

GPU_TEST("A pool goes on working after the streams that it served are destroyed") {
  const auto pool = must(sg::EventPool::create(gpu0, 1));
  const Buffer<int> value{0};
  const auto waiter = make_stream();
  for (int round = 0; round < 3; ++round) {
    const auto producer = make_stream();
    queue(producer.borrow(), add, value.data(), 1);
    CHECK_OK(pool.wait(waiter.borrow(), producer.borrow()));
    CHECK_OK(waiter.sync());
  }
  CHECK(value[0] == 3);
}

GPU_TEST("A wait refuses a closed stream and a producer of another device, and skips the stream itself") {
  auto pool = must(sg::EventPool::create(gpu0));
  const auto open = make_stream();
  auto closed = make_stream();
  CHECK_OK(closed.close());
  const tap::Log log;
  CHECK(pool.wait(open.borrow(), closed.borrow()).code() == sg::Errc::invalid_state);
  CHECK(pool.wait(closed.borrow(), open.borrow()).code() == sg::Errc::invalid_state);
  CHECK(pool.wait(open.borrow(), sg::BorrowedStream::null(gpu1)).code() == sg::Errc::wrong_device);
  CHECK_OK(pool.wait(open.borrow(), open.borrow()));
  CHECK(pool);
  CHECK_OK(pool.close());
  CHECK_FALSE(pool);
  CHECK(pool.wait(open.borrow(), open.borrow()).code() == sg::Errc::invalid_state);
  CHECK(code(pool.acquire()) == sg::Errc::invalid_state);
  CHECK(log.total() == 0);
}

GPU_TEST("An event pool needs a device and a capacity") {
  CHECK(code(sg::EventPool::create(missing_gpu())) == sg::Errc::no_such_device);
  CHECK(code(sg::EventPool::create(gpu0, 0)) == sg::Errc::invalid_argument);
  CHECK(code(sg::EventPool::create(gpu0, SIZE_MAX)) == sg::Errc::invalid_argument);
}

GPU_TEST("After a burst of 10,000 leases a pool keeps only its capacity") {
  auto pool = must(sg::EventPool::create(last_gpu(), 8));
  std::vector<sg::EventLease> leases;
  while (leases.size() < 10'000) leases.push_back(must(pool.acquire()));
  CHECK(tap::live().events == 10'000);
  CHECK(leases.back()->device() == last_gpu());
  leases.clear();
  CHECK(tap::live().events == 8);
  CHECK_OK(pool.close());
  CHECK(tap::live().events == 0);
}

GPU_TEST("An event that cannot be created is an error, and costs the pool no place") {
  const auto pool = must(sg::EventPool::create(gpu0, 1));
  {
    const tap::Fault fault{"EventCreate", 1, tap::error::out_of_memory};
    CHECK(code(pool.acquire()) == sg::Errc::out_of_memory);
  }
  CHECK_OK(pool.acquire());
  CHECK(tap::live().events == 1);
}

GPU_TEST("An event lease outlives its pool") {
  const auto stream = make_stream();
  const auto lease = must(must(sg::EventPool::create(gpu0)).acquire());
  CHECK_OK(lease->record(stream.borrow()));
  CHECK_OK(lease->sync());
}

GPU_TEST("A leased event is not used before it is recorded, since its last stream may be gone") {
  const auto pool = must(sg::EventPool::create(gpu0, 1));
  {
    const auto gone = make_stream();
    CHECK_OK(must(pool.acquire())->record(gone.borrow()));
  }
  const tap::Log log;
  const auto lease = must(pool.acquire());
  CHECK(code(lease->query()) == sg::Errc::invalid_state);
  CHECK(lease->sync().code() == sg::Errc::invalid_state);
  CHECK(sg::BorrowedStream::null(gpu0).wait(*lease).code() == sg::Errc::invalid_state);
  CHECK(log.total() == 0);
}

GPU_TEST("A pool replaces an event that its lessee closed or exchanged") {
  const auto pool = must(sg::EventPool::create(gpu0, 1));
  CHECK_OK(must(pool.acquire())->close());
  CHECK(must(pool.acquire())->get() != nullptr);
  *must(pool.acquire()) = must(sg::Event::create(last_gpu()));
  CHECK(must(pool.acquire())->device() == gpu0);
}

GPU_TEST("Threads that share a small event pool each get their own order") {
  constexpr int threads = 4;
  const auto pool = must(sg::EventPool::create(gpu0, 2));
  const Buffer<int> values{0, threads};
  std::atomic<int> failures{0};
  in_threads(threads, [&](int index) {
    const auto a = make_stream();
    const auto b = make_stream();
    for (int round = 0; round < 15; ++round) {
      queue(a.borrow(), mul, values.data() + index, 2);
      failures += !pool.wait(b.borrow(), a.borrow()).ok();
      queue(b.borrow(), add, values.data() + index, 1);
      failures += !pool.wait(a.borrow(), b.borrow()).ok();
    }
    failures += !a.sync().ok();
  });
  CHECK(failures == 0);
  CHECK(std::vector<int>(values.begin(), values.end()) == std::vector<int>(threads, (1 << 15) - 1));
  destroy_closed_events();
  CHECK(tap::live().events <= 2);
}

}  // namespace
}  // namespace test
