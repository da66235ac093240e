// What HIP's functions mean for order and for memory. Each of these makes the call and tells the checker.
// A parameter called `..._at` is the place of an argument among the call's words.
#pragma once

#include <cstddef>

#include "hip_library.hpp"

namespace vgpu::check {

struct Request {
  const char* name;
  void* function;
  const void* caller;
  bool per_thread;  // whether stream 0 is the thread's own, as in the functions that end in _spt
  Words words;
};

/// For a function that has no stream among its arguments.
inline constexpr std::size_t on_default_stream = std::tuple_size_v<Words>;

Error launch(const Request& request, std::size_t stream_at);
Error launch_with_events(const Request& request, std::size_t stream_at, std::size_t start_event_at);
Error launch_from_module(const Request& request, bool is_in_threads);
Error launch_with_config(const Request& request);
Error call_back(const Request& request, bool with_status);

Error begin_capture(const Request& request);
Error end_capture(const Request& request);
Error exchange_capture_mode(const Request& request);
Error instantiate_graph(const Request& request);
Error change_graph(const Request& request);
Error launch_graph(const Request& request);
Error destroy_graph(const Request& request);

/// Whether a copy's first arguments are (to, from, bytes) or (to, pitch, from, pitch, width, height).
enum class CopyForm { linear, rectangle, other };

Error copy(const Request& request, CopyForm form = CopyForm::other,
           std::size_t stream_at = on_default_stream);
Error copy_async(const Request& request, std::size_t stream_at, CopyForm form = CopyForm::other);
Error fill(const Request& request);

Error create_stream(const Request& request, bool has_flags);
Error destroy_stream(const Request& request);
Error wait_for_stream(const Request& request);
Error wait_for_device(const Request& request, bool resets);

Error record_event(const Request& request);
Error destroy_event(const Request& request);
Error make_stream_wait(const Request& request);
Error wait_for_events(const Request& request, std::size_t first_at, std::size_t last_at);

Error allocate(const Request& request);
Error allocate_pitched(const Request& request);
Error allocate_3d(const Request& request);
Error allocate_async(const Request& request, std::size_t stream_at);
Error adopt_memory(const Request& request);
Error disown_memory(const Request& request);
Error free_memory(const Request& request);
Error free_async(const Request& request);
Error set_peer_access(const Request& request, bool allowed);

}  // namespace vgpu::check
