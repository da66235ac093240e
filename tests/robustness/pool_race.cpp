// Two threads take turns with the only event of a pool. Nothing but the pool orders them, so TSan stays quiet
// exactly if the pool's own synchronization is right. It links no tap, whose mutex would order them too.
#include <atomic>
#include <thread>

#if defined(STREAMGUARD_TEST_CUDA)
#include <streamguard/cuda.hpp>
using Runtime = streamguard::Cuda;
#else
#include <streamguard/hip.hpp>
using Runtime = streamguard::Hip;
#endif
#include <streamguard/stream/event_pool.hpp>
#include <streamguard/stream/owned_stream.hpp>

int main() {
  const streamguard::DeviceId device{0};
  const auto stream = streamguard::OwnedStream<Runtime>::create(device);
  const auto pool = streamguard::EventPool<Runtime>::create(device, 1);
  std::atomic<int> turn{0};  // Relaxed throughout, so that it orders nothing.
  std::atomic<bool> failed{false};

  const auto take_turns = [&](int first) {
    for (int mine = first; mine < 16; mine += 2) {
      while (turn.load(std::memory_order_relaxed) != mine) std::this_thread::yield();
      if (!pool->acquire().value()->record(stream->borrow()).ok()) failed = true;
      turn.store(mine + 1, std::memory_order_relaxed);
    }
  };
  std::thread other{take_turns, 1};
  take_turns(0);
  other.join();
  return failed ? 1 : 0;
}
