// What the parts of the tap's vendor-neutral core ask of each other. dispatch.cpp puts them in order.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../support/vendor.hpp"
#include "calls.hpp"
#include "tap.hpp"

namespace tap::detail {

#if defined(STREAMGUARD_TEST_CUDA)
inline constexpr bool is_hip = false;
inline constexpr bool is_hip7 = false;
#else
inline constexpr bool is_hip = true;
/// HIP 7 keeps the last error until it is read, and no longer checks stream handles.
inline constexpr bool is_hip7 = HIP_VERSION_MAJOR >= 7;
#endif

/// The values of the vendors' capture modes and statuses.
enum class Mode : std::uint8_t { global, thread_local_only, relaxed };
inline constexpr int status_invalidated = 2;

/// Trivially destructible, because destructors of other thread-local objects make runtime calls.
struct Thread {
  int depth = 0;
  int pauses = 0;
  int untracked = 0;
  int device = 0;
  int error = 0;
  Mode mode = Mode::global;
  Fault* fault = nullptr;
  std::uint64_t serial = 0;
};

Thread& this_thread() noexcept;

/// In this scope entry points go straight to the runtime. That serves the tap's own calls, and those that
/// HIP makes to its own exported functions.
class Inside : Scope {
 public:
  Inside() { ++this_thread().depth; }
  ~Inside() { --this_thread().depth; }
};

inline bool is_legacy(const void* stream) { return reinterpret_cast<std::uintptr_t>(stream) == 1; }
inline bool is_null_or_legacy(const void* stream) { return stream == nullptr || is_legacy(stream); }
inline bool is_per_thread(const void* stream) { return reinterpret_cast<std::uintptr_t>(stream) == 2; }
inline bool is_special(const void* stream) { return is_null_or_legacy(stream) || is_per_thread(stream); }

/// Runs one call through the tap. `real(context)` makes the call on the vendor's runtime.
int dispatch(const Call& call, int (*real)(void*), void* context);

/// Supplied with the vendor's entry points. Leaves the last-error slot alone.
int current_device();
/// Supplied with them too. Returns whether the tap will make this call later, so that it succeeds for now.
bool put_off(const Call& call);

/// The call of this name. If there is none, that is a violation.
std::optional<Id> find_call(std::string_view name);
void add_violation(std::string text);

void log_call(const Call& call);

namespace last_error {
/// Notes the result of a call that reached the runtime, and returns what its caller is to see.
int observe(const Call& call, int result);
/// Stores an error that the runtime knows nothing of, and returns it.
int impose(const Call& call, int code);
}  // namespace last_error

namespace ledger {

struct Stream {
  int device = 0;
  bool stuck = false;
  std::optional<int> priority;
};

struct Capture {
  void* stream = nullptr;
  Mode mode = Mode::global;
  std::uint64_t thread = 0;
  int device = 0;
  bool blocking = false;
};

/// Before the runtime sees a call: 0, or the error for a violation. An admitted destruction is entered at
/// once, because another thread may get the same address as soon as the runtime has freed it.
int admit(const Call& call);
/// After the runtime has answered an admitted call.
void settle(const Call& call, int result);
/// Takes back the graph that a capture has just produced. False if the caller owned it before.
bool take_captured_graph(void* graph);

std::optional<Stream> find_stream(void* stream);
void set_priority(void* stream, int priority);
void set_stuck(void* stream);
/// The stream that the event was last recorded on; null if none.
void* last_stream(void* event);
std::vector<Capture> captures();

}  // namespace ledger

namespace overrides {
/// The answer to a call on a stuck stream, if this is one.
std::optional<int> answer(const Call& call);
/// Rewrites what a finished call reports.
void amend(const Call& call, int result);
}  // namespace overrides

}  // namespace tap::detail
