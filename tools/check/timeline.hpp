// Points in the order of the program's work, each with a clock of what is certain to have ended by then.
//
// A point's clock is nearly always known as soon as the work is submitted. The exception lies behind a
// stream's wait for a value, whose writer may come later: steps there are kept until the wait has ended.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "allocations.hpp"
#include "clock.hpp"
#include "operation.hpp"

namespace vgpu::check {

/// An operation with the memory that it uses.
struct Deed {
  struct Touch {
    Allocation* allocation;
    Range range;
    bool writes;
    Route route;
  };

  Operation operation;
  std::vector<Touch> touches;
};

/// Empty until it is known. A null Point is the beginning of time.
using Point = std::shared_ptr<std::optional<Clock>>;
using Points = std::vector<Point>;

class Timeline {
 public:
  /// `perform` is given each deed, with a clock of the deed itself and all that it follows.
  explicit Timeline(std::function<void(const Deed&, Moment, const Clock&)> perform)
      : perform_{std::move(perform)} {}

  /// Moves `position` past `others`, past what the host has waited for, and past the deed if there is one.
  /// Copies of it stay where they were.
  void advance(Point& position, const Points& others, const Deed* deed = nullptr);

  static Point unknown() { return std::make_shared<std::optional<Clock>>(); }

  /// Returns the earliest point that follows two whose work has ended.
  static Point after_both(const Point& one, const Point& other);

  /// Places an unknown point after `others`, whose work has ended.
  void settle(const Point& point, const Points& others);

  void host_waited_for(const Point& point);
  [[nodiscard]] Point host() const { return std::make_shared<std::optional<Clock>>(host_); }

  /// What every deed that is yet to be performed follows, if that is worth knowing.
  [[nodiscard]] const Clock* common_past() const { return kept_.empty() ? &host_ : nullptr; }

 private:
  struct Step {
    Point result;
    Points after;
    std::optional<Deed> deed;
    std::vector<std::shared_ptr<Allocation>> touched;  // which may be forgotten meanwhile
  };

  void take(Clock& clock, const Points& after, const Deed* deed);

  std::function<void(const Deed&, Moment, const Clock&)> perform_;
  Chains chains_;
  Clock host_;  // of all threads together, since what they tell each other cannot be seen
  std::list<Step> kept_;
};

}  // namespace vgpu::check
