// Puts together what the program asked of HIP and what HIP asked of the GPUs.
//
// The packets say what is done to memory, and in what order within a graph. Between calls they cannot be
// trusted with the order: streams share queues, and HIP writes no packet for a wait that happens to be over.
// So there the order is what the calls promise, which is the same in every run.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "captures.hpp"
#include "graph_launch.hpp"
#include "launches.hpp"
#include "memory_rules.hpp"
#include "observer.hpp"
#include "streams.hpp"
#include "timeline.hpp"
#include "value_order.hpp"

namespace vgpu::check {

/// One call of the program's to HIP. While it exists, what this thread submits belongs to it.
class Call {
 public:
  enum class Kind {
    other,
    work,    // on `stream`
    record,  // the same, and an event will go by its signal
    graph,
    look,  // at an event
  };

  Call(Kind new_kind, const char* new_name, const Site* new_site, StreamName new_stream = {});
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// Null outside calls.
  static Call* current();

  Kind kind;
  const char* name;
  const Site* site;
  StreamName stream_name;
  const void* graph = nullptr;  // the executable one that it launches

  // What has come of it.
  std::shared_ptr<Stream> stream;  // null until it has submitted something
  std::shared_ptr<GraphLaunch> launch;
  std::optional<Point> looked_at;  // a graph can record an event, which shows only in the event's signal
  bool moved_data = false;
  bool left_its_device = false;  // used memory that is not of the stream's GPU
  bool wrote_pageable = false;
  bool wrote_from_start = false;  // of an allocation
};

/// All members are thread-safe, and none calls HIP.
class Checker final : Observer {
 public:
  Checker();

  [[nodiscard]] const Inspection& inspection() const { return inspection_; }

  void stream_created(StreamName name, bool blocking);

  /// The end of the call's stream, as work submitted now would find it.
  Point mark(Call& call);
  /// For a copy of the current call's that HIP has made without a GPU.
  void host_copied(const Transfer& transfer);
  void graph_launched(Call& call);
  void graph_made(const void* graph);
  void graph_destroyed(const void* graph);
  void graph_means(Range range);

  [[nodiscard]] bool has_captures() const { return captures_.any(); }
  void capture_begun(const Call& call);
  void capture_joined(StreamName name);
  void capture_ended(StreamName name, bool gave_graph);
  void capture_mode_changed(bool is_relaxed);
  void launch_captured(const Call& call, const char* symbol, Captures::Size threads, Captures::Size block);

  void event_recorded(const void* event, const Point& point);
  void event_destroyed(const void* event);
  Point last_record(const void* event);
  void stream_waited_for(StreamName name, const Points& points);
  void host_waited_for(const Points& points);
  void host_saw(const void* address, std::uint64_t value);

  /// A wait of the host's for streams, which covers what they held when it began.
  struct Wait {
    SharedStreams streams;
    Points ends;
  };
  enum class Outcome { failed, done, destroyed };
  Wait begin_wait(StreamName name);
  Wait begin_device_wait(int device);
  void end_wait(const Wait& wait, Outcome outcome);

  /// Calls of Kind::work allocate and free in their stream's order, and others at once.
  void allocated(Call& call, Range range, int device, Allocation::Peers peers);
  std::shared_ptr<Allocation> live_allocation(std::uintptr_t start);
  void freed(Call& call, const std::shared_ptr<Allocation>& allocation);
  void block_allocated(const Call& call, Range range);
  void block_freed(const Call& call, Range range);
  void allow_peer(int gpu, int owner, bool allowed);

  void recycled(const void* start, std::size_t bytes) override;

 private:
  /// The work that last had a signal for its completion.
  struct Completion {
    Point point;
    std::uint64_t hidden_from;  // the launch that is not to see it done
  };

  void loading_code(const std::string& processor) override;
  void submitted(const Work& work) override;
  std::int64_t loaded(const void* signal, std::int64_t value) override;
  void awaits(const void* signal) override;
  std::function<void()> handler_added(const void* signal) override;
  void reached(const void* id, const ValueOperation& operation, std::uint64_t word) override;

  Stream& enter(Call& call);
  Operation operation_of(const Call& call);
  Wait begin_wait(SharedStreams streams);
  void note_memory_used(const Work& work, Call& call);
  void use_whole(Call& call, const std::shared_ptr<Allocation>& allocation);
  void warn_of_unseen(const Work& work);

  std::mutex mutex_;
  const Inspection& inspection_;
  Findings findings_;
  MemoryRules memory_{inspection_, findings_};
  Launches kernels_{memory_};
  Captures captures_{findings_};
  Timeline timeline_;
  ValueOrder values_{timeline_};
  Streams streams_;
  std::unordered_map<const void*, Point> events_;
  std::unordered_map<const void*, Completion> completions_;  // of records and of the work of graphs
  std::uint64_t launches_ = 0;                               // of graphs
  std::uint64_t ticks_ = 0;
  bool warned_ = false;

  // Kept for their memory.
  Deed deed_;
  Points after_;
};

}  // namespace vgpu::check
