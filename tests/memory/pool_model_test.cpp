// Random use of a pool, against a model of who may have which bytes. Kernels also stamp each block and read
// the stamp back, which shows a race on the device. STREAMGUARD_TEST_SEEDS sets the number of seeds.
#include <algorithm>
#include <array>
#include <list>
#include <memory>
#include <mutex>
#include <random>
#include <vector>

#include "memory/helpers.hpp"

namespace test::memory {
namespace {

/// Bytes that only the streams in `allowed` may be given. Streams go by numbers that are never reused.
struct Claim {
  Span span;
  std::array<unsigned, 2> allowed;
  const void* holder;  ///< A live block, a closed gate or a graph.
};

/// The claims of all threads.
class Claims {
 public:
  void add(const Claim& claim) {
    const std::lock_guard lock{mutex_};
    claims_.push_back(claim);
  }

  void drop(const void* holder) {
    const std::lock_guard lock{mutex_};
    claims_.remove_if([&](const Claim& claim) { return claim.holder == holder; });
  }

  /// Claims a new block for `holder`. Throws if it was not the stream's to have.
  void admit(const Span& span, unsigned stream, const void* holder) {
    const std::lock_guard lock{mutex_};
    for (const Claim& claim : claims_) {
      if (claim.span.overlaps(span) && claim.holder != holder && claim.allowed[0] != stream &&
          claim.allowed[1] != stream)
        give_up("a block overlaps one that is live, in a graph, or still used by another stream");
    }
    claims_.push_back({span, {}, holder});
  }

 private:
  std::mutex mutex_;
  std::list<Claim> claims_;
};

/// One thread's streams, blocks and graphs. Only an actor that is alone holds streams, since a wait of
/// another thread could keep it from opening its gates. Under compute-sanitizer none does, since the pool's
/// queries of the other streams would block.
class Actor {
 public:
  Actor(const sg::MemoryPool& pool, bool is_pinned, Claims& claims, unsigned seed, bool alone)
      : pool_{pool}, pinned_{is_pinned}, claims_{claims}, random_{seed}, alone_{alone} {
    for (Lane& lane : lanes_) renew(lane);
  }

  void run(int steps) {
    // The oldest HIP holds only a few events behind a gate.
    const int patience = is_cuda || runtime_version() >= 507 ? 60 : 10;
    for (int step = 0; step < steps; ++step) {
      if (step % patience == 0) open_gates();
      act(lanes_.at(pick(lanes_.size())), pick(100));
      if (alone_) check_stats();
    }
    while (!live_.empty()) free(live_.size() - 1, *live_.back().lane);
    open_gates();
    for (Recorded& recorded : graphs_) drop(recorded);
    for (Lane& lane : lanes_) must(lane.stream->sync());
    if (!std::equal(expected_.begin(), expected_.end(), sums_.begin())) give_up("a stamp was overwritten");
  }

 private:
  static constexpr std::size_t max_streams = 64;
  static constexpr unsigned nobody = max_streams;

  struct Lane {
    std::optional<sg::OwnedStream> stream;
    unsigned number = 0;
    std::unique_ptr<Gate> gate;
  };

  struct Live {
    unsigned* stamp;  ///< The start of the block.
    std::size_t bytes;
    unsigned value;
    Lane* lane;
    Lane* user;
  };

  struct Recorded {
    std::optional<sg::Graph> graph;
  };

  std::size_t pick(std::size_t count) { return random_() % count; }
  std::size_t pick_size() { return 4 + pick(std::size_t{1} << (8 + pick(17))); }
  static View view(const Lane& lane) { return lane.stream->borrow(); }

  void act(Lane& lane, std::size_t draw) {
    if (draw < 38 && live_.size() < 24) return allocate(lane);
    if (draw < 80 && !live_.empty()) {
      const std::size_t index = pick(live_.size());
      Live& block = live_[index];
      if (draw < 72) return free(index, draw < 66 ? *block.lane : lane);
      block.user = &lane;
      return must(pool_.use_on(view(lane), block.stamp));
    }
    if (draw < 91 && alone_ && !under_compute_sanitizer() && !lane.gate) {
      lane.gate = std::make_unique<Gate>();
      return hold(*lane.gate, view(lane));
    }
    if (draw < 94) return must(pool_.publish_frees(view(lane)));
    if (draw < 96) return renew(lane);
    open_gates();
    if (draw < 98) return record(graphs_.at(pick(graphs_.size())), lane);
    must(draw == 98 ? view(lane).sync() : pool_.trim(pick(64 * mib)));
  }

  void allocate(Lane& lane) {
    const std::size_t bytes = pick_size();
    auto* stamp = static_cast<unsigned*>(must(pool_.allocate(view(lane), bytes)));
    claims_.admit({stamp, bytes}, pinned_ ? nobody : lane.number, &stamp);
    claims_.add({{stamp, bytes}, {}, stamp});
    claims_.drop(&stamp);
    const auto salt = static_cast<unsigned>(random_());
    must(launch(view(lane).get(), combine, stamp, nullptr, nullptr, salt));
    live_.push_back({stamp, bytes, combined(0, 0, salt), &lane, nullptr});
  }

