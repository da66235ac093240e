// Fails each runtime call of an operation, one at a time.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "robustness/basics.hpp"

namespace robustness {

/// What the trials of one sweep share. No fault may harm it.
struct Rig {
  sg::DeviceId device = last_device();
  test::Buffer<int> memory{device.value(), 8};
  sg::OwnedStream first = must(sg::OwnedStream::create(device));
  sg::OwnedStream second = must(sg::OwnedStream::create(device));
};

/// What may stand in for the injected error.
enum class Excuse {
  none,
  rebuild,    ///< The operation succeeds by instantiating a new graph.
  own_error,  ///< The operation fails even without a fault, and that error may come first.
};

/// One pass through a scenario, which sets its objects up, calls `attempt` once, and then shows that the
/// objects still work. A broken expectation throws.
class Trial {
 public:
  using Operation = std::function<Status()>;

  /// Call number `point` of the attempt fails; with 0, none does.
  Trial(const Rig& rig, const ThreadSetting& thread, int point, bool by_close);

  const sg::DeviceId device;
  const View stream;
  const View other;
  int* const memory;  ///< Eight zeros. The first is the counter.

  /// Returns the operation's result, after checking that the fault was returned or reported and that the
  /// thread is as it was.
  Status attempt(const Operation& operation, Excuse excuse = Excuse::none, Where where = Where{});

  /// Attempts the operation, which must then succeed.
  void attempt_and_repeat(const Operation& operation, Where where = Where{});

  /// The same for one that adds 1 to the counter. After an error it may have done so or not, but never twice.
  void attempt_addition(const Operation& operation, Excuse excuse = Excuse::none, Where where = Where{});

  /// Attempts to put `other` behind `stream`, repeats that after an error, and shows the order.
  void attempt_ordering(const Operation& operation, Where where = Where{});

  /// Attempts to close the object or to destroy it; `sweep_teardown` does both. It is destroyed afterwards.
  template <class T>
  void attempt_teardown(std::optional<T>& object) {
    static_cast<void>(attempt([&] {
      if (by_close_) return object->close();
      object.reset();
      return Status{};
    }));
    if (object) must(object->close());
    object.reset();
  }

  /// Waits for the device, and takes the counter's value out of it.
  int take_count() const;

  [[nodiscard]] Status add(View on, int by = 1) const { return adding(memory, by).launch(on); }
  [[nodiscard]] Body adder(int by = 1) const;
  /// The same with a branch and an attachment.
  [[nodiscard]] Body branching_adder(int by = 1) const;

  /// An object for the library to keep. Each must be gone when the scenario returns.
  [[nodiscard]] std::shared_ptr<const void> resource() const;
  [[nodiscard]] long resources() const { return resources_.use_count() - 1; }

  [[nodiscard]] bool attempted() const { return attempted_; }
  /// The call that was failed, or "".
  [[nodiscard]] const std::string& failed_call() const { return failed_call_; }

 private:
  const ThreadSetting& thread_;
  const int point_;
  const bool by_close_;
  const std::shared_ptr<int> resources_ = std::make_shared<int>();
  bool attempted_ = false;
  std::string failed_call_;
};

using Scenario = void (*)(Trial&);

/// Runs the scenario without a fault, and then once for each call of its attempt: with the objects' device
/// current, and again with another if there is one.
void sweep(const char* name, Scenario scenario);
void sweep_teardown(const char* name, Scenario scenario);

}  // namespace robustness
