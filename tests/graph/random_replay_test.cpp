// Random bodies whose values, buffers, allocations and streams change at random times. Every call is compared
// with an eager run on memory of its own. STREAMGUARD_TEST_SEEDS sets the number of seeds.
#include <algorithm>
#include <array>
#include <optional>
#include <random>

#include "helpers.hpp"
#include "support/setting.hpp"

namespace graph_test {
namespace {

constexpr std::size_t slot_count = 5;
constexpr std::size_t calls_of_a_program = 60;

/// One operation of a body, on three slots.
struct Operation {
  enum Kind { kernel, bound_kernel, copy, fill, scratch, branches, eager_step, workspace, kinds };
  Kind kind;
  std::array<std::size_t, 3> slots;  // They differ.
  unsigned salt;
};
using Program = std::vector<Operation>;

void mix(sg::BorrowedStream on, unsigned* out, const unsigned* a, const unsigned* b, unsigned salt) {
  must(test::launch(on.get(), test::combine, out, a, b, salt));
}

/// The memory and the streams of one of the two runs.
class Side {
 public:
  Side() {
    for (std::size_t slot = 0; slot < slot_count; ++slot) {
      slots_.at(slot) = allocate(slot % 2 == 0);
      must(stream().fill(at(slot), static_cast<unsigned>(slot), 1));
    }
  }
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;
  ~Side() { CHECK_OK(stream().sync()); }

  [[nodiscard]] sg::BorrowedStream stream() const { return streams_.at(current_).borrow(); }

  void queue(const Operation& operation, sg::Recording& recording) const {
    const auto on = recording.stream();
    unsigned* const out = at(operation.slots[0]);
    unsigned* const a = at(operation.slots[1]);
    unsigned* const b = at(operation.slots[2]);
    const unsigned salt = operation.salt;
    if (operation.kind == Operation::kernel) mix(on, out, a, b, salt);
    if (operation.kind == Operation::bound_kernel) mix(stream(), out, out, a, salt);
    if (operation.kind == Operation::copy) must(on.copy(out, a, sizeof *a));
    if (operation.kind == Operation::fill) must(on.fill(out, salt, 1));
    if (operation.kind == Operation::eager_step)
      must(recording.eager([out, a, salt](sg::BorrowedStream now) { mix(now, out, out, a, salt); }));
    if (operation.kind == Operation::branches) {
      const auto branch = must(recording.fork());
      mix(branch, a, a, b, salt);
      mix(on, out, out, b, salt);
      must(recording.join(branch));
    }
    if (operation.kind != Operation::scratch && operation.kind != Operation::workspace) return;
    const auto block = must(pool_.make_buffer(on, 256U << salt % 3));
    auto* const room =
        (operation.kind == Operation::scratch ? &block : must(workspaces_.get(on)))->data<unsigned>();
    mix(on, room, a, b, salt);
    mix(on, out, room, out, 0);
  }

  void swap(std::size_t a, std::size_t b) { std::swap(slots_.at(a), slots_.at(b)); }

  /// Frees the slot's memory, which the next slot to move may get.
  void move(std::size_t slot, bool pooled) {
    Memory next = allocate(pooled);
    std::swap(next, slots_.at(slot));
    mix(stream(), at(slot), next.data(), nullptr, 0);
    if (next.block) must(next.block->free(stream()));
    if (next.allocation) must(stream().sync());
  }

  void change_stream(bool to_a_new_one) {
    const std::size_t next = 1 - current_;
    if (to_a_new_one) {
      must(workspaces_.erase(streams_.at(next)));
      streams_.at(next) = must(sg::OwnedStream::create(gpu0));
    }
    must(events_.wait(streams_.at(next), stream()));
    current_ = next;
  }

  /// Queues a hash of all the slots.
  void note(std::size_t call) const {
    for (std::size_t slot = 0; slot < slot_count; ++slot)
      mix(stream(), &hashes_[call], &hashes_[call], at(slot), 0);
  }

  [[nodiscard]] std::vector<unsigned> hashes() const {
    must(stream().sync());
    return {hashes_.begin(), hashes_.end()};
  }

 private:
  struct Memory {
    std::optional<sg::PoolBuffer> block;
    std::optional<test::Buffer<unsigned>> allocation;
    [[nodiscard]] unsigned* data() const { return block ? block->data<unsigned>() : allocation->data(); }
  };

  [[nodiscard]] unsigned* at(std::size_t slot) const { return slots_.at(slot).data(); }
  [[nodiscard]] Memory allocate(bool pooled) const {
    if (pooled) return {must(pool_.make_buffer(stream(), 256)), std::nullopt};
    return {std::nullopt, test::Buffer<unsigned>{0}};
  }

