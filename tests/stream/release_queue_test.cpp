#include <thread>

#include "stream/helpers.hpp"

namespace test {
namespace {

/// Hands the queue an object, and returns what tells when it is gone.
std::weak_ptr<int> release_after(const sg::ReleaseQueue& releases, sg::BorrowedStream stream) {
  auto object = std::make_shared<int>();
  std::weak_ptr<int> watch = object;
  REQUIRE_OK(releases.release_after(stream, std::move(object)));
  return watch;
}

bool collects(const sg::ReleaseQueue& releases, const std::weak_ptr<int>& watch) {
  return eventually([&] { return releases.collect().ok() && watch.expired(); });
}

GPU_TEST("An object lives until the work before it is done, whatever follows, and nothing waits") {
  const auto releases = must(sg::ReleaseQueue::create(last_gpu()));
  const auto owned = make_stream(last_gpu());
  for (const sg::BorrowedStream stream :
       {owned.borrow(), sg::BorrowedStream::null(last_gpu()), sg::BorrowedStream::per_thread(last_gpu())}) {
    INFO("stream " << address_of(stream.get()));
    const Gate first_gate;
    const Gate second_gate;
    const tap::Log log;
    hold(first_gate, stream);
    const auto first = release_after(releases, stream);
    hold(second_gate, stream);
    const auto second = release_after(releases, stream);
    CHECK_OK(releases.collect());
    CHECK(releases.pending() == 2);
    CHECK_FALSE(first.expired());
    first_gate.open();
    CHECK(collects(releases, first));
    CHECK_FALSE(second.expired());
    second_gate.open();
    CHECK(collects(releases, second));
    CHECK(releases.pending() == 0);
    CHECK(log.host_waits() == 0);
  }
}

GPU_TEST("Handing over an object frees the finished ones, and soon creates nothing") {
  const auto releases = must(sg::ReleaseQueue::create(gpu0));
  const auto stream = make_stream();
  const auto first = release_after(releases, stream.borrow());
  CHECK(eventually([&] {
    return releases.release_after(stream.borrow(), std::make_shared<int>()).ok() && first.expired();
  }));
  CHECK_OK(releases.drain());
  const tap::Log log;
  for (int round = 0; round < 20; ++round) {
    release_after(releases, stream.borrow());
    CHECK_OK(releases.drain());
  }
  CHECK(log.creations() == 0);
}

GPU_TEST("A held stream does not delay the objects of other streams", "[queues]") {
  NEED_VIRTUAL_GPUS();  // On CUDA, streams of different priorities may share a hardware queue.
  const auto releases = must(sg::ReleaseQueue::create(gpu0));
  std::vector<sg::OwnedStream> held;
  std::vector<sg::OwnedStream> running;
  const Gate gate;
  while (held.size() < 12) {
    held.push_back(make_stream(gpu0, {sg::StreamFlags::non_blocking, sg::Priority::high}));
    hold(gate, held.back().borrow());
    release_after(releases, held.back().borrow());
    running.push_back(make_stream());
    CHECK(collects(releases, release_after(releases, running.back().borrow())));
    CHECK(releases.pending() == held.size());
  }
}

GPU_TEST("A queue serves any number of held streams without one of its own, and frees nothing early") {
  NEED_VIRTUAL_GPUS();
  const auto releases = must(sg::ReleaseQueue::create(gpu0));
  std::vector<sg::OwnedStream> streams;
  const Gate gate;
  while (streams.size() < 70) {
    streams.push_back(make_stream());
    hold(gate, streams.back().borrow());
    release_after(releases, streams.back().borrow());
  }
  CHECK(tap::live().streams == 70);
  CHECK(releases.pending() == 70);
  CHECK(blocks_until_open(gate, mark_poll, [&] { CHECK_OK(releases.drain()); }));
  CHECK(releases.pending() == 0);
}

GPU_TEST("The stream may be destroyed, and another capture at its address, before the object is freed") {
  const auto releases = must(sg::ReleaseQueue::create(gpu0));
  auto stream = make_stream();
  const auto collected = release_after(releases, stream.borrow());
  CHECK_OK(stream.close());
  stream = make_stream();
  CHECK(capture_survives(stream.borrow(), [&] { CHECK(collects(releases, collected)); }));

  const auto drained = release_after(releases, stream.borrow());
  CHECK_OK(stream.close());
  CHECK_OK(releases.drain());
  CHECK(drained.expired());
}

GPU_TEST("The stream may capture while its objects are collected or drained") {
  const auto releases = must(sg::ReleaseQueue::create(gpu0));
  const ForeignStream foreign;
  const Buffer<int> value{0};
  const Gate gate;
  const auto collected = release_after(releases, foreign.view());
  hold(gate, foreign.view());
  const auto drained = release_after(releases, foreign.view());
  RawCapture capture{foreign.get()};
  queue(foreign.view(), set, value.data(), 7);
  CHECK(collects(releases, collected));
  CHECK_FALSE(drained.expired());
  CHECK(blocks_until_open(gate, mark_poll, [&] { CHECK_OK(releases.drain()); }));
  CHECK(drained.expired());
  capture.replay();
  CHECK(value[0] == 7);
}

GPU_TEST("A destructor runs on the queue's device, may free memory under capture, and may switch devices") {
  const auto releases = must(sg::ReleaseQueue::create(last_gpu()));
  const auto stream = make_stream(last_gpu());
  const ForeignStream foreign;
  void* memory = nullptr;
  must(pinned_alloc(&memory, 64));
  int device = -1;
  auto freed = GPU(ErrorUnknown);
  const auto free_memory = [&](void* pointer) {
    device = current_device();
    freed = pinned_free(pointer);
    must(GPU(SetDevice)(last_gpu().value() / 2));
  };
  REQUIRE_OK(releases.release_after(stream.borrow(),
                                    std::unique_ptr<void, std::function<void(void*)>>{memory, free_memory}));
  CHECK(capture_survives(foreign.view(), [&] { CHECK_OK(releases.drain()); }));
  CHECK(device == last_gpu().value());
  CHECK(freed == GPU(Success));
  CHECK(current_device() == 0);
}

GPU_TEST("Only the last holder of a queue waits") {
  const auto stream = make_stream();
  auto last = std::make_unique<sg::ReleaseQueue>(must(sg::ReleaseQueue::create(gpu0)));
  const Gate gate;
  hold(gate, stream.borrow());
  const auto watch = release_after(*last, stream.borrow());
  {
    const tap::Log log;
    sg::ReleaseQueue closed = *last;
    CHECK(closed.pending() == 1);
    CHECK_OK(closed.close());
    CHECK(closed.collect().code() == sg::Errc::invalid_state);
    { const std::vector<sg::ReleaseQueue> dropped(2, *last); }
    CHECK(log.total() == 0);
  }
  std::function<void()> let_go;
  SECTION("by close") {
    let_go = [&] { CHECK_OK(last->close()); };
  }
  SECTION("by its destructor") {
    let_go = [&] { last.reset(); };
  }
  CHECK_FALSE(watch.expired());
  CHECK(blocks_until_open(gate, mark_poll, let_go));
  CHECK(watch.expired());
  CHECK(tap::live().events == 0);
}

GPU_TEST("A drain waits also for the entries that another thread is draining") {
  NEED_INDEPENDENT_WAITS();
  const auto releases = must(sg::ReleaseQueue::create(gpu0));
  const auto stream = make_stream();
  const Gate gate;
  hold(gate, stream.borrow());
  release_after(releases, stream.borrow());
  tap::Log log;
  std::atomic<int> early{0};
  const auto drain = [&] { early += !releases.drain().ok() || !gate.is_open(); };
  std::thread first{drain};
  CHECK(log.wait_for(mark_poll));
  log.clear();
  std::thread second{drain};
  CHECK(log.wait_for("ThreadExchangeStreamCaptureMode"));
  // Lets the second thread run on for as long as a launch takes.
  const auto idle = make_stream();
  must(launch(idle.get(), noop));
  CHECK_OK(idle.sync());
  gate.open();
  first.join();
  second.join();
  CHECK(early == 0);
}

GPU_TEST("After a refusal the caller still has the object") {
  CHECK(code(sg::ReleaseQueue::create(missing_gpu())) == sg::Errc::no_such_device);
  auto releases = must(sg::ReleaseQueue::create(gpu0));
  const auto stream = make_stream();
  auto object = std::make_shared<int>();
  const auto offer = [&](sg::BorrowedStream to) {
    return releases.release_after(to, std::move(object)).code();
  };
  CHECK(offer(sg::BorrowedStream::null(gpu1)) == sg::Errc::wrong_device);
  CHECK(capture_survives(stream.borrow(),
                         [&] { CHECK(offer(stream.borrow()) == sg::Errc::attachments_not_kept); }));
  const tap::Log log;
  for (const char* call : {is_cuda ? "EventCreate" : "PointerGetAttributes", mark_place}) {
    const tap::Fault fault{call, 2};
    CHECK(offer(stream.borrow()) == sg::Errc::runtime_error);
  }
  CHECK(log.host_waits() == 0);
  CHECK(releases.pending() == 0);
  CHECK_OK(releases.close());
  CHECK(offer(stream.borrow()) == sg::Errc::invalid_state);
  CHECK(object != nullptr);
}

GPU_TEST("A failed poll frees nothing, and a later one does") {
  const auto releases = must(sg::ReleaseQueue::create(gpu0));
  const auto stream = make_stream();
  const auto watch = release_after(releases, stream.borrow());
  const tap::Fault fault{mark_poll};
  CHECK(releases.collect().code() == sg::Errc::runtime_error);
  CHECK_FALSE(watch.expired());
  CHECK(collects(releases, watch));
}

GPU_TEST("Threads share a queue, and each object is freed once, after its work") {
  constexpr int threads = 4;
  constexpr int rounds = 50;
  const auto releases = must(sg::ReleaseQueue::create(gpu0));
  const Buffer<int> written{0, std::size_t{threads} * rounds};
  std::atomic<int> freed_after_work{0};
  std::atomic<int> failures{0};
  in_threads(threads, [&](int index) {
    const auto stream = make_stream();
    for (int round = 0; round < rounds; ++round) {
      int* const flag = written.data() + static_cast<std::ptrdiff_t>(index) * rounds + round;
      queue(stream.borrow(), set, flag, 1);
      std::shared_ptr<int> object{flag, [&](const int* done) { freed_after_work += *done; }};
      failures += !releases.release_after(stream.borrow(), std::move(object)).ok();
      if (round % 16 == index) failures += !releases.drain().ok();
    }
  });
  CHECK_OK(releases.drain());
  CHECK(failures == 0);
  CHECK(freed_after_work == threads * rounds);
}

}  // namespace
}  // namespace test
