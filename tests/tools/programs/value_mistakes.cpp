#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <thread>

#include "scene.hpp"
#include "support/known_leak.hpp"

namespace mistakes {
namespace {

/// A word of registered host memory, to which streams write a rising count.
class Count {
 public:
  Count() {
    alignas(4096) static std::array<std::uint64_t, 512> words{};
    static std::size_t taken = 0;
    if (taken == 0) {
      const test::KnownLeak known;  // The words stay registered.
      must(hipHostRegister(words.data(), sizeof words, hipHostRegisterPortable | hipHostRegisterMapped));
    }
    word_ = &words.at(taken++);
  }

  /// Returns the value that will mark the end of the stream's work so far.
  std::uint64_t mark(hipStream_t stream) {
    must(hipStreamWriteValue64(stream, word_, ++last_, 0));
    return last_;
  }

  /// Writes far more values than the checker tells apart.
  void mark_often(hipStream_t stream) {
    for (int i = 0; i < 1000; ++i) mark(stream);
    poll(last_);
  }

  void make_wait(hipStream_t stream, std::uint64_t value) const {
    must(hipStreamWaitValue64(stream, word_, value, hipStreamWaitValueGte, ~std::uint64_t{0}));
  }

  void poll(std::uint64_t value) const {
    while (__atomic_load_n(word_, __ATOMIC_ACQUIRE) < value) std::this_thread::yield();
  }

  void tell_checker(std::uint64_t value) const {
    if (void* const found = dlsym(RTLD_DEFAULT, "streamguard_check_saw")) {
      reinterpret_cast<void (*)(const void*, std::uint64_t)>(found)(word_, value);
    }
  }

  void restart() {
    poll(last_);
    last_ = 0;
    __atomic_store_n(word_, 0, __ATOMIC_RELEASE);
  }

 private:
  std::uint64_t* word_;
  std::uint64_t last_ = 0;
};

}  // namespace

MISTAKE(polled_count) {
  Count count;
  s.write(s.a, s.data);
  const std::uint64_t written = count.mark(s.a);
  count.poll(written);
  if (s.mended) count.tell_checker(written);
  s.read(s.b, s.data);
}

// The word holds the later value by now, but the host is owed only the one that it names.
MISTAKE(polled_earlier_count) {
  Count count;
  count.tell_checker(0);
  count.mark_often(s.a);
  const std::uint64_t early = count.mark(s.a);
  s.write(s.a, s.data);
  const std::uint64_t written = count.mark(s.a);
  count.poll(written);
  count.tell_checker(s.mended ? written : early);
  s.read(s.b, s.data);
}

// Two streams write the same value in turn, and the host has seen the second of those writes.
MISTAKE(polled_count_restarted) {
  Count count;
  hipStream_t next_owner = s.new_stream();
  if (!s.mended) s.write(s.a, s.data);
  count.mark(s.a);
  count.restart();
  if (s.mended) s.write(next_owner, s.data);
  const std::uint64_t marked = count.mark(next_owner);
  count.poll(marked);
  count.tell_checker(marked);
  s.read(s.b, s.data);
}

namespace {

/// Marks a write on stream `a`, and hands the word to a stream that the checker does not know to follow it.
/// Unless the scene is mended, the write comes only after all those marks.
std::uint64_t bury_mark(Scene& s, Count& count) {
  if (s.mended) s.write(s.a, s.data);
  const std::uint64_t old = count.mark(s.a);
  count.poll(old);
  count.mark_often(s.new_stream());
  if (!s.mended) s.write(s.a, s.data);
  count.poll(count.mark(s.a));
  return old;
}

}  // namespace

MISTAKE(polled_old_count) {
  Count count;
  count.tell_checker(bury_mark(s, count));
  s.read(s.b, s.data);
}

MISTAKE(wait_for_old_count) {
  Count count;
  count.make_wait(s.b, bury_mark(s, count));
  s.read(s.b, s.data);
}

// Each wait ends while the other stream is writing further values to the word.
MISTAKE(wait_for_rising_count) {
  Count count;
  constexpr unsigned rounds = 2000;
  for (unsigned round = 0; round < rounds; ++round) {
    const std::uint64_t early = count.mark(s.a);
    must(test::launch(s.a, test::set, reinterpret_cast<int*>(s.data + round), 1));
    const std::uint64_t written = count.mark(s.a);
    count.make_wait(s.b, s.mended ? written : early);
    must(test::launch(s.b, test::combine, s.data + rounds, s.data + round, nullptr, 0));
  }
}

}  // namespace mistakes
