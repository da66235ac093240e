#include "history.hpp"

#include <algorithm>

namespace vgpu::check {
namespace {

using Record = History::Record;

template <class Predicate>
void drop(std::vector<Record>& records, const Predicate& predicate) {
  records.erase(std::remove_if(records.begin(), records.end(), predicate), records.end());
}

bool conflict(const Use& one, const Use& other) {
  return (one.writes || other.writes) && !(one.route.is_shared && other.route.is_shared);
}

/// Whether whatever conflicts with `other` also conflicts with `one`.
bool is_as_strict(const Use& one, const Use& other) {
  return (one.writes || !other.writes) && (!one.route.is_shared || other.route.is_shared);
}

/// Whether whatever races with `other` also races with `one`.
bool outdoes(const Record& one, const Record& other) {
  return one.moment.chain == other.moment.chain && one.moment.tick >= other.moment.tick &&
         is_as_strict(one.use, other.use);
}

void merge(std::vector<Record>& records, const Record& added) {
  if (std::none_of(records.begin(), records.end(),
                   [&](const Record& each) { return outdoes(each, added); })) {
    drop(records, [&](const Record& each) { return outdoes(added, each); });
    records.push_back(added);
  }
}

}  // namespace

History::Pieces::iterator History::cut(std::uintptr_t address) {
  const auto next = pieces_.lower_bound(address);
  if (next == pieces_.begin() || std::prev(next)->second.end <= address) {
    return next;
  }
  Piece& straddling = std::prev(next)->second;
  const auto rest = pieces_.emplace_hint(next, address, straddling);
  straddling.end = address;
  return rest;
}

History::Pieces::iterator History::tile(Range range) {
  if (const auto same = pieces_.find(range.begin); same != pieces_.end() && same->second.end == range.end) {
    return same;
  }
  cut(range.end);
  auto piece = cut(range.begin);
  for (std::uintptr_t at = range.begin; at < range.end; at = piece++->second.end) {
    if (piece == pieces_.end() || piece->first != at) {
      piece = pieces_.emplace_hint(
          piece, at, Piece{piece == pieces_.end() ? range.end : std::min(piece->first, range.end), {}});
    }
  }
  return pieces_.find(range.begin);
}

void History::access(Range range, const Record& record, const Clock& past, std::vector<Race>& races) {
  const auto first = tile(range);
  for (auto piece = first;; ++piece) {
    std::vector<Record>& records = piece->second.records;
    // One that this races with stays, for its other races may be the ones that are not suppressed.
    drop(records, [&](const Record& earlier) {
      if (past.covers(earlier.moment)) {
        return is_as_strict(record.use, earlier.use);
      }
      if (conflict(record.use, earlier.use)) {
        races.push_back({earlier.use, piece->first});
      }
      return false;
    });
    records.push_back(record);
    if (piece->second.end == range.end) {
      return;
    }
  }
}

void History::spread_kernels(Range range) {
  const auto first = tile(range);
  const auto end = pieces_.lower_bound(range.end);
  std::vector<Record> kernels;
  for (auto piece = first; piece != end; ++piece) {
    for (const Record& record : piece->second.records) {
      if (record.use.operation.kind == Work::Kind::kernel) {
        merge(kernels, record);
      }
    }
  }
  for (auto piece = first; piece != end; ++piece) {
    for (const Record& kernel : kernels) {
      merge(piece->second.records, kernel);
    }
  }
}

void History::forget(const Clock& past) {
  for (auto piece = pieces_.begin(); piece != pieces_.end();) {
    drop(piece->second.records, [&](const Record& record) { return past.covers(record.moment); });
    piece = piece->second.records.empty() ? pieces_.erase(piece) : std::next(piece);
  }
  crowded_above_ = std::max(few, 2 * pieces_.size());
}

}  // namespace vgpu::check
