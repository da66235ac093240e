#include "captures.hpp"

#include <algorithm>

namespace vgpu::check {
namespace {

bool is_same(StreamName one, StreamName other, std::thread::id others_thread) {
  return one.handle == other.handle &&
         (!one.is_default() || (one.device == other.device && others_thread == std::this_thread::get_id()));
}

}  // namespace

void Captures::begun(StreamName stream, const Operation& operation) {
  ended(stream, false);
  open_.push_back({operation, {stream}});
  any_ = true;
}

void Captures::joined(StreamName stream) {
  const auto own = std::find_if(open_.rbegin(), open_.rend(),
                                [](const Open& each) { return each.thread == std::this_thread::get_id(); });
  if (own != open_.rend()) {
    own->streams.push_back(stream);
  }
}

void Captures::ended(StreamName stream, bool gave_graph) {
  const auto found = std::find_if(open_.begin(), open_.end(), [&](const Open& each) {
    return is_same(stream, each.streams.front(), each.thread);
  });
  if (found == open_.end()) {
    return;
  }
  for (const auto& [site, escape] : found->escapes) {
    if (gave_graph) findings_.left_out(escape.first, escape.second, found->begun);
  }
  open_.erase(found);
  any_ = !open_.empty();
}

void Captures::mode_changed(bool is_relaxed) {
  for (Open& each : open_) {
    if (each.thread == std::this_thread::get_id()) each.is_excused = is_relaxed;
  }
}

void Captures::note_escape(StreamName stream, const Operation& operation) {
  for (Open& each : open_) {
    const bool is_own_thread = each.thread == std::this_thread::get_id();
    if (operation.kind == Work::Kind::nothing || (is_own_thread && each.is_excused)) continue;
    const bool is_capturing = std::any_of(each.streams.begin(), each.streams.end(), [&](StreamName other) {
      return is_same(stream, other, each.thread);
    });
    // A value that is written to another stream tells of that stream's progress, which is no part of the
    // graph.
    if (is_capturing || (is_own_thread && operation.kind != Work::Kind::values)) {
      each.escapes.try_emplace(operation.site, operation, is_capturing);
    }
  }
}

void Captures::captured(const std::string& symbol, Size threads, Size block, const Operation& operation) {
  Size rounded{};
  for (std::size_t i = 0; i < threads.size(); ++i) {
    rounded[i] = threads[i] - threads[i] % std::max(block[i], 1U);
  }
  if (rounded == threads) {
    whole_.emplace(symbol, threads);
  } else {
    rounded_.insert_or_assign({symbol, rounded}, std::pair{threads, operation});
  }
}

// Not before a graph runs it, since a program may have looked at the graph and thrown it away.
void Captures::compare_size(const Work& work, const Operation& operation) {
  const Shape shape{work.kernel->info.symbol, work.threads};
  if (const auto found = rounded_.find(shape); found != rounded_.end() && whole_.count(shape) == 0) {
    findings_.resized(found->second.second, found->second.first, operation, work.threads);
  }
}

}  // namespace vgpu::check
