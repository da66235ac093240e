#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "streamguard/hosts/onnxruntime/detail/program_runner.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// The Programs of one fused node, by their input shapes. The device must be current.
template <class Runtime>
class ProgramCache {
 public:
  struct Entry {
    ort::Shapes inputs;
    ProgramRunner<Runtime> runner;
    bool has_run = false;
    /// The session's `capture_era` when the application last captured the program.
    std::optional<std::size_t> captured_in{};
  };

  explicit ProgramCache(Session<Runtime>& session) noexcept : session_(session) {}

  /// Returns null if there is none, and otherwise counts as a use.
  Entry* find(const ort::Shapes& inputs) {
    const auto found = std::find_if(entries_.begin(), entries_.end(),
                                    [&](const Entry& each) { return each.inputs == inputs; });
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return &*found;
  }

  void add(const ort::Shapes& inputs, std::string name, std::shared_ptr<ort::Program<Runtime>> program) {
    entries_.push_front({inputs, {session_, std::move(name), std::move(program)}});
  }

  /// Drops the least recently used Programs beyond the limit. The stream follows all of their work.
  Status evict(BorrowedStream<Runtime> stream) {
    if (!retired_.empty()) STREAMGUARD_TRY(destroy_retired());
    const std::size_t limit = (std::max)(session_.plugin->info.max_programs, std::size_t{1});
    while (entries_.size() > limit && entries_.size() - count_captured() > limit) {
      const auto oldest = find_oldest();
      make_room(retired_);
      STREAMGUARD_TRY(session_.streams.release_queue().release_after(stream, oldest->runner.program()));
      retired_.push_back(oldest->runner.program());
      entries_.erase(oldest);
    }
    return {};
  }

  /// Waits for the device and destroys the least recently used Program. Returns whether there was one.
  STREAMGUARD_COLD Result<bool> give_way() {
    if (entries_.size() == count_captured()) return false;
    STREAMGUARD_TRY(session_.plugin->gpu(session_.streams.device()).wait_for_all_work());
    const auto oldest = find_oldest();
    retired_.push_back(oldest->runner.program());
    entries_.erase(oldest);
    STREAMGUARD_TRY(session_.streams.release_queue().collect());
    STREAMGUARD_TRY(destroy_retired());
    return true;
  }

 private:
  [[nodiscard]] bool is_captured(const Entry& entry) const noexcept {
    return entry.captured_in == session_.capture_era.load();
  }

  [[nodiscard]] std::size_t count_captured() const noexcept {
    return static_cast<std::size_t>(std::count_if(entries_.begin(), entries_.end(),
                                                  [&](const Entry& each) { return is_captured(each); }));
  }

  /// One of the entries must be in no graph of the application's.
  auto find_oldest() noexcept {
    auto oldest = std::prev(entries_.end());
    while (is_captured(*oldest)) --oldest;
    return oldest;
  }

  Status destroy_retired() {
    return relaxed<Runtime>([&] {
      const auto is_done = [](const auto& program) { return program.use_count() == 1; };
      retired_.erase(std::remove_if(retired_.begin(), retired_.end(), is_done), retired_.end());
      return Status{};
    });
  }

  Session<Runtime>& session_;
  std::list<Entry> entries_;  ///< The most recently used comes first.
  /// The evicted programs. The release queue has a share of each until its work is done.
  std::vector<std::shared_ptr<const void>> retired_;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
