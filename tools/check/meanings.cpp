#include "meanings.hpp"

#include <memory>

#include "checker.hpp"
#include "lasting.hpp"

namespace vgpu::check {
namespace {

using Kind = Call::Kind;
using Outcome = Checker::Outcome;

Checker& checker() { return the<Checker>(); }

Error pass_on(const Request& request) { return invoke(request.function, request.words); }

const void* pointer(Word word) { return reinterpret_cast<const void*>(word); }

/// Word `index` of what an argument points to.
Word pointed_to(Word argument, std::size_t index = 0) {
  return reinterpret_cast<const Word*>(argument)[index];
}

StreamName name_stream(const Request& request, Word handle) {
  StreamName name{handle == StreamName::null && request.per_thread ? StreamName::per_thread : handle};
  if (name.is_default()) {
    name.device = current_device();
  }
  return name;
}

StreamName stream_of(const Request& request, std::size_t at) {
  return name_stream(request, at == on_default_stream ? StreamName::null : request.words[at]);
}

Call begin(Kind kind, const Request& request, StreamName stream = {}) {
  return {kind, request.name, &Site::here(request.caller), stream};
}

/// Whether a call that has succeeded was carried out, and not captured.
bool took_effect(const Call& call) { return call.stream != nullptr || !is_capturing(call.stream_name); }

bool surely_has_work(const Request& request, CopyForm form) {
  const Words& words = request.words;
  return form == CopyForm::linear ? words[2] != 0 && words[0] != words[1]
                                  : form == CopyForm::rectangle && words[4] != 0 && words[5] != 0;
}

/// `blocks` says whether HIP has waited for the work, given what the work was.
template <class Blocks>
Error transfer(const Request& request, CopyForm form, std::size_t stream_at, const Blocks& blocks) {
  Call call = begin(Kind::work, request, stream_of(request, stream_at));
  const Error error = pass_on(request);
  // Work that moves no data through a GPU is a copy within the host, for which HIP first drains the stream.
  if (error == success &&
      (call.moved_data ? blocks(call) : surely_has_work(request, form) && took_effect(call))) {
    if (!call.moved_data && form == CopyForm::linear) {
      checker().host_copied({{reinterpret_cast<char*>(request.words[0])},
                             {reinterpret_cast<char*>(request.words[1])},
                             {request.words[2]}});
    }
    checker().host_waited_for({checker().mark(call)});
  }
  return error;
}

Error wait_through(const Request& request, const Checker::Wait& wait, Outcome on_success) {
  const Error error = pass_on(request);
  checker().end_wait(wait, error == success ? on_success : Outcome::failed);
  return error;
}

/// `size` is asked once the call has succeeded.
template <class Size>
Error allocate_sized(const Request& request, const Size& size) {
  const int device = current_device();
  Call call = begin(Kind::other, request);
  const Error error = pass_on(request);
  if (error == success && pointed_to(request.words[0]) != 0 && size() != 0) {
    const Word start = pointed_to(request.words[0]);
    checker().allocated(call, {start, start + size()}, device, Allocation::Peers::by_device);
  }
  return error;
}

struct Callback {
  Word function;
  Word data;
  Point point;

