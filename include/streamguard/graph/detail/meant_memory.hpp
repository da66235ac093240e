#pragma once

#include <cstddef>
#include <cstdint>

#include "streamguard/core/detail/macros.hpp"
#include "streamguard/graph/graph_key.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A checking tool reports a replay into a block that was allocated after its graph was made. While this
/// object lives, it knows that the user has named some memory anew for this thread's launches.
template <class Runtime>
class MeantMemory {
 public:
  /// Names the buffers of a key.
  STREAMGUARD_INLINE explicit MeantMemory(const GraphKey& key) noexcept {
    if (Runtime::is_checked()) for_each_buffer(key, [this](Range range) { add(not_empty(range)); });
  }

  /// Names all memory if the work has just been recorded or updated.
  STREAMGUARD_INLINE explicit MeantMemory(bool is_fresh) noexcept {
    if (Runtime::is_checked() && is_fresh) add({0, SIZE_MAX});
  }

  MeantMemory(const MeantMemory&) = delete;
  MeantMemory& operator=(const MeantMemory&) = delete;

  STREAMGUARD_INLINE ~MeantMemory() {
    for (; count_ > 0; --count_) Runtime::note_meant(nullptr, 0);
  }

 private:
  void add(Range range) noexcept {
    Runtime::note_meant(reinterpret_cast<const void*>(range.start), range.bytes);
    ++count_;
  }

  std::size_t count_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
