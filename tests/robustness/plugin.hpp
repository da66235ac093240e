// What a test plugin exports. The plugin is built twice, with hidden visibility, so each has its own copy of
// the library.
#pragma once

namespace robustness {

/// The library's objects, which only the plugins can look into.
struct Parcel;

struct PluginApi {
  /// A stream, an event and pools. `add` is a kernel.
  Parcel* (*make)(int device, void (*add)(int*, int), int* counter);
  /// Adds a queue, a recorder, a graph, a cache, a command buffer and a provider.
  void (*add_graphs)(Parcel*);
  /// Uses whatever is there, and waits. Returns what that should have added to the counter.
  int (*use)(Parcel*);
  void (*destroy)(Parcel*);
  /// Records a fill of a pool's buffer, which `drop` then destroys. Returns whether the graph keeps its
  /// block.
  bool (*keeps_dropped_buffer)(Parcel*, void (*drop)(Parcel*));
  void (*drop_buffer)(Parcel*);
  /// Only submits the command buffer, which adds 1, and waits.
  void (*submit)(Parcel*);
  /// Runs a Case that the host decides, which pins memory on every runtime. It adds 1, and waits.
  void (*decide)(Parcel*);
  /// Makes the stream `waiter` follow `producer` through an event, which is gone when the call returns.
  void (*order)(void* waiter, int waiter_device, void* producer, int producer_device);
  /// Adopts the stream and abandons it, so the caller still has to destroy it.
  void (*abandon)(void* stream, int device);
};

}  // namespace robustness
