#pragma once

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Sole ownership of an object of any type.
using Owned = std::unique_ptr<void, void (*)(void*)>;

/// Objects that several graphs may need at once.
using Resources = std::vector<std::shared_ptr<const void>>;

template <class T, class = void>
struct IsComplete : std::is_void<T> {};
template <class T>
struct IsComplete<T, std::void_t<decltype(sizeof(T))>> : std::true_type {};

template <class Pointer>
struct IsSmartPointer : std::false_type {};
template <class T, class Deleter>
struct IsSmartPointer<std::unique_ptr<T, Deleter>> : std::true_type {};
template <class T>
struct IsSmartPointer<std::shared_ptr<T>> : std::true_type {};

template <class Pointer>
constexpr void require_resource() noexcept {
  using Plain = std::decay_t<Pointer>;
  static_assert(IsSmartPointer<Plain>::value, "streamguard: pass a std::unique_ptr or a std::shared_ptr");
  // Deleting through a forward declaration frees the object but skips its destructor.
  static_assert(IsComplete<typename Plain::element_type>::value,
                "streamguard: an attached object must have a complete type");
}

template <class T>
Owned own(std::unique_ptr<T> object) noexcept {
  return {object.release(), [](void* erased) { delete static_cast<T*>(erased); }};
}

/// Takes over a user's smart pointer.
template <class Pointer>
Owned own_resource(Pointer&& pointer) {
  require_resource<Pointer>();
  return own(std::make_unique<std::decay_t<Pointer>>(std::forward<Pointer>(pointer)));
}

template <class Pointer>
std::shared_ptr<const void> share_resource(Pointer&& pointer) {
  return own_resource(std::forward<Pointer>(pointer));
}

inline void append(Resources& to, const Resources& more) { to.insert(to.end(), more.begin(), more.end()); }

}  // namespace detail
STREAMGUARD_END_NAMESPACE
