#pragma once

#include <cstddef>
#include <functional>
#include <thread>
#include <vector>

namespace test {

/// Runs `body(index)` on `count` threads and joins them. Catch2's macros must stay out of the body.
inline void in_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::thread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace test