  test::Buffer<unsigned> hashes_{0, calls_of_a_program};
  std::array<sg::OwnedStream, 2> streams_{must(sg::OwnedStream::create(gpu0)),
                                          must(sg::OwnedStream::create(gpu0))};
  std::size_t current_ = 0;
  sg::EventPool events_ = must(sg::EventPool::create(gpu0));
  sg::MemoryPool pool_ = must(sg::MemoryPool::create(gpu0));
  sg::StreamLocal<sg::PoolBuffer> workspaces_ = must(sg::StreamLocal<sg::PoolBuffer>::create(
      gpu0, [this](sg::BorrowedStream on) { return pool_.make_buffer(on, 256); }));
  std::array<Memory, slot_count> slots_;
};

/// No key ever holds an address, or says that memory has been freed.
enum class Keying {
  none,
  always_recorded,
  complete,  // The key counts the program's changes.
  constant,  // The program changes only while the key is not confirmed.
};

class Trial {
 public:
  Trial(unsigned seed, Keying keying) : random_{seed}, keying_{keying} {
    sg::GraphCacheOptions options{2 + below(8), below(3)};
    if (seed % 3 == 0) options.record.capabilities = sg::GraphCapabilities{};
    cache_.emplace(must(sg::GraphCache::create(gpu0, options)));
    for (std::size_t count = 1 + below(5); count > 0; --count) program_.push_back(make_operation());
  }

  void run() {
    const auto graphs_off = must(sg::GraphCache::create(gpu0, {1, 0, false}));
    bool restless = false;
    for (std::size_t call = 0; call < calls_of_a_program; ++call) {
      if (below(12) == 0) restless = !restless && below(2) == 0;
      if (below(12) == 0) change_memory_or_stream();
      const bool confirmed = cache_->is_recorded(key()) && cache_->fallback_reason(key()).ok();
      const bool may_change = keying_ != Keying::constant || !confirmed;
      if (may_change && (restless || below(10) == 0)) change_program();
      const int before = bodies_;
      must(keying_ == Keying::none ? cache_->run(cached_.stream(), body_on(cached_))
                                   : cache_->run(key(), cached_.stream(), body_on(cached_)));
      skipped_bodies += bodies_ == before ? 1 : 0;
      must(graphs_off.run(eager_.stream(), body_on(eager_)));
      cached_.note(call);
      eager_.note(call);
      if (below(3) == 0) must(cached_.stream().sync());
    }
    const auto seen = cached_.hashes();
    const auto first_difference = std::mismatch(seen.begin(), seen.end(), eager_.hashes().begin()).first;
    CHECK(static_cast<std::size_t>(first_difference - seen.begin()) == calls_of_a_program);
    hits = cache_->counters().hits;
  }

  std::uint64_t hits = 0;
  std::uint64_t skipped_bodies = 0;

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  [[nodiscard]] GraphKey key() const {
    GraphKey key{1};
    return keying_ == Keying::always_recorded ? key.always_record()
                                              : key.value(keying_ == Keying::complete ? changes_ : 0);
  }

  Operation make_operation() {
    // A key with a workspace is confirmed for each stream, which is_recorded does not show.
    const std::size_t kinds = keying_ == Keying::constant ? Operation::workspace : Operation::kinds;
    const std::size_t first = below(slot_count);
    return {static_cast<Operation::Kind>(below(3) == 0 ? 0 : below(kinds)),
            {first, (first + 1 + below(2)) % slot_count, (first + 3 + below(2)) % slot_count},
            static_cast<unsigned>(below(1000))};
  }

  Body body_on(const Side& side) {
    return [this, &side](sg::Recording& recording) {
      ++bodies_;
      for (const Operation& operation : program_) side.queue(operation, recording);
      return Status{};
    };
  }

  void change_program() {
    ++changes_;
    const std::size_t what = below(8);
    const auto place = program_.begin() + static_cast<std::ptrdiff_t>(below(program_.size()));
    if (what < 4) {
      ++place->salt;
    } else if (what == 4) {
      *place = make_operation();
    } else if (what == 5) {
      program_.size() > 3 ? program_.erase(place) : program_.insert(place, make_operation());
    } else {
      for (Side* side : {&cached_, &eager_}) side->swap(place->slots[0], place->slots[1]);
    }
  }

  void change_memory_or_stream() {
    const std::size_t what = below(6);
    const std::size_t slot = below(slot_count);
    for (Side* side : {&cached_, &eager_}) {
      if (what >= 4) side->change_stream(what == 5);
      for (std::size_t i = 0; what < 4 && i <= what / 2; ++i)
        side->move((slot + i) % slot_count, what % 2 == 0);
    }
  }

  std::mt19937 random_;
  Keying keying_;
  Program program_;
  int changes_ = 0;
  int bodies_ = 0;
  Side cached_;
  Side eager_;
  std::optional<sg::GraphCache> cache_;
};

}  // namespace

GPU_TEST("Random bodies that change at random times do in a cache what they do eagerly") {
  const auto seeds = test::setting("STREAMGUARD_TEST_SEEDS", 16);
  for (const Keying keying : {Keying::none, Keying::always_recorded, Keying::complete, Keying::constant}) {
    std::uint64_t hits = 0;
    std::uint64_t skipped_bodies = 0;
    for (unsigned seed = 1; seed <= seeds; ++seed) {
      CAPTURE(keying, seed);
      Trial trial{4 * seed + static_cast<unsigned>(keying), keying};
      trial.run();
      hits += trial.hits;
      skipped_bodies += trial.skipped_bodies;
    }
    CAPTURE(keying);
    CHECK(hits >= seeds * calls_of_a_program / 8);
    CHECK((skipped_bodies > 0) == (keying >= Keying::complete));
  }
}

}  // namespace graph_test
