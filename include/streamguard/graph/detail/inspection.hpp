#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streamguard/graph/detail/capture_context.hpp"
#include "streamguard/graph/detail/captured_work.hpp"
#include "streamguard/graph/detail/partial_blocks.hpp"
#include "streamguard/graph/detail/pinned_fills.hpp"
#include "streamguard/graph/detail/recorded_work.hpp"
#include "streamguard/graph/record_options.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Looks at a captured graph before it is kept, for what a replay would do wrongly. The device must be
/// current, and the thread in relaxed mode.
template <class Runtime>
class Inspection {
 public:
  using Crossings = std::vector<typename OpenRecording<Runtime>::Crossing>;

  /// Notes the recording's hazards, of which `accepted` lists those that are no reason for a refusal. Fails
  /// if every launch would be wrong.
  static Result<SharedWork<Runtime>> inspect(CapturedWork<Runtime> captured,
                                             const CaptureContext<Runtime>& context,
                                             const Hazards& accepted) {
    const auto recorded = Counted<RecordedWork<Runtime>>::make();
    recorded->counted = std::move(captured.counted);
    recorded->resources = std::move(captured.resources);
    recorded->capabilities = captured.capabilities;
    recorded->scratch = std::move(captured.ties.scratch);
    // Two graphs inside the recording that share scratch must not overlap.
    const bool serial = sort_sequences(recorded->scratch);
    Signatures<Runtime> signatures{context.known_sizes};
    Status cut = captured.cut_before_pause;
    for (auto& part : captured.parts) {
      if (part.step) {
        recorded->parts.push_back({nullptr, std::move(part.step)});
        continue;
      }
      STREAMGUARD_TRY(find_partial_block(part.graph.get(), captured.whole_launches, signatures, cut));
      auto source = Counted<NativeSource<Runtime>>::make(std::move(part.graph));
      source->events = std::move(part.events);
      STREAMGUARD_TRY(source->outline.read(source->handle.get()));
      STREAMGUARD_TRY(
          (Inspection{*source, context.device(), *recorded, accepted}.check(part.crossings, serial)));
      recorded->parts.push_back({std::move(source), nullptr});
    }
    if (!cut.ok()) recorded->note_hazard(cut, "partial_blocks", accepted.partial_blocks, false);
    return SharedWork<Runtime>{recorded};
  }

 private:
  using Graphs = typename Runtime::Graphs;
  using Node = typename Runtime::Node;
  using Kind = MemoryPlace::Kind;

  Inspection(NativeSource<Runtime>& source, DeviceId device, RecordedWork<Runtime>& recorded,
             const Hazards& accepted) noexcept
      : source_(source),
        reader_(source.outline.graph),
        device_(device),
        recorded_(recorded),
        accepted_(accepted) {}

  Status check(const Crossings& crossings, bool serial) {
    Outline<Runtime>& outline = source_.outline;
    STREAMGUARD_TRY(check_crossings(outline, crossings));
    const bool may_branch = recorded_.capabilities.branches && Graphs::can_branch(outline.shape.profile);
    if (serial || (source_.is_indivisible() && !may_branch)) STREAMGUARD_TRY(outline.make_chain());
    STREAMGUARD_TRY(reader_.require_sound());
    STREAMGUARD_TRY(check_allocations(outline));
    STREAMGUARD_TRY(outline.for_each_node([&](Node node, NodeKind kind) { return check_node(node, kind); }));
    return source_.is_indivisible() ? keep_all_nodes() : Status{};
  }

