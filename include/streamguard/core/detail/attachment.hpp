#pragma once

// Users' objects that queued work needs, and how the library takes them over.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "streamguard/core/detail/share.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Objects that several graphs may need at once.
using Resources = std::vector<std::shared_ptr<const void>>;

inline void append(Resources& to, const Resources& more) { to.insert(to.end(), more.begin(), more.end()); }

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

/// Takes over a user's smart pointer in two steps, so that the user still has it after any error: making an
/// Attachment allocates, and `take` cannot fail.
class Attachment {
 public:
  template <class Pointer, class Plain = std::decay_t<Pointer>>
  static Attachment of(Pointer&& pointer) {
    require_resource<Pointer>();
    return {share<std::optional<Plain>>(), const_cast<Plain*>(std::addressof(pointer)),
            [](void* box, void* given) {
              static_cast<std::optional<Plain>*>(box)->emplace(
                  std::forward<Pointer>(*static_cast<Plain*>(given)));
            }};
  }

  /// Returns the box that `take` will return, which holds the object once `take` is called.
  [[nodiscard]] std::shared_ptr<const void> box() const noexcept { return box_; }

  /// Takes the user's pointer over. Call this function at most once, while the user's pointer is alive.
  std::shared_ptr<const void> take() noexcept {
    move_in_(box_.get(), given_);
    return std::move(box_);
  }

  void add_to(Resources& resources) {
    make_room(resources);
    resources.push_back(take());
  }

 private:
  Attachment(std::shared_ptr<void> box, void* given, void (*move_in)(void*, void*)) noexcept
      : box_(std::move(box)), given_(given), move_in_(move_in) {}

  std::shared_ptr<void> box_;
  void* given_;
  void (*move_in_)(void* box, void* given);
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