  void free(std::size_t index, Lane& on) {
    const Live block = live_[index];
    live_.erase(live_.begin() + static_cast<std::ptrdiff_t>(index));
    Lane& own = *block.lane;
    must(launch(view(own).get(), combine, &sums_[own.number], &sums_[own.number], block.stamp, 0));
    expected_.at(own.number) = combined(expected_.at(own.number), block.value, 0);
    must(events_.wait(view(on), view(own)));
    for (const Lane* lane : {&own, &on, block.user}) {
      if (lane != nullptr && lane->gate)
        claims_.add(
            {{block.stamp, block.bytes}, {lane->number, lane == &own ? on.number : 0}, lane->gate.get()});
    }
    claims_.drop(block.stamp);
    must(pool_.free(view(on), block.stamp));
  }

  /// The new stream nearly always gets the old one's handle.
  void renew(Lane& lane) {
    if (streams_ + 1 == max_streams) return;
    for (std::size_t i = live_.size(); i-- > 0;) {
      if (live_[i].user == &lane) live_[i].user = nullptr;
      if (live_[i].lane == &lane) free(i, lane);
    }
    if (!is_cuda) open_gates();  // HIP waits for a stream that it destroys.
    if (lane.gate) gates_of_the_gone_.push_back(std::move(lane.gate));
    if (lane.stream) must(recorder_.release_queue().release_after(view(lane), std::make_unique<int>()));
    lane.stream.reset();
    lane.stream = make_stream();
    lane.number = ++streams_;
  }

  void open_gates() {
    for (Lane& lane : lanes_) gates_of_the_gone_.push_back(std::move(lane.gate));
    for (const auto& gate : std::exchange(gates_of_the_gone_, {})) {
      if (gate && gate->expired()) give_up("a call waited for a held stream");
      if (gate) claims_.drop(gate.get());
    }
  }

  void drop(Recorded& recorded) {
    claims_.drop(&recorded);
    recorded.graph.reset();
    must(recorder_.release_queue().drain());
  }

  void record(Recorded& recorded, const Lane& lane) {
    drop(recorded);
    recorded.graph = must(recorder_.record([&](View stream) {
      std::array<sg::PoolBuffer, 3> buffers;
      for (int i = 0; i < 8; ++i) {
        const auto& scratch = buffers.at(pick(3)) = must(pool_.make_buffer(stream, pick_size()));
        claims_.admit({scratch.data(), scratch.size()}, nobody, &recorded);
        must(launch(stream.get(), set, scratch.data<int>(), -1));
      }
    }));
    for (const Recorded& each : graphs_) {
      if (each.graph) must(each.graph->launch(view(lane)));
    }
  }

  void check_stats() const {
    std::size_t in_use = 0;
    for (const Live& block : live_) in_use += (block.bytes + 255) / 256 * 256;
    const sg::MemoryPoolStats stats = pool_.stats();
    if (stats.in_use != in_use || stats.in_use + stats.held > stats.reserved || stats.peak_in_use < in_use ||
        stats.peak_reserved < stats.reserved)
      give_up("the statistics do not agree with the model");
  }

  const sg::MemoryPool& pool_;
  const bool pinned_;
  Claims& claims_;
  std::mt19937 random_;
  const bool alone_;
  Buffer<unsigned> sums_{0, max_streams};
  std::array<unsigned, max_streams> expected_{};
  sg::EventPool events_ = must(sg::EventPool::create(gpu0));
  sg::GraphRecorder recorder_ = must(sg::GraphRecorder::create(gpu0));
  std::array<Recorded, 2> graphs_;
  std::vector<Live> live_;
  unsigned streams_ = 0;
  std::array<Lane, 3> lanes_;
  std::vector<std::unique_ptr<Gate>> gates_of_the_gone_;
};

GPU_TEST("Random use of a pool gives no stream what another may still use", "[model]") {
  const unsigned seeds = setting("STREAMGUARD_TEST_SEEDS", 6);
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    const bool is_pinned = seed % 3 == 2;
    const int threads = seed % 6 < 4 ? 1 : 4;
    const auto pool = must(sg::MemoryPool::create(gpu0, is_pinned ? pinned() : with_growth({})));
    Claims claims;
    // Made and destroyed here, since their raw calls would break another thread's capture.
    std::list<Actor> actors;
    for (int i = 0; i < threads; ++i)
      actors.emplace_back(pool, is_pinned, claims, 4 * seed + static_cast<unsigned>(i), threads == 1);
    in_threads(threads, [&](int index) {
      must(GPU(SetDevice)(0));
      std::next(actors.begin(), index)->run(1000 / threads);
    });
    must(pool.trim());
    const sg::MemoryPoolStats stats = pool.stats();
    CHECK(stats.in_use + stats.held + stats.reserved == 0);
    CHECK(stats.source_frees == stats.source_allocations);
  }
}

}  // namespace
}  // namespace test::memory
