#include "checker.hpp"

#include <pthread.h>

#include <algorithm>

#include "lasting.hpp"
#include "messages.hpp"
#include "tally.hpp"

namespace vgpu::check {
namespace {

__attribute__((tls_model("initial-exec"))) thread_local Call* current_call = nullptr;

__attribute__((constructor)) void start_before_hip() { the<Checker>(); }

}  // namespace

Call::Call(Kind new_kind, const char* new_name, const Site* new_site, StreamName new_stream)
    : kind{new_kind}, name{new_name}, site{new_site}, stream_name{new_stream} {
  if (current_call == nullptr) {
    current_call = this;
  }
}

Call::~Call() {
  if (current_call == this) {
    current_call = nullptr;
  }
}

Call* Call::current() { return current_call; }

Checker::Checker()
    : inspection_{*vgpu_observe(this)}, timeline_{[this](const Deed& deed, Moment moment, const Clock& past) {
        memory_.find_races(deed, moment, past, timeline_.common_past());
      }} {
  const auto unlock = [] { the<Checker>().mutex_.unlock(); };
  pthread_atfork([] { the<Checker>().mutex_.lock(); }, unlock, unlock);
}

// Not before the call submits something, because one that is captured orders nothing.
Stream& Checker::enter(Call& call) {
  if (call.stream == nullptr) {
    call.stream = streams_.find(call.stream_name);
    streams_.add_implicit_waits(*call.stream, after_);
    if (!after_.empty()) {
      timeline_.advance(call.stream->end, after_);
      after_.clear();
    }
    if (call.kind == Call::Kind::graph) {
      call.launch = std::make_shared<GraphLaunch>(++launches_, *call.stream);
      call.launch->learnt_of(call.stream->end);
    }
  }
  return *call.stream;
}

Operation Checker::operation_of(const Call& call) {
  Operation operation{call.name, call.site,
                      call.stream != nullptr ? call.stream->number : Operation::no_stream};
  operation.tick = ++ticks_;
  return operation;
}

// Not under the mutex, since a constructor may call HIP under the loader's lock.
void Checker::loading_code(const std::string& processor) {
  static const Disassembler disassembler{processor};
  const std::lock_guard lock{mutex_};
  kernels_.use(disassembler);
}

void Checker::submitted(const Work& work) {
  const std::lock_guard lock{mutex_};
  Call* const call = current_call;
  if (work.completion != nullptr) {
    completions_.erase(work.completion);
  }
  if (call == nullptr || call->kind == Call::Kind::other || call->kind == Call::Kind::look) {
    warn_of_unseen(work);
    return;
  }
  Stream& stream = enter(*call);
  GraphLaunch* const launch = call->launch.get();
  const std::uint64_t launch_number = launch != nullptr ? launch->number() : 0;
  deed_.operation = {call->name, call->site, stream.number, work.kind,   work.kernel,
                     work.gpu,   work.queue, launch_number, call->graph, ++ticks_};
  if (work.kernel != nullptr) {
    kernels_.admit(work, deed_);
  } else {
    memory_.admit(work.accesses, deed_);
  }
  if (work.kind != Work::Kind::nothing) {
    tally().saw_work.store(true, std::memory_order_relaxed);
  }
  captures_.submitted(work, call->stream_name, deed_.operation);
  if (launch != nullptr) {
    for (const void* const signal : work.waits_for) {
      if (const auto entry = completions_.find(signal); entry != completions_.end()) {
        after_.push_back(entry->second.point);
      }
    }
  } else if (work.kind == Work::Kind::copy || work.kind == Work::Kind::fill) {
    note_memory_used(work, *call);
  }
  Point& position = launch != nullptr ? launch->place(work, stream, after_) : stream.end;
  timeline_.advance(position, after_, &deed_);
  after_.clear();
  deed_.touches.clear();
  if (work.kind == Work::Kind::values) {
    values_.submitted(work, position);
  }
  if (work.completion != nullptr && call->kind != Call::Kind::work) {
    completions_.emplace(work.completion, Completion{position, launch_number});
  }
}

void Checker::host_copied(const Transfer& transfer) {
  Work work;
  work.gpu = std::max(inspection_.gpu_holding(transfer.to.start), 0);
  work.add(transfer);
  submitted(work);
}

void Checker::note_memory_used(const Work& work, Call& call) {
  call.moved_data = true;
  for (const Access& access : work.accesses) {
    const auto address = reinterpret_cast<std::uintptr_t>(access.where.start);
    const Allocation* const allocation = memory_.allocations.at(address).get();
    call.left_its_device |=
        allocation == nullptr || allocation->gpu < 0 || allocation->device != call.stream->device;
    if (access.mode == Access::Mode::write) {
      call.wrote_pageable |= allocation == nullptr && inspection_.gpu_holding(access.where.start) < 0;
      call.wrote_from_start |= allocation != nullptr && allocation->life.range.begin == address;
    }
  }
}

void Checker::warn_of_unseen(const Work& work) {
  const auto is_the_programs = [this](const Access& access) {
    return memory_.allocations.at(reinterpret_cast<std::uintptr_t>(access.where.start)) != nullptr;
  };
  if (work.kernel == nullptr && std::none_of(work.accesses.begin(), work.accesses.end(), is_the_programs)) {
    return;
  }
  Launches::count_unseen(work);
  if (!std::exchange(warned_, true)) {
    say("warning: " + (work.kernel != nullptr ? "kernel " + work.kernel->brief : "some work") +
        " came from a call that --check does not see, so it and its like are not checked");
  }
}

std::int64_t Checker::loaded(const void* signal, std::int64_t value) {
  Call* const call = current_call;
  if (call == nullptr ||
      (call->kind != Call::Kind::graph && (call->kind != Call::Kind::look || call->looked_at))) {
    return value;
  }
  const std::lock_guard lock{mutex_};
  const auto entry = completions_.find(signal);
  if (call->kind == Call::Kind::look) {
    call->looked_at = entry != completions_.end() ? entry->second.point : nullptr;
  } else if (entry != completions_.end()) {
    enter(*call);
    if (entry->second.hidden_from == call->launch->number()) {
      return std::max<std::int64_t>(value, 1);
    }
    call->launch->looked_at(entry->second.point);
  }
  return value;
}

void Checker::awaits(const void* signal) {
  Call* const call = current_call;
  if (call == nullptr || call->launch == nullptr) {
    return;
  }
  const std::lock_guard lock{mutex_};
  call->launch->release_handlers();
  if (const auto entry = completions_.find(signal); entry != completions_.end()) {
    entry->second.hidden_from = 0;
    call->launch->learnt_of(entry->second.point);
  }
}

std::function<void()> Checker::handler_added(const void* signal) {
  Call* const call = current_call;
  if (call == nullptr || call->launch == nullptr) {
    return nullptr;
  }
  return [this, signal, launch = call->launch] {
    if (!launch->open) {
      return;  // without the mutex, which the next launch would have to fight for
    }
    std::unique_lock lock{mutex_};
    launch->await_release(lock);
    if (const auto entry = completions_.find(signal); launch->open && entry != completions_.end()) {
      launch->learnt_of(entry->second.point);
    }
  };
}

void Checker::reached(const void* id, const ValueOperation& operation, std::uint64_t word) {
  const std::lock_guard lock{mutex_};
  values_.reached(id, operation, word);
}

void Checker::recycled(const void* start, std::size_t bytes) {
  const std::lock_guard lock{mutex_};
  const Range range = Range::of(start, bytes);
  memory_.allocations.remove(range);
  values_.forget(range);
}

void Checker::stream_created(StreamName name, bool blocking) {
  const std::lock_guard lock{mutex_};
  streams_.add(name, blocking);
}

Point Checker::mark(Call& call) {
  const std::lock_guard lock{mutex_};
  return enter(call).end;
}

void Checker::graph_launched(Call& call) {
  if (call.launch == nullptr) {
    return;
  }
  const std::lock_guard lock{mutex_};
  call.launch->add_ends(after_);
  timeline_.advance(call.stream->end, after_);
  after_.clear();
  call.launch->open = false;
  call.launch->release_handlers();
}

void Checker::graph_made(const void* graph) {
  const std::lock_guard lock{mutex_};
  memory_.graph_owners.graph_made(graph, ++ticks_);
}

void Checker::graph_destroyed(const void* graph) {
  const std::lock_guard lock{mutex_};
  memory_.graph_owners.graph_destroyed(graph);
}

void Checker::graph_means(Range range) {
  const std::lock_guard lock{mutex_};
  memory_.graph_owners.mean(range);
}

void Checker::capture_begun(const Call& call) {
  const std::lock_guard lock{mutex_};
  Operation operation = operation_of(call);
  operation.stream = streams_.find(call.stream_name)->number;
  captures_.begun(call.stream_name, operation);
}

void Checker::capture_joined(StreamName name) {
  const std::lock_guard lock{mutex_};
  captures_.joined(name);
}

void Checker::capture_ended(StreamName name, bool gave_graph) {
  const std::lock_guard lock{mutex_};
  captures_.ended(name, gave_graph);
}

void Checker::capture_mode_changed(bool is_relaxed) {
  const std::lock_guard lock{mutex_};
  captures_.mode_changed(is_relaxed);
}

void Checker::launch_captured(const Call& call, const char* symbol, Captures::Size threads,
                              Captures::Size block) {
  const std::lock_guard lock{mutex_};
  captures_.captured(symbol, threads, block, operation_of(call));
}

void Checker::event_recorded(const void* event, const Point& point) {
  const std::lock_guard lock{mutex_};
  events_[event] = point;
}

void Checker::event_destroyed(const void* event) {
  const std::lock_guard lock{mutex_};
  events_.erase(event);
}

Point Checker::last_record(const void* event) {
  const std::lock_guard lock{mutex_};
  const auto entry = events_.find(event);
  return entry != events_.end() ? entry->second : nullptr;
}

void Checker::stream_waited_for(StreamName name, const Points& points) {
  const std::lock_guard lock{mutex_};
  timeline_.advance(streams_.find(name)->end, points);
}

void Checker::host_waited_for(const Points& points) {
  const std::lock_guard lock{mutex_};
  for (const Point& point : points) {
    timeline_.host_waited_for(point);
  }
}

void Checker::host_saw(const void* address, std::uint64_t value) {
  const std::lock_guard lock{mutex_};
  values_.host_saw(address, value);
}

Checker::Wait Checker::begin_wait(SharedStreams streams) {
  Wait wait{std::move(streams), {}};
  for (const auto& stream : wait.streams) {
    wait.ends.push_back(stream->end);
    ++stream->waits_begun;
  }
  return wait;
}

Checker::Wait Checker::begin_wait(StreamName name) {
  const std::lock_guard lock{mutex_};
  return begin_wait(streams_.behind(streams_.find(name)));
}

Checker::Wait Checker::begin_device_wait(int device) {
  const std::lock_guard lock{mutex_};
  return begin_wait(streams_.of_device(device));
}

void Checker::end_wait(const Wait& wait, Outcome outcome) {
  const std::lock_guard lock{mutex_};
  for (std::size_t i = 0; i < wait.streams.size(); ++i) {
    ++wait.streams[i]->waits_ended;
    if (outcome != Outcome::failed) {
      timeline_.host_waited_for(wait.ends[i]);
    }
    if (outcome == Outcome::destroyed) {
      streams_.remove(*wait.streams[i]);
    }
  }
}

// To allocate or free is to write every byte, as far as order goes.
void Checker::use_whole(Call& call, const std::shared_ptr<Allocation>& allocation) {
  Point on_host;
  Point& position = call.kind == Call::Kind::work ? enter(call).end : on_host;
  const Deed deed{operation_of(call), {{allocation.get(), allocation->life.range, true, {}}}};
  timeline_.advance(position, {}, &deed);
  timeline_.host_waited_for(on_host);
}

void Checker::allocated(Call& call, Range range, int device, Allocation::Peers peers) {
  const std::lock_guard lock{mutex_};
  const bool in_stream = call.kind == Call::Kind::work;
  const int owner = in_stream ? enter(call).device : device;
  const int gpu = inspection_.gpu_holding(reinterpret_cast<const void*>(range.begin));
  const bool is_mapped = !in_stream && peers == Allocation::Peers::by_grant;
  if (is_mapped && memory_.allocations.extend_mappings(range, gpu)) {
    return;
  }
  const auto allocation =
      std::make_shared<Allocation>(Life{range, operation_of(call), std::nullopt}, gpu, owner, peers);
  allocation->is_mapped = is_mapped;
  memory_.allocated(allocation);
  if (in_stream) {
    use_whole(call, allocation);
  }
}

std::shared_ptr<Allocation> Checker::live_allocation(std::uintptr_t start) {
  const std::lock_guard lock{mutex_};
  const auto& allocation = memory_.allocations.at(start);
  return allocation != nullptr && allocation->life.range.begin == start && !allocation->life.freed
             ? allocation
             : nullptr;
}

void Checker::freed(Call& call, const std::shared_ptr<Allocation>& allocation) {
  const std::lock_guard lock{mutex_};
  use_whole(call, allocation);
  allocation->life.freed = operation_of(call);
  memory_.graph_owners.freed(allocation->life);
  if (timeline_.common_past() != nullptr) {
    allocation->history = {};
  }
}

void Checker::block_allocated(const Call& call, Range range) {
  const std::lock_guard lock{mutex_};
  memory_.block_allocated(range, operation_of(call));
}

void Checker::block_freed(const Call& call, Range range) {
  const std::lock_guard lock{mutex_};
  memory_.block_freed(range, operation_of(call));
}

void Checker::allow_peer(int gpu, int owner, bool allowed) {
  const std::lock_guard lock{mutex_};
  memory_.allow_peer(gpu, owner, allowed);
}

}  // namespace vgpu::check
