#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <utility>
#include <vector>

#include "streamguard/graph/graph_key.hpp"
#include "streamguard/stream/borrowed_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Compares a replay with an eager run, over the buffers of a key. Each comparison waits for the stream.
///
/// Warm-up has left its results in the outputs, so a replay that lacks the work which writes them would look
/// right. Therefore the buffers that warm-up changed are also tried as they were before warm-up.
template <class Runtime>
class Verifier {
 public:
  /// The bytes of each buffer of the key. A buffer whose entry is empty is left alone.
  using Contents = std::vector<std::vector<unsigned char>>;

  Verifier(const GraphKey& key, StreamRef<Runtime> stream) : stream_(stream) {
    for_each_buffer(key, [&](Range range) { buffers_.push_back(range.start == 0 ? Range{} : range); });
  }

  /// Notes what the buffers hold now. This call takes all the memory that `undo` and `compare` need, so that
  /// they cannot run out of memory with the buffers half changed.
  Status begin() noexcept {
    if (std::all_of(buffers_.begin(), buffers_.end(), [](Range range) { return range.bytes == 0; })) {
      return {Errc::not_replayable, "it cannot be verified, since its key declares no buffer"};
    }
    Status status = without_throwing([&] { return allocate(); });
    if (status.ok()) status = read(start_);
    return status.ok() ? status : annotate(status, "its buffers cannot be read for verifying");
  }

  /// Sets `originals`, after a warm-up call, to each buffer as it was before the first call that changed it,
  /// unless the buffer has returned to those contents. `earlier` is the result for the previous warm-up call,
  /// or null. No other member may be called afterwards.
  Status take_originals(const Contents* earlier, Contents& originals) {
    STREAMGUARD_TRY(read(now_));
    originals = std::move(start_);
    for (std::size_t i = 0; i < now_.size(); ++i) {
      const bool changed = now_[i] != originals[i];
      if (!changed) originals[i] = std::vector<unsigned char>{};
      if (!earlier || (*earlier)[i].empty() || (changed && (*earlier)[i] == now_[i])) continue;
      originals[i] = (*earlier)[i];
    }
    return {};
  }

  /// Restores the contents that `begin` noted.
  Status undo() noexcept { return write(start_); }

  /// Fails with the reason why the replay cannot be trusted. Whether or not the call fails, `undo` and one
  /// eager run are left to do, unless `done` gets set: then the buffers hold the effect of one eager run.
  template <class Replay, class Eager>
  Status compare(const Contents* originals, const Replay& replay, const Eager& eager, bool& done) {
    const auto trial = [&](const Contents* older) {
      const auto run = [&](const auto& work, Contents& after) {
        STREAMGUARD_TRY(undo());
        if (older) STREAMGUARD_TRY(write(*older));
        STREAMGUARD_TRY(work());
        return read(after);
      };
      STREAMGUARD_TRY(run(replay, replayed_));
      STREAMGUARD_TRY(run(eager, now_));
      done = !older;
      return require_equal();
    };
    if (originals && differs_from_start(*originals)) STREAMGUARD_TRY(trial(originals));
    return trial(nullptr);
  }

 private:
  Status allocate() {
    for (const Range range : buffers_) {
      if (range.bytes > typename Contents::value_type{}.max_size())
        return error(Errc::invalid_argument, "one has %zu bytes", range.bytes);
      for (Contents* contents : {&start_, &replayed_, &now_}) contents->emplace_back(range.bytes);
    }
    return {};
  }

  [[nodiscard]] bool differs_from_start(const Contents& contents) const noexcept {
    const auto alike = [](const auto& older, const auto& now) { return older.empty() || older == now; };
    return !std::equal(contents.begin(), contents.end(), start_.begin(), alike);
  }

  Status require_equal() const noexcept {
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      if (replayed_[i] == now_[i]) continue;
      const auto at = std::mismatch(replayed_[i].begin(), replayed_[i].end(), now_[i].begin()).first;
      return error(
          Errc::not_replayable,
          "a replay and an eager run differ in buffer %zu of the key (%zu bytes at %p), first at byte %zu; "
          "a call may be missing from the capture, or the work may not be repeatable",
          i, buffers_[i].bytes, buffers_[i].address(), static_cast<std::size_t>(at - replayed_[i].begin()));
    }
    return {};
  }

  Status copy(void* to, const void* from, std::size_t bytes) const noexcept {
    if (bytes == 0) return {};
    Status status = relaxed_on<Runtime>(stream_.device,
                                        [&] { return Runtime::copy_async(to, from, bytes, stream_.handle); });
    const Status waited = view(stream_).sync();
    if (!waited.ok()) static_cast<void>(view(stream_).sync());  // The copy may still use our memory.
    keep_first(status, waited);
    return status;
  }

  Status read(Contents& contents) const noexcept {
    STREAMGUARD_TRY(view(stream_).sync());  // A copy between host buffers may ignore the stream's order.
    for (std::size_t i = 0; i < buffers_.size(); ++i)
      STREAMGUARD_TRY(copy(contents[i].data(), buffers_[i].address(), buffers_[i].bytes));
    return {};
  }

  /// Writes only the buffers that differ, since other work may be reading an input, and an input may be
  /// read-only.
  Status write(const Contents& contents) noexcept {
    STREAMGUARD_TRY(read(now_));
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      if (now_[i] != contents[i])
        STREAMGUARD_TRY(copy(buffers_[i].address(), contents[i].data(), contents[i].size()));
    }
    return {};
  }

  StreamRef<Runtime> stream_;
  std::vector<Range> buffers_;
  Contents start_;
  Contents replayed_;
  Contents now_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
