// A decode engine for a toy model that is split over two GPUs, or lies on one if there is no second. Each
// half replays one graph for each bucket of sequence lengths, with pooled scratch, a cache of keys and values
// that grows, and an operator that needs the host. Every step is timed, has a deadline, and is checked
// against the CPU.

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>
#include <virtual_gpu/kernel.hpp>  // VGPU_KERNEL is a __global__ function that virtual GPUs can run too.

#if defined(__NVCC__)
#include <streamguard/cuda.hpp>
namespace sg = streamguard::cuda;
#else
#include <streamguard/hip.hpp>
namespace sg = streamguard::hip;
#endif

constexpr unsigned width = 32;
constexpr unsigned experts = 8;
constexpr unsigned bucket = 16;  // A sequence is padded to a multiple of this.
constexpr unsigned steps = 96;
constexpr std::chrono::seconds deadline{30};

using Row = std::array<unsigned, width>;

/// One element of a token's entry in the cache.
struct Entry {
  unsigned key;
  unsigned value;
};

__host__ __device__ unsigned mix(unsigned value, unsigned salt) { return (value ^ value >> 7U) * 31 + salt; }

// The position changes in every step, so it lives in device memory. An argument would be recorded.
VGPU_KERNEL(append, (Entry * cache, const unsigned* hidden, const unsigned* position)) {
  const auto i = vgpu::global_index();
  cache[std::size_t{*position} * width + i] = {mix(hidden[i], 1), mix(hidden[i], 2)};
}

// The padding has keys of zero, and so scores nothing.
VGPU_KERNEL(score, (unsigned* scores, const Entry* cache, const unsigned* hidden)) {
  const auto token = vgpu::global_index();
  unsigned sum = 0;
  for (unsigned i = 0; i < width; ++i) sum += cache[token * width + i].key * hidden[i];
  scores[token] = sum;
}

VGPU_KERNEL(attend, (unsigned* hidden, const unsigned* scores, const Entry* cache, unsigned length)) {
  const auto i = vgpu::global_index();
  for (std::size_t token = 0; token < length; ++token)
    hidden[i] += scores[token] * cache[token * width + i].value;
}

VGPU_KERNEL(apply_expert, (unsigned* hidden, unsigned expert)) {
  const auto i = vgpu::global_index();
  hidden[i] = mix(hidden[i], expert);
}

VGPU_KERNEL(advance, (unsigned* position)) { ++*position; }

namespace {

sg::MemoryPoolOptions shared_scratch() {
  sg::MemoryPoolOptions options;
  options.graphs_share_scratch = true;  // The buckets run on one stream.
  return options;
}

/// The half of the model on one GPU.
class Stage {
 public:
  explicit Stage(sg::OwnedStream stream) : stream_{std::move(stream)} {}

  [[nodiscard]] sg::BorrowedStream stream() const { return stream_; }
  [[nodiscard]] unsigned* hidden() const { return hidden_.data<unsigned>(); }

  sg::Status load(const Row& row) const { return pinned_.upload(stream(), hidden(), row.data(), sizeof row); }

  /// Queues the work for the token at `position`, which follows the one before.
  sg::Status step(unsigned position) {
    if (position * token_bytes == cache_.size()) STREAMGUARD_TRY(grow());
    const unsigned length = (position / bucket + 1) * bucket;
    const auto key = sg::GraphKey{}.buffer(cache_.data(), cache_.size()).value(length);
    STREAMGUARD_TRY(timer_.start(stream()));
    STREAMGUARD_TRY(
        graphs_.run(key, stream(), [&](sg::Recording& recording) { return layer(recording, length); }));
    return timer_.stop(stream());
  }

  /// Waits for the hidden state. `on` is the stage's stream.
  sg::Result<Row> read(sg::BorrowedStream on) const {
    Row row{};
    STREAMGUARD_TRY(on.copy(mirror_.data(), hidden(), sizeof row));
    STREAMGUARD_TRY(on.sync_for(deadline));
    std::memcpy(row.data(), mirror_.data(), sizeof row);
    return row;
  }

  sg::Status add_step_time() {
    STREAMGUARD_TRY_ASSIGN(const auto took, timer_.elapsed_for(deadline));
    time_ += took;
    return {};
  }

  [[nodiscard]] std::uint64_t replays() const { return graphs_.counters().hits; }

  void print() const {
    std::printf(
        "  device %d: %.3f ms a step, %llu replays, %zu bytes of cache, %zu of scratch in %zu graphs\n",
        device_.value(), time_.count() / steps, static_cast<unsigned long long>(replays()), cache_.size(),
        scratch_.stats().held, graphs_.size());
  }

 private:
  static constexpr std::size_t token_bytes = width * sizeof(Entry);

