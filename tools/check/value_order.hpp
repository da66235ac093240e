// The order that comes from one stream writing a value and another stream, or the host, waiting for it.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <unordered_map>

#include "observer.hpp"
#include "timeline.hpp"

namespace vgpu::check {

class ValueOrder {
 public:
  explicit ValueOrder(Timeline& timeline) : timeline_{timeline} {}

  /// `position` is the work's, and moves past its waits.
  void submitted(const Work& work, Point& position);
  void reached(const void* id, const ValueOperation& operation, std::uint64_t word);
  /// Orders the host behind the latest write of `value` to `address`. A value that no stream wrote orders
  /// nothing, unless it could be among the writes that are no longer told apart.
  void host_saw(const void* address, std::uint64_t value);
  void forget(Range range);

 private:
  struct Pending {
    Point start;
    Point end;  // unknown until its waits have ended
    Points writers;
    std::size_t operations_left;
  };
  struct Write {
    std::uint64_t word;
    Point point;
  };

  void remember(const void* address, Write write);
  Point writer_of(const ValueOperation& wait, std::uint64_t word);

  Timeline& timeline_;
  std::unordered_map<const void*, Pending> pending_;
  std::map<std::uintptr_t, std::deque<Write>> writes_;  // by address, the latest first
};

}  // namespace vgpu::check
