// Compares each way of replaying a library's call with making that call eagerly.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "rig.hpp"

namespace test::libraries {

/// Queues a library's work on the stream, and on no other. Each call with the same tensors queues the same.
using Work = std::function<sg::Status(hipStream_t, const Tensors&)>;

struct Traits {
  /// If so, every way must replay the work. If not, a cache and a provider must run it eagerly, and the other
  /// ways must refuse it and launch nothing.
  bool survives_capture = true;
  /// The offset of an argument of an empty class, whose one byte is whatever lay on the caller's stack.
  std::optional<std::size_t> unset_byte = {};
  sg::RecordOptions record = {};
};

inline constexpr Traits breaks_capture{false};

/// For each way that went wrong, the first thing that did. The ways are "cache", "no key", "provider",
/// "provider's run", "trace", "updated trace", "updated graph", "nested graph" and "nested buffer".
using Faults = std::map<std::string, std::string>;

/// Throws if the eager calls fail, launch nothing or differ among themselves, since nothing can then be
/// judged.
Faults compare_replays(const Rig& rig, const Work& work, const Traits& traits = {});

inline void check_replays(const Rig& rig, const Work& work, const Traits& traits = {}) {
  const Faults faults = compare_replays(rig, work, traits);
  for (const auto& [way, fault] : faults) UNSCOPED_INFO(way << ": " << fault);
  CHECK(faults.size() == 0);  // NOLINT(readability-container-size-empty): Catch2 then prints the number
}

}  // namespace test::libraries
