#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Unloadable plugins]
// g++ gives some variables of the standard library a symbol that is unique in the process, and a plugin that
// defines one can never be unloaded. So the library does without std::make_shared (use `share`), std::variant
// (`OneOf`), std::to_string (`decimal`) and a map's operator[] and try_emplace. A function that holds a
// static is STREAMGUARD_LOCAL. What one plugin may leave behind in another's object is held by a `Counted`.

template <class T, class... Args>
std::shared_ptr<T> share(Args&&... args) {
  return std::shared_ptr<T>{new T{std::forward<Args>(args)...}};
}

/// Reserves room, so that adding `count` items allocates nothing. Unlike `reserve`, this function keeps
/// growth geometric.
template <class Item>
void make_room(std::vector<Item>& items, std::size_t count = 1) {
  if (items.size() + count > items.capacity())
    items.reserve((std::max)(items.size() + count, 2 * items.size()));
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
