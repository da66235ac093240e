// The tap: a shared library that stands between a test program and the vendor's runtime. It records calls,
// keeps a ledger of objects, and injects faults.
//
// Calls go by the vendor-neutral names of calls.hpp. Asking about a name that is not there is a violation,
// so a misspelt `count("...") == 0` cannot pass. Everything is thread-safe unless it says "this thread".
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tap {

/// Error codes that have the same value in HIP, the CUDA runtime and the CUDA driver.
namespace error {
inline constexpr int invalid_value = 1;
inline constexpr int out_of_memory = 2;
inline constexpr int invalid_device = 101;
inline constexpr int invalid_handle = 400;
inline constexpr int illegal_state = 401;
inline constexpr int not_ready = 600;
inline constexpr int context_is_destroyed = 709;
inline constexpr int not_supported = 801;
inline constexpr int capture_unsupported = 900;
inline constexpr int capture_invalidated = 901;
inline constexpr int capture_unmatched = 903;
inline constexpr int capture_implicit = 906;
inline constexpr int capture_wrong_thread = 908;
inline constexpr int unknown = 999;
/// With this code the call is dropped, and reports success.
inline constexpr int unreported = -1;
}  // namespace error

/// Base of the scopes below, whose addresses or thread the tap relies on.
class Scope {
 public:
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  Scope(Scope&&) = delete;
  Scope& operator=(Scope&&) = delete;

 protected:
  Scope() = default;
  ~Scope() = default;
};

namespace detail {
struct LogData;
struct Call;
}  // namespace detail

struct Record {
  std::string_view name;
  /// The calling thread's device on entry; -1 on CUDA when the thread has no context.
  int device = 0;
  /// The stream, event, graph and executable graph arguments, and the memory passed to a free.
  std::vector<const void*> handles;
};

/// Records the calls of all threads as they are entered, whether or not they go on to succeed.
class Log : Scope {
 public:
  static constexpr std::chrono::milliseconds default_deadline{10'000};

  Log();
  ~Log();

  [[nodiscard]] std::size_t total() const;
  [[nodiscard]] std::size_t count(std::string_view name) const;
  [[nodiscard]] std::size_t count(std::string_view name, const void* handle) const;
  [[nodiscard]] bool touched(const void* handle) const;
  /// Stream, event and device synchronisation, and synchronous copies and fills. The waits hidden in a
  /// free or in a stream's destruction are not counted.
  [[nodiscard]] std::size_t host_waits() const;
  /// Calls that create a stream, event, graph (the end of a capture too), executable graph or memory.
  [[nodiscard]] std::size_t creations() const;
  /// The current device at each call of this name.
  [[nodiscard]] std::vector<int> devices(std::string_view name) const;
  /// "GetDevice SetDevice ...", for failure output.
  [[nodiscard]] std::string names() const;
  [[nodiscard]] std::vector<Record> records() const;
  void clear();

  /// Blocks until the log holds such a call, which may still be running. False if the deadline passes.
  [[nodiscard]] bool wait_for(std::string_view name,
                              std::chrono::milliseconds deadline = default_deadline) const;
  [[nodiscard]] bool wait_for(std::string_view name, const void* handle,
                              std::chrono::milliseconds deadline = default_deadline) const;

 private:
  std::unique_ptr<detail::LogData> data_;
};

struct Live {
  std::size_t streams = 0;
  std::size_t events = 0;
  std::size_t graphs = 0;
  std::size_t execs = 0;
  std::size_t device_allocations = 0;
  std::size_t pinned_allocations = 0;
  std::size_t captures = 0;
};

bool operator==(const Live& a, const Live& b);
inline bool operator!=(const Live& a, const Live& b) { return !(a == b); }
/// "2 streams, 1 event", or "nothing".
std::string to_string(const Live& live);

Live live();

/// Misuse seen since the last call, a sentence each. A call that commits one returns an error and does not
/// reach the runtime, where it could crash.
std::vector<std::string> take_violations();

/// Ends every open capture and stops counting what is alive, so that one test's leak is not the next one's.
void write_off_leaks();

/// Objects that this thread creates in the scope are left out of live(): for caches that last as long as the
/// process. Misuse of them is still noticed.
class Untracked : Scope {
 public:
  Untracked();
  ~Untracked();
};

/// This thread's calls are neither logged nor failed. The ledger and the overrides still apply.
class Pause : Scope {
 public:
  Pause();
  ~Pause();
};

/// Fails calls of this thread. A failed call does not reach the runtime, and leaves its error in the
/// last-error slot as a real failure would. Destroying, freeing and ending a capture do their work first
/// (the captured graph is dropped). Reading the last error is neither counted nor failed.
class Fault : Scope {
 public:
  /// Fails the n-th call from now; the next call is number 1.
  template <class Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
  explicit Fault(Integer n, int code = error::unknown) : Fault{{}, static_cast<long>(n) - 1, 1, code} {}
  /// Fails the next `times` calls of this name.
  explicit Fault(std::string_view name, int times = 1, int code = error::unknown);
  ~Fault();

  [[nodiscard]] bool fired() const { return !fired_.empty(); }
  /// The call that was failed, or "".
  [[nodiscard]] std::string name() const { return std::string{fired_}; }

  /// For the tap itself: the error that this call is to fail with, or 0.
  static int draw(const detail::Call& call);

 private:
  Fault(std::string_view name, long skip, int times, int code);

  std::string_view only_;
  std::string_view fired_;
  long skip_;
  int times_;
  int code_;
  Fault* outer_;
};

/// Every device reports this priority range, and streams created meanwhile report a priority clamped to it.
class PriorityRange : Scope {
 public:
  PriorityRange(int least, int greatest);
  ~PriorityRange();

  [[nodiscard]] int least() const { return least_; }
  [[nodiscard]] int greatest() const { return greatest_; }

 private:
  int least_;
  int greatest_;
  const PriorityRange* outer_;
};

/// A stream whose capture ends as invalidated in this scope refuses all work, for good. On a runtime that
/// never invalidates, use `Fault{"StreamEndCapture", 1, error::capture_invalidated}` to get there.
class StuckCaptures : Scope {
 public:
  StuckCaptures();
  ~StuckCaptures();
};

/// The runtime reports this version, in the vendor's encoding. Its behaviour does not change.
class RuntimeVersion : Scope {
 public:
  explicit RuntimeVersion(int version);
  ~RuntimeVersion();

 private:
  int outer_;
};

/// Whether this thread is inside a vendor call.
bool inside_call() noexcept;

}  // namespace tap