  Status check_node(Node node, NodeKind kind) {
    if (kind == NodeKind::copy) return check_copy(node);
    if (kind == NodeKind::memset) return check_fill(node);
    StreamCall<Runtime> call;
    if (kind == NodeKind::host) {
      STREAMGUARD_TRY(Graphs::read_host_call(node, call.callback));
      call.kind = kind;
    }
    if constexpr (!Runtime::events_outlive_streams) {
      typename Runtime::Event handle = nullptr;
      if (kind == NodeKind::event_record || kind == NodeKind::event_wait)
        STREAMGUARD_TRY(Graphs::read_event(node, kind, handle));
      for (std::size_t i = 0; handle && i < source_.events.size(); ++i) {
        if (source_.events[i].handle == handle) call = {kind, {}, {}, source_.events[i].mark};
      }
      if (call.kind == NodeKind::event_record && node != source_.outline.nodes.back()) {
        call.event->hand_out();
        return {};
      }
    }
    if (call) source_.calls.insert({node, std::move(call)});
    return {};
  }

  /// Keeps every node of a graph that cannot be cut, in which no call can replace a node.
  Status keep_all_nodes() {
    source_.calls.clear();
    hand_out(source_.events);
    STREAMGUARD_TRY(PinnedFills<Runtime>::replace_all(source_.outline));
    const Status sound = require_sound_host_nodes(source_.outline.shape.profile, recorded_.capabilities);
    return sound.ok() ? sound : annotate(sound, "this runtime can only run the recording as one graph");
  }

  Status found_pageable(const char* use, const void* address) noexcept {
    recorded_.note_hazard(
        error(Errc::not_replayable,
              "%s pageable host memory at %p, which a replay would use after the call has returned; "
              "use pinned memory that lives as long as the graph",
              use, address),
        "pageable_memory", accepted_.pageable_memory, false);
    return {};
  }

  Status found_other_device(const Status& hazard) noexcept {
    recorded_.note_hazard(hazard, "other_devices", accepted_.other_devices, true);
    return {};
  }

  Status found_allocations(const char* why, bool launches_once) noexcept {
    recorded_.note_hazard({Errc::not_replayable, why}, "allocations", accepted_.allocations, launches_once);
    return {};
  }

  /// A copy or a fill gives the same result on the wrong device, but a kernel does not.
  Status check_crossings(const Outline<Runtime>& outline, const Crossings& crossings) {
    if (crossings.empty()) return {};
    std::unordered_map<Node, Index> index;
    for (Index i = 0; i < outline.nodes.size(); ++i) index.insert({outline.nodes[i], i});
    std::vector<std::vector<Index>> before(outline.nodes.size());
    for (const auto& [from, to] : outline.shape.edges) before[to].push_back(from);

    // A foreign stream's work is what precedes its tip, back to nodes that an earlier crossing has named.
    std::vector<bool> known(outline.nodes.size());
    bool joined = false;
    bool computes = false;
    for (const auto& [node, foreign] : crossings) {
      joined = joined || foreign;
      std::vector<Index> open;
      if (const auto tip = index.find(node); tip != index.end()) open.push_back(tip->second);
      while (!open.empty()) {
        const Index next = open.back();
        open.pop_back();
        if (known[next]) continue;
        known[next] = true;
        if (!foreign) continue;
        const NodeKind kind = outline.shape.nodes[next].kind;
        computes =
            computes || kind == NodeKind::kernel || kind == NodeKind::child || kind == NodeKind::allocation;
        open.insert(open.end(), before[next].begin(), before[next].end());
      }
    }
    Status hazard =
        error(Errc::not_replayable, "it holds work of another device, which a replay would run on device %d",
              device_.value());
    return computes || !joined ? hazard : found_other_device(hazard);
  }

