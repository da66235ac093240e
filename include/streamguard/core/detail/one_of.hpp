#pragma once

#include <algorithm>
#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A small std::variant; see Note [Unloadable plugins]. Moving a kind must not throw.
template <class First, class... Others>
class OneOf {
 public:
  template <class Kind,
            std::enable_if_t<(std::is_same_v<Kind, First> || ... || std::is_same_v<Kind, Others>), int> = 0>
  OneOf(const Kind& value) : index_(index_of<Kind>()) {
    new (bytes_) Kind(value);
  }
  OneOf() : OneOf(First{}) {}
  OneOf(const OneOf& other) : index_(other.index_) {
    visit(other, [this](const auto& value) { new (bytes_) std::decay_t<decltype(value)>(value); });
  }
  OneOf(OneOf&& other) noexcept { take(other); }
  OneOf& operator=(OneOf other) noexcept {
    destroy();
    take(other);
    return *this;
  }
  ~OneOf() { destroy(); }

  [[nodiscard]] std::size_t index() const noexcept { return index_; }

  /// Returns the value, or null if the OneOf holds another kind.
  template <class Kind>
  [[nodiscard]] const Kind* get_if() const noexcept {
    return index_ == index_of<Kind>() ? std::launder(reinterpret_cast<const Kind*>(bytes_)) : nullptr;
  }

  /// Returns `visitor(value)`, which has the same type for every kind.
  template <class Visitor>
  auto visit(const Visitor& visitor) const {
    decltype(visitor(std::declval<const First&>())) result{};
    visit(*this, [&](const auto& value) { result = visitor(value); });
    return result;
  }

  friend bool operator==(const OneOf& a, const OneOf& b) {
    bool equal = false;
    visit(a, [&](const auto& value) {
      const auto* other = b.template get_if<std::decay_t<decltype(value)>>();
      equal = other && *other == value;
    });
    return equal;
  }

 private:
  template <class Kind>
  static constexpr std::size_t index_of() noexcept {
    constexpr bool matches[] = {std::is_same_v<Kind, First>, std::is_same_v<Kind, Others>...};
    std::size_t index = 0;
    while (!matches[index]) ++index;
    return index;
  }

  template <class Visitor>
  static void visit(const OneOf& self, const Visitor& visitor) {
    const auto call = [&](const auto* value) {
      if (value) visitor(*value);
      return value != nullptr;
    };
    static_cast<void>((call(self.template get_if<First>()) || ... || call(self.template get_if<Others>())));
  }

  void take(OneOf& other) noexcept {
    index_ = other.index_;
    visit(other, [this](const auto& value) {
      using Kind = std::decay_t<decltype(value)>;
      new (bytes_) Kind(std::move(const_cast<Kind&>(value)));
    });
  }

  void destroy() noexcept {
    visit(*this, [](const auto& value) {
      using Kind = std::decay_t<decltype(value)>;
      value.~Kind();
    });
  }

  std::size_t index_ = 0;
  alignas(
      (std::max)({alignof(First),
                  alignof(Others)...})) unsigned char bytes_[(std::max)({sizeof(First), sizeof(Others)...})];
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
