// The accesses to one allocation that a later one could race with.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "clock.hpp"
#include "operation.hpp"

namespace vgpu::check {

struct Range {
  std::uintptr_t begin;
  std::uintptr_t end;

  static Range of(const void* start, std::size_t bytes) {
    return {reinterpret_cast<std::uintptr_t>(start), reinterpret_cast<std::uintptr_t>(start) + bytes};
  }
};

/// Linux gives out no smaller or larger addresses, unless it is asked to.
inline bool could_be_address(std::uintptr_t word) { return word >> 32 != 0 && word >> 47 == 0; }

class History {
 public:
  struct Record {
    Moment moment;
    Use use;
  };
  struct Race {
    Use earlier;
    std::uintptr_t address;
  };

  /// Adds to `races` each access that conflicts with this one and is not in `past`.
  void access(Range range, const Record& record, const Clock& past, std::vector<Race>& races);

  /// Takes each kernel that had a pointer into the range to have used all of it.
  void spread_kernels(Range range);

  /// Whether it has doubled since it last forgot.
  [[nodiscard]] bool crowded() const { return pieces_.size() > crowded_above_; }

  /// Drops the accesses that every later one will follow.
  void forget(const Clock& past);

 private:
  struct Piece {
    std::uintptr_t end;
    std::vector<Record> records;
  };
  using Pieces = std::map<std::uintptr_t, Piece>;  // by beginning; they do not overlap

  /// Makes pieces tile the range exactly, and returns the first.
  Pieces::iterator tile(Range range);
  /// Returns the first piece that begins at or after `address`, which then none straddles.
  Pieces::iterator cut(std::uintptr_t address);

  static constexpr std::size_t few = 1024;
  Pieces pieces_;
  std::size_t crowded_above_ = few;
};

}  // namespace vgpu::check
