#pragma once

#include <cstddef>
#include <memory>
#include <new>

#include "streamguard/core/detail/cache_line_size.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Gives each allocation whole cache lines.
template <class T>
struct LineAllocator {
  using value_type = T;

  LineAllocator() = default;
  template <class Other>
  LineAllocator(LineAllocator<Other> /*other*/) noexcept {}

  T* allocate(std::size_t count) {
    return static_cast<T*>(::operator new ((count * sizeof(T) + cache_line - 1) / cache_line * cache_line,
                                           std::align_val_t{cache_line}));
  }
  void deallocate(T* memory, std::size_t /*count*/) noexcept {
    ::operator delete (memory, std::align_val_t{cache_line});
  }

  friend bool operator==(LineAllocator /*a*/, LineAllocator /*b*/) noexcept { return true; }
  friend bool operator!=(LineAllocator /*a*/, LineAllocator /*b*/) noexcept { return false; }
};

/// Shares an object through a reference count that has its cache line to itself.
template <class T, class Deleter>
std::shared_ptr<T> share_on_own_line(std::unique_ptr<T, Deleter> object) {
  return {object.release(), object.get_deleter(), LineAllocator<T>{}};
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
