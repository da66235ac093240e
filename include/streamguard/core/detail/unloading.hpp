#pragma once

#include <atomic>

#include "streamguard/core/detail/process.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Calls `Owner::release_own()` when this shared object is unloaded, but not when the process exits. The
/// loader runs a plugin's finalizers before the destructors of its static objects, while `exit` does the
/// reverse.
template <class Owner>
class AtUnload {
 public:
  /// Arranges the call. Returns false if that is too late, since the shared object is being unloaded.
  STREAMGUARD_LOCAL static bool arrange() noexcept {
    static_cast<void>(&finalize);  // A member of a template exists only where it is used.
    if (is_finalized()) return false;
    static const AtUnload hook;
    return true;
  }

  AtUnload(const AtUnload&) = delete;
  AtUnload& operator=(const AtUnload&) = delete;

 private:
  AtUnload() = default;
  STREAMGUARD_LOCAL ~AtUnload() {
    if (is_finalized() && !process_.forked()) Owner::release_own();
  }

  STREAMGUARD_LOCAL static std::atomic<bool>& is_finalized() noexcept {
    static std::atomic<bool> finalized{false};
    return finalized;
  }

  STREAMGUARD_LOCAL STREAMGUARD_FINALIZER static void finalize() noexcept { is_finalized() = true; }

  const Process process_ = Process::of_runtime();
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