  /// A callback may tell any thread that it has run, so from then on the host is taken to know.
  static Callback begin(void* kept) {
    const std::unique_ptr<Callback> callback{static_cast<Callback*>(kept)};
    checker().host_waited_for({std::move(callback->point)});
    return *callback;
  }
};

void run_host_function(void* kept) {
  const Callback callback = Callback::begin(kept);
  reinterpret_cast<void (*)(Word)>(callback.function)(callback.data);
}

void run_stream_callback(void* stream, Error status, void* kept) {
  const Callback callback = Callback::begin(kept);
  reinterpret_cast<void (*)(void*, Error, Word)>(callback.function)(stream, status, callback.data);
}

}  // namespace

Error launch(const Request& request, std::size_t stream_at) {
  const Call call = begin(Kind::work, request, stream_of(request, stream_at));
  return pass_on(request);
}

Error launch_with_events(const Request& request, std::size_t stream_at, std::size_t start_event_at) {
  const Word start = request.words[start_event_at];
  const Word stop = request.words[start_event_at + 1];
  Call call = begin(stop != 0 ? Kind::record : Kind::work, request, stream_of(request, stream_at));
  if (start != 0 && !is_capturing(call.stream_name)) {
    checker().event_recorded(pointer(start), checker().mark(call));
  }
  const Error error = pass_on(request);
  if (error == success && stop != 0 && took_effect(call)) {
    checker().event_recorded(pointer(stop), checker().mark(call));
  }
  return error;
}

// (function, the grid, the block)
Error launch_from_module(const Request& request, bool is_in_threads) {
  const Error error = is_in_threads ? launch_with_events(request, 8, 11) : launch(request, 8);
  if (error != success || !checker().has_captures()) {
    return error;
  }
  const Call call = begin(Kind::other, request, stream_of(request, 8));
  Captures::Size threads{};
  Captures::Size block{};
  for (std::size_t i = 0; i < threads.size(); ++i) {
    block[i] = static_cast<unsigned>(request.words[4 + i]);
    threads[i] = static_cast<unsigned>(request.words[1 + i]) * (is_in_threads ? 1 : block[i]);
  }
  if (is_capturing(call.stream_name)) {
    checker().launch_captured(call, symbol_of(request.words[0]), threads, block);
  }
  return error;
}

Error launch_with_config(const Request& request) {
  constexpr std::size_t stream_in_config = 4;  // in hipLaunchConfig_t and HIP_LAUNCH_CONFIG alike
  const Word config = request.words[0];
  const Call call = begin(Kind::work, request,
                          name_stream(request, config != 0 ? pointed_to(config, stream_in_config) : 0));
  return pass_on(request);
}

Error begin_capture(const Request& request) {
  const Call call = begin(Kind::other, request, stream_of(request, 0));
  const Error error = pass_on(request);
  if (error == success) {
    checker().capture_begun(call);
  }
  return error;
}

Error end_capture(const Request& request) {
  constexpr Error wrong_thread = 908;
  const StreamName name = stream_of(request, 0);
  const Error error = pass_on(request);
  if (error != wrong_thread) {
    checker().capture_ended(name, error == success);
  }
  return error;
}

Error exchange_capture_mode(const Request& request) {
  constexpr int relaxed = 2;
  if (checker().has_captures() && request.words[0] != 0) {
    checker().capture_mode_changed(*reinterpret_cast<const int*>(request.words[0]) == relaxed);
  }
  return pass_on(request);
}

Error instantiate_graph(const Request& request) {
  const Error error = pass_on(request);
  if (error == success) {
    checker().graph_made(pointer(pointed_to(request.words[0])));
  }
  return error;
}

Error change_graph(const Request& request) {
  const Error error = pass_on(request);
  if (error == success) {
    checker().graph_made(pointer(request.words[0]));
  }
  return error;
}

Error destroy_graph(const Request& request) {
  checker().graph_destroyed(pointer(request.words[0]));
  return pass_on(request);
}

Error launch_graph(const Request& request) {
  Call call = begin(Kind::graph, request, stream_of(request, 1));
  call.graph = pointer(request.words[0]);
  const Error error = pass_on(request);
  checker().graph_launched(call);
  return error;
}

Error call_back(const Request& request, bool with_status) {
  Call call = begin(Kind::work, request, stream_of(request, 0));
  if (request.words[1] == 0 || is_capturing(call.stream_name)) {
    return pass_on(request);
  }
  auto* const callback = new Callback{request.words[1], request.words[2], checker().mark(call)};
  Request wrapped = request;
  wrapped.words[1] =
      with_status ? reinterpret_cast<Word>(run_stream_callback) : reinterpret_cast<Word>(run_host_function);
  wrapped.words[2] = reinterpret_cast<Word>(callback);
  const Error error = pass_on(wrapped);
  if (error != success) {
    delete callback;
  }
  return error;
}

// In spite of its name, hipMemcpy returns early from a copy within one GPU.
Error copy(const Request& request, CopyForm form, std::size_t stream_at) {
  return transfer(request, form, stream_at, [](const Call& call) { return call.left_its_device; });
}

Error copy_async(const Request& request, std::size_t stream_at, CopyForm form) {
  return transfer(request, form, stream_at, [](const Call& call) { return call.wrote_pageable; });
}

// And hipMemset returns early if it starts where an allocation of the GPU does.
Error fill(const Request& request) {
  return transfer(request, CopyForm::other, on_default_stream,
                  [](const Call& call) { return call.left_its_device || !call.wrote_from_start; });
}

Error create_stream(const Request& request, bool has_flags) {
  constexpr Word non_blocking = 1;
  const int device = current_device();
  const Error error = pass_on(request);
  if (error == success) {
    checker().stream_created({pointed_to(request.words[0]), device},
                             !has_flags || (request.words[1] & non_blocking) == 0);
  }
  return error;
}

// HIP waits for the stream's work first, and relies on that itself.
Error destroy_stream(const Request& request) {
  const StreamName name{request.words[0]};
  if (checker().has_captures() && !name.is_default()) {
    checker().capture_ended(name, false);
  }
  return name.is_default() ? pass_on(request)
                           : wait_through(request, checker().begin_wait(name), Outcome::destroyed);
}

Error wait_for_stream(const Request& request) {
  return wait_through(request, checker().begin_wait(stream_of(request, 0)), Outcome::done);
}

Error wait_for_device(const Request& request, bool resets) {
  return wait_through(request, checker().begin_device_wait(current_device()),
                      resets ? Outcome::destroyed : Outcome::done);
}

Error record_event(const Request& request) {
  Call call = begin(Kind::record, request, stream_of(request, 1));
  const Error error = pass_on(request);
  if (error == success && took_effect(call)) {
    checker().event_recorded(pointer(request.words[0]), checker().mark(call));
  }
  return error;
}

Error destroy_event(const Request& request) {
  checker().event_destroyed(pointer(request.words[0]));
  return pass_on(request);
}

Error make_stream_wait(const Request& request) {
  const Call call{Kind::look, request.name, nullptr, stream_of(request, 0)};
  const Point record = checker().last_record(pointer(request.words[1]));
  const Error error = pass_on(request);
  if (error == success) {
    checker().stream_waited_for(call.stream_name, {record, call.looked_at.value_or(nullptr)});
  }
  if (error == success && checker().has_captures() && is_capturing(call.stream_name)) {
    checker().capture_joined(call.stream_name);
  }
  return error;
}

Error wait_for_events(const Request& request, std::size_t first_at, std::size_t last_at) {
  const Call call{Kind::look, request.name, nullptr};
  const Point first = checker().last_record(pointer(request.words[first_at]));
  const Point last = checker().last_record(pointer(request.words[last_at]));
  const Error error = pass_on(request);
  if (error == success) {
    checker().host_waited_for({first, last, call.looked_at.value_or(nullptr)});
  }
  return error;
}

// (result, bytes)
Error allocate(const Request& request) {
  return allocate_sized(request, [&] { return request.words[1]; });
}

// (result, resulting pitch, width, height)
Error allocate_pitched(const Request& request) {
  return allocate_sized(request, [&] { return pointed_to(request.words[1]) * request.words[3]; });
}

// (resulting address and pitch), and on the stack (width, height, depth)
Error allocate_3d(const Request& request) {
  return allocate_sized(
      request, [&] { return pointed_to(request.words[0], 1) * request.words[7] * request.words[8]; });
}

Error allocate_async(const Request& request, std::size_t stream_at) {
  Call call = begin(Kind::work, request, stream_of(request, stream_at));
  const Error error = pass_on(request);
  if (error == success && request.words[1] != 0 && took_effect(call)) {
    const Word start = pointed_to(request.words[0]);
    checker().allocated(call, {start, start + request.words[1]}, StreamName::any_device,
                        Allocation::Peers::by_grant);
  }
  return error;
}

// (start, bytes)
Error adopt_memory(const Request& request) {
  const int device = current_device();
  Call call = begin(Kind::other, request);
  const Error error = pass_on(request);
  if (error == success) {
    checker().allocated(call, {request.words[0], request.words[0] + request.words[1]}, device,
                        Allocation::Peers::by_grant);
  }
  return error;
}

Error free_memory(const Request& request) {
  const std::shared_ptr<Allocation> allocation = checker().live_allocation(request.words[0]);
  if (allocation == nullptr) {
    return pass_on(request);
  }
  Call call = begin(Kind::other, request);
  const Error error = wait_through(request, checker().begin_device_wait(allocation->device), Outcome::done);
  if (error == success) {
    checker().freed(call, allocation);
  }
  return error;
}

// It stays the host's to use.
Error disown_memory(const Request& request) {
  const Error error = free_memory(request);
  if (error == success) {
    checker().recycled(pointer(request.words[0]), 1);
  }
  return error;
}

Error free_async(const Request& request) {
  const std::shared_ptr<Allocation> allocation = checker().live_allocation(request.words[0]);
  Call call = begin(Kind::work, request, stream_of(request, 1));
  const Error error = pass_on(request);
  if (error == success && allocation != nullptr && took_effect(call)) {
    checker().freed(call, allocation);
  }
  return error;
}

Error set_peer_access(const Request& request, bool allowed) {
  const Error error = pass_on(request);
  if (error == success) {
    const auto gpu_of = [](int device) {
      const PciAddress address = pci_address_of(device);
      return checker().inspection().gpu_at(address.domain, address.bus);
    };
    checker().allow_peer(gpu_of(current_device()), gpu_of(static_cast<int>(request.words[0])), allowed);
  }
  return error;
}

}  // namespace vgpu::check
