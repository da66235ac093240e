#include "values.hpp"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>

#include "lasting.hpp"
#include "observer.hpp"
#include "sanitizers.hpp"

namespace vgpu {
namespace {

struct ValueTurns {
  std::mutex mutex;
};

/// The observer must learn of writes and of the ends of waits in the order in which they touched memory.
/// Otherwise a wait would seem to have read a value that no stream had written last.
std::unique_lock<std::mutex> take_turn() {
  return observer != nullptr ? std::unique_lock{the<ValueTurns>().mutex} : std::unique_lock<std::mutex>{};
}

}  // namespace

void ValueOperation::run(const void* packet) const {
  auto* const narrow = reinterpret_cast<std::uint32_t*>(address);
  auto* const wide = reinterpret_cast<std::uint64_t*>(address);
  const auto load = [&]() -> std::uint64_t {
    return bytes == 4 ? __atomic_load_n(narrow, __ATOMIC_ACQUIRE) : __atomic_load_n(wide, __ATOMIC_ACQUIRE);
  };
  if (kind == Kind::write) {
    const auto turn = take_turn();
    if (observer != nullptr) {
      const std::uint64_t sum = adds ? load() + value : value;
      observer->reached(packet, *this, bytes == 4 ? sum & 0xffff'ffff : sum);
    }
    sanitizers::release(address);
    if (adds && bytes == 4) {
      __atomic_fetch_add(narrow, static_cast<std::uint32_t>(value), __ATOMIC_RELEASE);
    } else if (adds) {
      __atomic_fetch_add(wide, value, __ATOMIC_RELEASE);
    } else if (bytes == 4) {
      __atomic_store_n(narrow, static_cast<std::uint32_t>(value), __ATOMIC_RELEASE);
    } else {
      __atomic_store_n(wide, value, __ATOMIC_RELEASE);
    }
    return;
  }
  // A plain store of the host's may end the wait, so there is nothing to be woken by.
  constexpr std::chrono::microseconds longest_pause{1000};
  for (std::chrono::microseconds pause{1};; pause = std::min(2 * pause, longest_pause)) {
    auto turn = take_turn();
    const std::uint64_t word = load();
    if (ends_at(word)) {
      sanitizers::acquire(address);
      if (observer != nullptr) {
        observer->reached(packet, *this, word);
      }
      return;
    }
    turn = {};
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace vgpu