  Status check_allocations(const Outline<Runtime>& outline) {
    if (!outline.shape.profile.has(NodeKind::allocation)) return {};
    std::vector<const void*> taken;
    std::vector<const void*> freed;
    STREAMGUARD_TRY(outline.for_each_node([&](Node node, NodeKind kind) {
      if (kind != NodeKind::allocation) return Status{};
      Allocation allocation;
      STREAMGUARD_TRY(Graphs::read_allocation(node, allocation));
      (allocation.bytes > 0 ? taken : freed).push_back(allocation.address);
      if (allocation.bytes > 0) allocations_.push_back(allocation);
      return Status{};
    }));
    std::sort(taken.begin(), taken.end());
    std::sort(freed.begin(), freed.end());
    if (!Graphs::frees_outside_memory &&
        !std::includes(taken.begin(), taken.end(), freed.begin(), freed.end())) {
      const bool keeps = !std::includes(freed.begin(), freed.end(), taken.begin(), taken.end());
      recorded_.refuse(
          {Errc::not_replayable,
           "it has a stream-ordered free of memory from outside the recording, which crashes this "
           "runtime's launch; free it outside the body, or use a MemoryPool"},
          !keeps);
      return {};
    }
    // The body may have kept an allocation, which exists only if the graph runs.
    if (taken != freed)
      return found_allocations(
          "its stream-ordered allocations and frees do not pair up, so a second launch would fail", true);
    if (recorded_.capabilities.allocations) return {};
    return found_allocations(
        "it has stream-ordered allocations, which this runtime was not shown to replay without leaking or "
        "failing",
        false);
  }

  Status check_copy(Node node) {
    CopyReach copy;
    const Status read = reader_.admit_copy(node, copy);
    if (read.code() == Errc::unsupported) {
      recorded_.note_hazard({Errc::not_replayable, read.text()}, "unknown_copies", accepted_.unknown_copies,
                            false);
      return {};
    }
    STREAMGUARD_TRY(read);
    recorded_.uses.insert(recorded_.uses.end(),
                          {Range::of(copy.to, copy.to_bytes), Range::of(copy.from, copy.from_bytes)});
    MemoryPlace to;
    MemoryPlace from;
    STREAMGUARD_TRY(locate(copy.to, to));
    STREAMGUARD_TRY(locate(copy.from, from));
    if (from.kind == Kind::pageable) return found_pageable("a copy reads", copy.from);
    if (to.kind == Kind::pageable) return found_pageable("a copy writes", copy.to);
    return to.is_on(device_) || from.is_on(device_)
               ? Status{}
               : check_device(to.kind == Kind::device ? to : from, "a copy");
  }

  Status check_fill(Node node) {
    Memset fill;
    MemoryPlace to;
    STREAMGUARD_TRY(Graphs::read_fill(node, fill));
    recorded_.uses.push_back(Range::of(fill.to, fill.count * fill.element_bytes));
    STREAMGUARD_TRY(locate(fill.to, to));
    if (to.kind == Kind::pageable) return found_pageable("a fill writes", fill.to);
    if (to.kind != Kind::pinned || !Graphs::loses_pinned_fills()) return check_device(to, "a fill");
    bool linear = false;
    STREAMGUARD_TRY(reader_.is_linear_fill(node, linear));
    if (!linear) {
      return error(Errc::not_replayable,
                   "this runtime would not replay the 2D or 3D fill of pinned memory at %p; fill each row",
                   fill.to);
    }
    source_.calls.insert({node, {NodeKind::memset, {}, fill}});
    return {};
  }

  Status check_device(MemoryPlace place, const char* work) noexcept {
    if (Runtime::captures_span_devices || place.kind != Kind::device || place.is_on(device_)) return {};
    return found_other_device(error(Errc::not_replayable,
                                    "%s is work of device %d, which a replay would run on device %d", work,
                                    place.device, device_.value()));
  }

  /// A symbol, an array and the graph's own allocations, which do not exist yet, are on the graph's device.
  Status locate(const void* address, MemoryPlace& place) const noexcept {
    const auto holds = [address](const Allocation& block) {
      return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(block.address) <
             block.bytes;
    };
    place = {Kind::device, device_.value()};
    if (!address || std::any_of(allocations_.begin(), allocations_.end(), holds)) return {};
    return Runtime::locate(address, place);
  }

  NativeSource<Runtime>& source_;
  typename Graphs::Reader reader_;
  const DeviceId device_;
  RecordedWork<Runtime>& recorded_;
  const Hazards& accepted_;
  std::vector<Allocation> allocations_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
