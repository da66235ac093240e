#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <new>
#include <utility>

#include "streamguard/core/detail/process.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Kept until unloading]
// Some things cannot be freed when their user goes, so each shared object keeps them for its later objects. A
// plugin frees them when it is unloaded. If one of its objects outlives it, the code that closes that object
// takes them over. So nothing but an unload ever frees them. In particular the process's exit does not, since
// it must not wait for a device that hangs.

/// A share of the T that a shared object keeps, or of none. T is thread-safe, frees what it has in its
/// destructor, and has `adopt(T& other)`, which takes over all that `other` has.
template <class T>
class KeptShare {
 public:
  /// Returns a share of this shared object's T, or of none if the host is out of memory.
  STREAMGUARD_LOCAL static KeptShare get() noexcept {
    if (is_unloading()) return KeptShare{new (std::nothrow) Box};
    const std::lock_guard<std::mutex> lock{own().mutex};
    if (own().phase == Phase::running) static const Hook hook;
    if (!own().box) own().box = new (std::nothrow) Box;
    if (own().box) ++own().box->shares;
    return KeptShare{own().box};
  }

  KeptShare() noexcept = default;
  KeptShare(KeptShare&& other) noexcept : box_(std::exchange(other.box_, nullptr)) {}
  KeptShare& operator=(KeptShare&& other) noexcept {
    KeptShare taken{std::move(other)};
    std::swap(box_, taken.box_);
    return *this;
  }
  STREAMGUARD_INLINE ~KeptShare() {
    if (box_ && --box_->shares == 0) pass_on(box_);
  }

  explicit operator bool() const noexcept { return box_ != nullptr; }
  T* operator->() const noexcept { return &box_->value; }

 private:
  struct Box {
    std::atomic<std::size_t> shares{1};
    T value;
  };

  /// The loader runs a plugin's finalizers before the destructors of its static objects, while `exit` does
  /// the reverse. So whichever of the two comes first tells what is happening.
  enum class Phase { running, exiting, unloading };

  /// This state needs no destructor, so static objects can use it to the end.
  struct Own {
    std::mutex mutex;
    Box* box = nullptr;
    std::atomic<Phase> phase{Phase::running};
  };

  struct Hook {
    Hook() = default;
    Hook(const Hook&) = delete;
    Hook& operator=(const Hook&) = delete;
    STREAMGUARD_LOCAL ~Hook() {
      leave_running(Phase::exiting);
      if (!is_unloading() || process.forked()) return;
      KeptShare last;  // The share is given up outside the lock.
      const std::lock_guard<std::mutex> lock{own().mutex};
      last.box_ = std::exchange(own().box, nullptr);
    }

    const Process process = Process::of_runtime();
  };

  explicit KeptShare(Box* box) noexcept : box_(box) {}

  STREAMGUARD_LOCAL static Own& own() noexcept {
    static Own state;
    return state;
  }

  STREAMGUARD_LOCAL static void leave_running(Phase next) noexcept {
    Phase running = Phase::running;
    own().phase.compare_exchange_strong(running, next);
  }

  STREAMGUARD_LOCAL STREAMGUARD_FINALIZER static void finalize() noexcept { leave_running(Phase::unloading); }

  STREAMGUARD_LOCAL static bool is_unloading() noexcept {
    static_cast<void>(&finalize);  // A member of a template exists only where it is used.
    return own().phase == Phase::unloading;
  }

  STREAMGUARD_LOCAL STREAMGUARD_COLD static void pass_on(Box* box) noexcept {
    if (!is_unloading()) {
      const KeptShare heir = get();
      if (!heir) return;
      heir->adopt(box->value);
    }
    delete box;
  }

  Box* box_ = nullptr;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
