#include <array>
#include <cstdint>
#include <thread>

#include "helpers.hpp"
#include "support/known_leak.hpp"

namespace vgpu_test {

TEST_CASE("A stream writes a value of 4 or 8 bytes, and no more") {
  const test::Buffer<std::uint64_t> words{0, 2};
  const Stream stream;
  words[0] = words[1] = ~std::uint64_t{0};
  HIP_OK(hipStreamWriteValue32(stream, &words[0], 7, 0));
  HIP_OK(hipStreamWriteValue64(stream, &words[1], 0x1'0000'0002, 0));
  stream.sync();
  CHECK(words[0] == 0xffff'ffff'0000'0007);
  CHECK(words[1] == 0x1'0000'0002);
}

TEST_CASE("A stream waits until memory meets its condition") {
  struct Wait {
    unsigned flags;
    std::uint32_t value, mask, holds, ends;
  };
  const Wait wait =
      GENERATE(Wait{hipStreamWaitValueGte, 5, 0xff, 0x104, 6}, Wait{hipStreamWaitValueEq, 5, 0xff, 6, 0x105},
               Wait{hipStreamWaitValueAnd, 0x106, 0xff, 0x101, 2},
               Wait{hipStreamWaitValueNor, 0xf0, 0xff, 0x0f, 0x07});
  const bool wide = GENERATE(false, true);
  CAPTURE(wait.flags, wide);
  void* word = nullptr;
  HIP_OK(hipExtMallocWithFlags(&word, 8, hipMallocSignalMemory));
  const test::Buffer<int> passed{0};
  const Stream waiter;
  const Stream writer;
  HIP_OK(hipStreamWriteValue64(waiter, word, wait.holds, 0));
  waiter.sync();
  HIP_OK(wide ? hipStreamWaitValue64(waiter, word, wait.value, wait.flags, wait.mask)
              : hipStreamWaitValue32(waiter, word, wait.value, wait.flags, wait.mask));
  HIP_OK(test::launch(waiter, test::set, passed.data(), 1));
  std::this_thread::sleep_for(std::chrono::milliseconds{5});  // no length can fail a wait that holds
  CHECK(hipStreamQuery(waiter) == hipErrorNotReady);
  HIP_OK(hipStreamWriteValue64(writer, word, wait.ends, 0));
  waiter.sync();
  CHECK(passed[0] == 1);
  HIP_OK(hipFree(word));
}

TEST_CASE("Streams of any GPU write and wait for a word inside registered host memory") {
  const int device = GENERATE(0, 1);
  CAPTURE(device);
  // The words stay registered, because HIP 5.2 aborts in hipHostUnregister here.
  alignas(4096) static std::array<std::uint64_t, 512> words;
  static const hipError_t registered = [] {
    const test::KnownLeak known;
    return hipHostRegister(words.data(), sizeof words, hipHostRegisterPortable | hipHostRegisterMapped);
  }();
  HIP_OK(registered);
  words = {};
  std::uint64_t* const word = &words[9];
  constexpr std::uint64_t count = 0x1'0000'0002;
  const test::Buffer<int> passed{0};
  const Stream waiter;
  HIP_OK(hipSetDevice(device));
  const Stream writer;
  HIP_OK(hipSetDevice(0));
  HIP_OK(hipStreamWaitValue64(waiter, word, count, hipStreamWaitValueGte, ~std::uint64_t{0}));
  HIP_OK(test::launch(waiter, test::set, passed.data(), 1));
  HIP_OK(hipStreamWriteValue64(writer, word, count - 1, 0));
  writer.sync();
  CHECK(__atomic_load_n(word, __ATOMIC_ACQUIRE) == count - 1);
  CHECK(hipStreamQuery(waiter) == hipErrorNotReady);
  HIP_OK(hipStreamWriteValue64(writer, word, count + 1, 0));
  waiter.sync();
  CHECK(passed[0] == 1);
  CHECK(__atomic_load_n(word, __ATOMIC_ACQUIRE) == count + 1);
  CHECK(words[0] == 0);
}

// Older HIP has no batches, and 7.2 refuses them all.
#if HIP_VERSION_MAJOR == 6 && HIP_VERSION_MINOR == 4
TEST_CASE("A batch writes and waits") {
  const test::Buffer<std::uint64_t> words{0, 2};
  const Stream stream;
  std::array<hipStreamBatchMemOpParams, 3> batch{};
  batch[0].waitValue = {hipStreamMemOpWaitValue32, &words[0], {3}, hipStreamWaitValueEq, nullptr};
  batch[1].writeValue = {hipStreamMemOpWriteValue32, &words[0], {3}, 0, nullptr};
  batch[2].writeValue = {hipStreamMemOpWriteValue64, &words[1], {0}, 0, nullptr};
  batch[2].writeValue.value64 = 0x1'0000'0002;
  HIP_OK(hipStreamBatchMemOp(stream, batch.size(), batch.data(), 0));
  stream.sync();
  CHECK(words[0] == 3);
  CHECK(words[1] == 0x1'0000'0002);
}
#endif

}  // namespace vgpu_test
