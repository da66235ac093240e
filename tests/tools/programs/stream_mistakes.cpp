#include <array>
#include <future>
#include <thread>

#include "scene.hpp"

namespace mistakes {

MISTAKE(two_kernels) {
  for (int round = 0; round < 5; ++round) {
    s.write(s.a, s.data);
    if (s.mended) s.make_wait(s.b, s.a);
    s.read(s.b, s.data);
    must(hipDeviceSynchronize());
  }
}

MISTAKE(kernel_then_copy) {
  unsigned* const host = s.new_pinned();
  s.write(s.a, s.data + 100);
  if (s.mended) s.make_wait(s.b, s.a);
  must(hipMemcpyAsync(host, s.data, Scene::bytes, hipMemcpyDeviceToHost, s.b));
}

MISTAKE(copy_then_kernel) {
  must(hipMemcpyAsync(s.data, s.new_pinned(), Scene::bytes, hipMemcpyHostToDevice, s.a));
  s.pause();
  if (s.mended) must(hipStreamSynchronize(s.a));
  s.read(s.b, s.data);
}

MISTAKE(null_stream_copy) {
  std::vector<unsigned> result(Scene::count);
  s.write(s.mended ? s.new_stream(hipStreamDefault) : s.a, s.data);
  must(hipMemcpy(result.data(), s.data, Scene::bytes, hipMemcpyDeviceToHost));
  s.write(s.mended ? s.b : s.a, s.data);  // the copy has returned
}

MISTAKE(memset_returns_early) {
  must(hipMemset(s.data, 0, Scene::bytes));
  s.read(s.mended ? s.new_stream(hipStreamDefault) : s.a, s.data);
}

MISTAKE(device_copy_returns_early) {
  must(hipMemcpy(s.data, s.new_memory(), Scene::bytes, hipMemcpyDeviceToDevice));
  if (s.mended) must(hipStreamSynchronize(nullptr));
  s.read(s.a, s.data);
}

// A copy within the host drains its stream, but not if there is nothing to copy.
MISTAKE(empty_transfers) {
  hipStream_t blocking = s.new_stream(hipStreamDefault);
  unsigned from = 0;
  unsigned to = 0;
  s.write(blocking, s.data);
  must(hipMemcpyAsync(&to, &from, s.mended ? sizeof to : 0, hipMemcpyHostToHost, blocking));
  must(hipMemcpy(&to, &from, 0, hipMemcpyHostToHost));
  must(hipMemset(s.data, 0, 0));
  s.read(s.a, s.data);
}

// A copy to pageable memory blocks, and one to pinned memory does not.
MISTAKE(pinned_copy_returns_early) {
  std::vector<unsigned> pageable(Scene::count);
  must(hipMemcpyAsync(s.mended ? pageable.data() : s.new_pinned(), s.data, Scene::bytes,
                      hipMemcpyDeviceToHost, s.a));
  s.write(s.b, s.data);
}

MISTAKE(early_event) {
  if (!s.mended) must(hipEventRecord(s.event, s.a));
  s.write(s.a, s.data);
  if (s.mended) must(hipEventRecord(s.event, s.a));
  must(hipStreamWaitEvent(s.b, s.event, 0));
  s.read(s.b, s.data);
}

MISTAKE(input_overwritten) {
  s.write(s.a, s.data);
  s.make_wait(s.b, s.a);
  s.read(s.b, s.data);
  if (s.mended) s.make_wait(s.a, s.b);
  must(hipMemsetAsync(s.data, 0, Scene::bytes, s.a));
}

// With more streams than hardware queues, the reader shares one with something that did wait.
MISTAKE(wait_on_another_stream) {
  std::array<hipStream_t, 8> others{};
  s.write(s.a, s.data);
  for (hipStream_t& other : others) {
    other = s.new_stream();
    s.make_wait(other, s.a);
    s.read(other, s.data);
  }
  s.read(s.mended ? others[0] : s.b, s.data);
}

template <class Poll>
void write_and_poll(Scene& s, const Poll& poll) {
  must(hipEventRecord(s.event, s.a));
  s.write(s.a, s.data);
  if (s.mended) must(hipEventRecord(s.event, s.a));
  while (poll() == hipErrorNotReady) {
    std::this_thread::yield();
  }
}

MISTAKE(event_query) {
  write_and_poll(s, [&] { return hipEventQuery(s.event); });
  s.read(s.b, s.data);
}

MISTAKE(elapsed_time) {
  float milliseconds = 0;
  write_and_poll(s, [&] { return hipEventElapsedTime(&milliseconds, s.event, s.event); });
  s.read(s.b, s.data);
}

MISTAKE(stream_query) {
  write_and_poll(s, [&] { return hipStreamQuery(s.mended ? s.a : s.b); });
  s.read(s.b, s.data);
}

MISTAKE(callback) {
  std::promise<void> called;
  const auto tell = [](hipStream_t, hipError_t, void* promise) {
    static_cast<std::promise<void>*>(promise)->set_value();
  };
  auto told = called.get_future();
  if (s.mended) s.write(s.a, s.data);
  must(hipStreamAddCallback(s.a, tell, &called, 0));
  if (!s.mended) s.write(s.a, s.data);
  told.wait();
  s.read(s.b, s.data);
  must(hipStreamSynchronize(s.a));
}

MISTAKE(per_thread_streams) {
  s.write(test::per_thread_stream(), s.data);
  if (s.mended) must(hipStreamSynchronize(test::per_thread_stream()));
  std::thread{[&] {
    s.read(test::per_thread_stream(), s.data);
    must(hipStreamSynchronize(test::per_thread_stream()));
  }}.join();
}

// The wait is submitted first, and the second write, which it may well see, is not owed to it.
MISTAKE(wait_for_value) {
  unsigned* const flag = s.new_pinned();
  *flag = 0;
  must(hipStreamWaitValue32(s.b, flag, s.mended ? 2 : 1, hipStreamWaitValueGte, ~0U));
  s.read(s.b, s.data);
  must(hipStreamWriteValue32(s.a, flag, 1, 0));
  s.write(s.a, s.data);
  must(hipStreamWriteValue32(s.a, flag, 2, 0));
}

}  // namespace mistakes
