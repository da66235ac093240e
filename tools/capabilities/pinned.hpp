// Memory that the host can look at while streams are held.
#pragma once

#include <algorithm>
#include <cstddef>

#include "expect.hpp"

namespace capabilities {

/// Returns zeroed objects that are never freed.
template <class T>
T* new_pinned(std::size_t count = 1, unsigned flags = hipHostMallocCoherent) {
  void* memory = nullptr;
  raw(hipHostMalloc(&memory, count * sizeof(T), flags));
  std::fill_n(static_cast<T*>(memory), count, T{});
  return static_cast<T*>(memory);
}

}  // namespace capabilities
