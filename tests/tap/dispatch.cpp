// The path of one call through the tap.
#include <atomic>

#include "../support/vendor.hpp"
#include "core.hpp"

namespace tap {
namespace detail {
namespace {

/// A caller cannot retry these, so skipping them would turn every injected fault into a leak.
bool works_before_failing(Id id) { return role_of(id) == Role::destroys || id == Id::StreamEndCapture; }

/// A caller that is told its capture failed owns no graph.
void drop_captured_graph(const Call& call) {
  auto* graph = call.pointer<GPU(Graph_t)>(1);
  if (*graph != nullptr && ledger::take_captured_graph(*graph)) {
    static_cast<void>(GPU(GraphDestroy)(*graph));
  }
  *graph = nullptr;
}

int run(const Call& call, int (*real)(void*), void* context) {
  const int injected = Fault::draw(call);
  if (const int code = ledger::admit(call); code != 0) {
    return last_error::impose(call, code);
  }
  if (injected == error::unreported) {
    return 0;
  }
  if (injected != 0 && !works_before_failing(call.id)) {
    return last_error::impose(call, injected);
  }
  if (const std::optional<int> code = overrides::answer(call)) {
    return last_error::impose(call, *code);
  }

  // Read first: the call replaces the new mode by the old one.
  const int* mode = call.id == Id::ThreadExchangeStreamCaptureMode ? call.pointer<int>(0) : nullptr;
  const Mode new_mode = mode != nullptr ? static_cast<Mode>(*mode) : this_thread().mode;

  const int result = put_off(call) ? 0 : real(context);
  ledger::settle(call, result);
  if (result != 0) {
    return last_error::observe(call, result);
  }
  this_thread().mode = new_mode;
  if (is_hip && call.id == Id::SetDevice) {
    this_thread().device = call.integer(0);
  }
  if (injected == 0) {
    return last_error::observe(call, result);
  }
  if (call.id == Id::StreamEndCapture) {
    drop_captured_graph(call);
  }
  return last_error::impose(call, injected);
}

}  // namespace

Thread& this_thread() noexcept {
  thread_local Thread thread;
  return thread;
}

int dispatch(const Call& call, int (*real)(void*), void* context) {
  static std::atomic<std::uint64_t> threads{0};
  Thread& thread = this_thread();
  if (thread.serial == 0) {
    thread.serial = threads.fetch_add(1, std::memory_order_relaxed) + 1;
  }
  const Inside inside;
  if (thread.pauses == 0) {
    log_call(call);
  }
  const int result = run(call, real, context);
  overrides::amend(call, result);
  return result;
}

std::optional<Id> find_call(std::string_view name) {
  for (std::size_t i = 0; i < descriptions.size(); ++i) {
    if (descriptions.at(i).name == name) {
      return static_cast<Id>(i);
    }
  }
  add_violation("the tap knows no call named \"" + std::string{name} + "\"; see tests/tap/calls.hpp");
  return std::nullopt;
}

}  // namespace detail

Pause::Pause() { ++detail::this_thread().pauses; }
Pause::~Pause() { --detail::this_thread().pauses; }

bool inside_call() noexcept { return detail::this_thread().depth != 0; }

}  // namespace tap
