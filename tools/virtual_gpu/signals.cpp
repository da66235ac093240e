#include "signals.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <deque>
#include <future>
#include <utility>

#include "hip_module.hpp"
#include "memory.hpp"
#include "notes.hpp"
#include "observer.hpp"
#include "sanitizers.hpp"

namespace vgpu {
namespace {

struct Pool {
  std::mutex mutex;
  std::deque<Signal> all;
  std::vector<Signal*> idle;
};

std::atomic<long> live_signals{0};

// Note [Handlers at exit]
// HIP's destructors free what a handler that is due still uses. So such handlers are run when the exit
// begins, and again before HIP's library is finalized, since the program's own destructors may have used HIP.
std::atomic<bool> has_handlers{false};

// One thread, as in the real runtime: a handler that blocks stalls all the others.
struct HandlerThread : Worker {
  HandlerThread() : Worker{"vgpu-handlers"} {
    has_handlers = true;
    static_cast<void>(std::atexit(settle_handlers));
  }
};

std::atomic<long> handlers_run{0};
thread_local bool in_handler = false;
char handled_work;  // Only the address is used.

void seen_done(const Signal& signal) {
  sanitizers::acquire(&signal);
  if (noting()) {
    host_saw_done(signal);
  }
}

/// Passes on a value that the host has read from `signal`.
std::int64_t seen_by_host(const Signal& signal, std::int64_t value) {
  if (finished.holds(value)) {
    seen_done(signal);
  }
  return value;
}

std::int64_t load_for_host(hsa_signal_t handle) {
  const Signal& signal = Signal::of(handle);
  const std::int64_t value = signal.load();
  return seen_by_host(signal, observer != nullptr ? observer->loaded(&signal, value) : value);
}

void add_handler(Signal& signal, Condition condition, hsa_amd_signal_handler handler, void* argument) {
  signal.retain();
  const Worker::Job first = observer != nullptr ? observer->handler_added(&signal) : nullptr;
  signal.when(condition, the<HandlerThread>(), [&signal, condition, handler, argument, first] {
    in_handler = true;
    if (first) {
      first();
    }
    seen_done(signal);
    sanitizers::release(&handled_work);  // See follow_handled_work.
    if (handler(signal.load(), argument)) {
      add_handler(signal, condition, handler, argument);
    }
    signal.release();
    ++handlers_run;
  });
}

}  // namespace

bool Condition::holds(std::int64_t value) const {
  switch (comparison) {
    case HSA_SIGNAL_CONDITION_EQ:
      return value == operand;
    case HSA_SIGNAL_CONDITION_NE:
      return value != operand;
    case HSA_SIGNAL_CONDITION_LT:
      return value < operand;
    default:
      return value >= operand;
  }
}

Signal& Signal::create(std::int64_t value, Doorbell* doorbell) {
  auto& pool = the<Pool>();
  const std::lock_guard lock{pool.mutex};
  if (pool.idle.empty()) {
    pool.idle.push_back(&pool.all.emplace_back());
  }
  Signal& signal = *pool.idle.back();
  pool.idle.pop_back();
  signal.doorbell_ = doorbell;
  signal.start_ = 0;
  signal.end_ = 0;
  signal.references_ = 1;
  signal.value_ = value;
  sanitizers::release(&signal.references_);
  return signal;
}

void Signal::release() {
  if (references_.fetch_sub(1) == 1) {
    if (noting()) {
      forget_past(*this);
    }
    auto& pool = the<Pool>();
    const std::lock_guard lock{pool.mutex};
    pool.idle.push_back(this);
  }
}

void Signal::store(std::int64_t value) {
  if (doorbell_ != nullptr) {
    doorbell_->ring(static_cast<std::uint64_t>(value));
    return;
  }
  value_ = value;
  changed();
}

void Signal::add(std::int64_t amount) {
  sanitizers::release(this);
  value_ += amount;
  changed();
}

std::int64_t Signal::wait(Condition condition, std::uint64_t deadline) {
  // Remembers success, because the runtime may reset the value for its next use at any moment after.
  std::int64_t seen = load();
  wakeup_.wait([&] { return condition.holds(seen) || condition.holds(seen = load()); }, deadline);
  return seen;
}

void Signal::when(Condition condition, Worker& worker, Worker::Job job) {
  const std::lock_guard lock{watches_mutex_};
  watches_.push_back({condition, &worker, std::move(job)});
  watched_ = true;
  post_due_watches();
}

void Signal::complete(std::uint64_t start) {
  start_.store(start, std::memory_order_relaxed);
  end_.store(now(), std::memory_order_relaxed);
  add(-1);
}

void Signal::changed() {
  if (watched_) {
    const std::lock_guard lock{watches_mutex_};
    post_due_watches();
  }
  wakeup_.notify();
}

void Signal::post_due_watches() {
  const std::int64_t value = load();
  for (auto watch = watches_.begin(); watch != watches_.end();) {
    if (watch->condition.holds(value)) {
      watch->worker->post(std::move(watch->job));
      watch = watches_.erase(watch);
    } else {
      ++watch;
    }
  }
  watched_ = !watches_.empty();
}

void Signal::post_all_due_watches() {
  auto& pool = the<Pool>();
  const std::lock_guard lock{pool.mutex};
  for (Signal& signal : pool.all) {
    if (signal.watched_) {
      signal.changed();
    }
  }
}

void settle_handlers() {
  if (in_handler || forked()) {
    return;
  }
  // A handler can make another due. The rounds are limited, for other threads may be making more all along.
  constexpr int most_rounds = 8;
  long before = -1;
  for (int round = 0; round < most_rounds && before != handlers_run; ++round) {
    before = handlers_run;
    // The thread that completed a signal may not have come to its watches yet.
    Signal::post_all_due_watches();
    const auto reached = std::make_shared<std::promise<void>>();
    the<HandlerThread>().post([reached] { reached->set_value(); });
    reached->get_future().wait();
  }
}

void follow_handled_work() { sanitizers::acquire(&handled_work); }

long count_signals() { return live_signals.load(std::memory_order_relaxed); }

// See Note [Handlers at exit].
void finalize_module(void* module) VGPU_EXPORT_AS(__cxa_finalize);
void finalize_module(void* module) {
  Dl_info library{};
  if (has_handlers && dladdr(module, &library) != 0 && is_hip_library(library.dli_fname)) {
    settle_handlers();
  }
  reinterpret_cast<void (*)(void*)>(find_next("__cxa_finalize"))(module);
}

// Each signal of a batch is destroyed on its own, so the batch itself holds nothing.
hsa_status_t create_signal_batch(std::uint32_t count, const hsa_signal_value_t* values,
                                 std::uint32_t consumer_count, const hsa_agent_t* consumers,
                                 std::uint64_t attributes, hsa_amd_memory_pool_t pool, std::uint64_t* batch,
                                 hsa_signal_t* signals) VGPU_EXPORT_AS(hsa_amd_signal_batch_create);
hsa_status_t create_signal_batch(std::uint32_t count, const hsa_signal_value_t* values,
                                 std::uint32_t consumer_count, const hsa_agent_t* consumers,
                                 std::uint64_t attributes, hsa_amd_memory_pool_t pool, std::uint64_t* batch,
                                 hsa_signal_t* signals) {
  if (count == 0) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  if (!can_hold_signals(pool)) {
    return unsupported("signals outside the host's fine-grained memory");
  }
  for (std::uint32_t i = 0; i < count; ++i) {
    hsa_amd_signal_create(values[i], consumer_count, consumers, attributes, &signals[i]);
  }
  return answer(batch, signals[0].handle);
}

hsa_status_t destroy_signal_batch(std::uint64_t batch) VGPU_EXPORT_AS(hsa_amd_signal_batch_destroy);
hsa_status_t destroy_signal_batch(std::uint64_t /*batch*/) { return ok; }

extern "C" {

hsa_status_t hsa_signal_create(hsa_signal_value_t initial_value, uint32_t /*count*/,
                               const hsa_agent_t* /*consumers*/, hsa_signal_t* signal) {
  *signal = Signal::create(initial_value).handle();
  live_signals.fetch_add(1, std::memory_order_relaxed);
  return ok;
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t initial_value, uint32_t num_consumers,
                                   const hsa_agent_t* consumers, uint64_t /*attributes*/,
                                   hsa_signal_t* signal) {
  return hsa_signal_create(initial_value, num_consumers, consumers, signal);
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
  if (signal.handle == 0) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  if (!forked()) {
    live_signals.fetch_sub(1, std::memory_order_relaxed);
    Signal::of(signal).release();
  }
  return ok;
}

// The relaxed forms order memory too. HIP pairs them with fences that a race detector cannot see.

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal) { return load_for_host(signal); }
hsa_signal_value_t hsa_signal_load_scacquire(hsa_signal_t signal) { return load_for_host(signal); }
void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  Signal::of(signal).store(value);
}
void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  Signal::of(signal).store(value);
}
void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  Signal::of(signal).store(value);
}
void hsa_signal_add_relaxed(hsa_signal_t signal, hsa_signal_value_t value) { Signal::of(signal).add(value); }
void hsa_signal_subtract_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  Signal::of(signal).add(-value);
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t compare_value, uint64_t timeout_hint,
                                             hsa_wait_state_t /*hint*/) {
  if (observer != nullptr) {
    observer->awaits(&Signal::of(signal));
  }
  const std::uint64_t deadline = timeout_hint > never / 2 ? never : now() + timeout_hint;
  return seen_by_host(Signal::of(signal), Signal::of(signal).wait({condition, compare_value}, deadline));
}

hsa_status_t hsa_amd_signal_value_pointer(hsa_signal_t signal, volatile hsa_signal_value_t** value_ptr) {
  *value_ptr = Signal::of(signal).value_address();
  return ok;
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t cond,
                                          hsa_signal_value_t value, hsa_amd_signal_handler handler,
                                          void* arg) {
  add_handler(Signal::of(signal), {cond, value}, handler, arg);
  return ok;
}

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t /*agent*/, hsa_signal_t signal,
                                                 hsa_amd_profiling_dispatch_time_t* time) {
  *time = {Signal::of(signal).start_time(), Signal::of(signal).end_time()};
  return ok;
}

hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t signal,
                                                   hsa_amd_profiling_async_copy_time_t* time) {
  *time = {Signal::of(signal).start_time(), Signal::of(signal).end_time()};
  return ok;
}

// Times are always taken.
hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t* /*queue*/, int /*enable*/) { return ok; }
hsa_status_t hsa_amd_profiling_async_copy_enable(bool /*enable*/) { return ok; }

}  // extern "C"
}  // namespace vgpu
