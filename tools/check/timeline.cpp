#include "timeline.hpp"

#include <algorithm>
#include <utility>

namespace vgpu::check {
namespace {

bool is_known(const Point& point) { return point == nullptr || point->has_value(); }
bool are_known(const Points& points) { return std::all_of(points.begin(), points.end(), is_known); }

void join(Clock& clock, const Point& point) {
  if (point != nullptr && point->has_value()) {
    clock.join(**point);
  }
}

}  // namespace

void Timeline::take(Clock& clock, const Points& after, const Deed* deed) {
  for (const Point& point : after) {
    join(clock, point);
  }
  if (deed != nullptr) {
    const Moment moment = chains_.extend(clock);
    perform_(*deed, moment, clock);
  }
}

void Timeline::advance(Point& position, const Points& others, const Deed* deed) {
  if (deed != nullptr && deed->touches.empty()) {
    deed = nullptr;
  }
  if (!is_known(position) || !are_known(others)) {
    Step& step = kept_.emplace_back(Step{unknown(), others, std::nullopt, {}});
    step.after.insert(step.after.end(), {std::exchange(position, step.result), host()});
    if (deed != nullptr) {
      step.deed = *deed;
      for (const Deed::Touch& touch : deed->touches) {
        step.touched.push_back(touch.allocation->shared_from_this());
      }
    }
    return;
  }
  if (position.use_count() != 1) {
    position = std::make_shared<std::optional<Clock>>(position != nullptr ? **position : Clock{});
  }
  (*position)->join(host_);
  take(**position, others, deed);
}

Point Timeline::after_both(const Point& one, const Point& other) {
  Clock clock;
  join(clock, one);
  join(clock, other);
  return std::make_shared<std::optional<Clock>>(std::move(clock));
}

void Timeline::settle(const Point& point, const Points& others) {
  take(point->emplace(), others, nullptr);
  // A step waits only for earlier ones, so one pass does.
  for (auto step = kept_.begin(); step != kept_.end();) {
    if (are_known(step->after)) {
      take(step->result->emplace(), step->after, step->deed ? &*step->deed : nullptr);
      step = kept_.erase(step);
    } else {
      ++step;
    }
  }
}

void Timeline::host_waited_for(const Point& point) { join(host_, point); }

}  // namespace vgpu::check