  sg::Status layer(sg::Recording& recording, unsigned length) const {
    const sg::BorrowedStream s = recording.stream();
    STREAMGUARD_TRY_ASSIGN(const auto scores, scratch_.make_buffer(s, length * sizeof(unsigned)));
    auto* const cache = cache_.data<Entry>();
    append<<<1, width, 0, s.get()>>>(cache, hidden(), position_.data<unsigned>());
    score<<<length / bucket, bucket, 0, s.get()>>>(scores.data<unsigned>(), cache, hidden());
    attend<<<1, width, 0, s.get()>>>(hidden(), scores.data<unsigned>(), cache, length);
    // The host picks the expert, which no graph can do. Each replay calls this in its place.
    STREAMGUARD_TRY(recording.eager([this](sg::BorrowedStream on) -> sg::Status {
      STREAMGUARD_TRY_ASSIGN(const Row row, read(on));
      apply_expert<<<1, width, 0, on.get()>>>(hidden(), row[0] % experts);
      return {};
    }));
    advance<<<1, 1, 0, s.get()>>>(position_.data<unsigned>());
    return {};
  }

  /// Nothing waits: the old cache is freed behind the copy, and no graph that points into it runs again.
  sg::Status grow() {
    STREAMGUARD_TRY_ASSIGN(auto larger, zeros(2 * cache_.size()));
    STREAMGUARD_TRY(stream().copy(larger.data(), cache_.data(), cache_.size()));
    cache_ = std::move(larger);
    return {};
  }

  sg::Result<sg::PoolBuffer> zeros(std::size_t bytes) const {
    STREAMGUARD_TRY_ASSIGN(auto buffer, lasting_.make_buffer(stream(), bytes));
    STREAMGUARD_TRY(stream().fill(buffer.data(), std::uint8_t{0}, bytes));
    return buffer;
  }

  sg::OwnedStream stream_;
  sg::DeviceId device_ = stream_.device();
  sg::MemoryPool lasting_ = sg::MemoryPool::create(device_).value();
  sg::MemoryPool scratch_ = sg::MemoryPool::create(device_, shared_scratch()).value();
  sg::MemoryPool pinned_ = sg::MemoryPool::create(device_, {sg::MemoryKind::pinned}).value();
  sg::PoolBuffer hidden_ = zeros(sizeof(Row)).value();
  sg::PoolBuffer position_ = zeros(sizeof(unsigned)).value();
  sg::PoolBuffer cache_ = zeros(bucket * token_bytes).value();
  sg::PoolBuffer mirror_ = pinned_.make_buffer(stream(), sizeof(Row)).value();
  sg::GraphCache graphs_ = sg::GraphCache::create(device_).value();
  sg::Timer timer_ = sg::Timer::create(device_).value();
  sg::Timer::Duration time_{};
};

/// The same half on the CPU, with no padding.
class Reference {
 public:
  Row step(Row hidden) {
    inputs_.push_back(hidden);
    for (const Row& earlier : inputs_) {
      unsigned weight = 0;
      for (unsigned i = 0; i < width; ++i) weight += mix(earlier[i], 1) * inputs_.back()[i];
      for (unsigned i = 0; i < width; ++i) hidden[i] += weight * mix(earlier[i], 2);
    }
    const unsigned expert = hidden[0] % experts;
    for (unsigned& value : hidden) value = mix(value, expert);
    return hidden;
  }

 private:
  std::vector<Row> inputs_;
};

Row embed(unsigned token) {
  Row row{};
  for (unsigned i = 0; i < width; ++i) row[i] = mix(token * 2654435761U, i);
  return row;
}

sg::Result<sg::OwnedStream> stream_on_second_gpu() {
  auto stream = sg::OwnedStream::create(sg::DeviceId{1});
  if (stream.error().code() != sg::Errc::no_such_device) return stream;
  return sg::OwnedStream::create(sg::DeviceId{0});
}

}  // namespace

// Aborting destroys none of the engine, so nothing of it waits for a GPU that has missed its deadline.
int main() {
  Stage front{sg::OwnedStream::create(sg::DeviceId{0}).value()};
  Stage back{stream_on_second_gpu().value()};
  const auto copier = sg::PeerCopier::create(front.stream().device(), back.stream().device()).value();
  std::array<Reference, 2> reference;

  bool correct = true;
  for (unsigned position = 0, token = 1; position < steps && correct; ++position) {
    const Row input = embed(token);
    front.load(input).or_abort();
    front.step(position).or_abort();
    copier.copy(back.stream(), back.hidden(), front.stream(), front.hidden(), sizeof(Row)).or_abort();
    back.step(position).or_abort();
    const Row output = back.read(back.stream()).value();
    front.add_step_time().or_abort();
    back.add_step_time().or_abort();
    correct = output == reference[1].step(reference[0].step(input));
    token = output[1] % 50021;
  }

  std::printf("%u tokens: %s\n", steps, correct ? "all correct" : "WRONG RESULT");
  front.print();
  back.print();
  return correct && front.replays() > 0 && back.replays() > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
