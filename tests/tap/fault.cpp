// Fault injection.
#include <utility>

#include "core.hpp"

namespace tap {
namespace {

/// The tap's own copy of the name, which outlives the caller's. An unknown name matches no call.
std::string_view lasting(std::string_view name) {
  const std::optional<detail::Id> id = detail::find_call(name);
  return id ? detail::name_of(*id) : "?";
}

}  // namespace

Fault::Fault(std::string_view name, int times, int code) : Fault{lasting(name), 0, times, code} {}

Fault::Fault(std::string_view name, long skip, int times, int code)
    : only_{name},
      skip_{skip},
      times_{times},
      code_{code},
      outer_{std::exchange(detail::this_thread().fault, this)} {
  if (skip < 0 || code == 0) {
    detail::add_violation("a Fault counts calls from 1, and needs an error other than success");
    times_ = 0;
  }
}

Fault::~Fault() {
  // Faults held in optionals need not end in reverse order.
  Fault** link = &detail::this_thread().fault;
  while (*link != nullptr && *link != this) {
    link = &(*link)->outer_;
  }
  if (*link == this) {
    *link = outer_;
  }
}

int Fault::draw(const detail::Call& call) {
  const detail::Thread& thread = detail::this_thread();
  if (thread.pauses != 0 || detail::role_of(call.id) == detail::Role::reads_error) {
    return 0;
  }
  const std::string_view name = detail::name_of(call.id);
  int code = 0;
  for (Fault* fault = thread.fault; fault != nullptr; fault = fault->outer_) {
    if (fault->times_ <= 0 || (!fault->only_.empty() && fault->only_ != name)) {
      continue;
    }
    if (fault->skip_ > 0) {
      --fault->skip_;
      continue;
    }
    --fault->times_;
    fault->fired_ = name;
    code = code != 0 ? code : fault->code_;
  }
  return code;
}

}  // namespace tap
