#pragma once

#include <utility>

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The friend of every public type, through which the library's parts reach each other.
struct Access {
  template <class T, class... Args>
  static T make(Args&&... args) {
    return T(std::forward<Args>(args)...);
  }

  template <class T>
  static auto& state(T& object) noexcept {
    return object.state_;
  }

  /// Returns the RunState of a RunStream that has not been moved from.
  template <class T>
  static auto& run(T& stream) noexcept {
    return *stream.state();
  }
};

/// An argument that users cannot name, for constructors that std::optional has to call.
struct Internal {
  explicit Internal() = default;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
