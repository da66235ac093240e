#pragma once

#include <cstdint>

#include "streamguard/runtime/detail/graph_types.hpp"
#include "streamguard/runtime/graph_capabilities.hpp"
#include "streamguard/stream/detail/mark.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Calls in place of nodes]
// Three kinds of node cannot be trusted on HIP. A launch makes the plain call in their place, on the stream
// of their lane.
//   A host node, without the capability `host_nodes`.
//   A fill of pinned memory, where the runtime makes that when the graph is instantiated and in no launch.
//   A wait for an Event, which would read the event's stream. See Note [Knowing when work is done].
// Each call cuts a chain in two, which takes another executable graph. The node that records an Event is
// sound, and only fails to raise the Event's count in pinned memory. So a call replaces that node where it is
// the last node, and elsewhere the event is handed out. A graph that the runtime runs as it is keeps these
// nodes, or is refused.

/// Work of a graph that is queued by a call on a stream.
template <class Runtime>
struct StreamCall {
  /// The kind of the node that the call replaces, or `empty` if there is no call.
  NodeKind kind = NodeKind::empty;
  HostCall callback{};
  Memset fill{};
  SharedMark<Runtime> event{};

  explicit operator bool() const noexcept { return kind != NodeKind::empty; }

  /// Returns whether the call has to replace its node.
  [[nodiscard]] bool is_needed(const GraphCapabilities& granted) const noexcept {
    if (kind == NodeKind::host) return !granted.host_nodes;
    return kind == NodeKind::memset || (event && !Runtime::events_outlive_streams);
  }

  /// This object has to last until the work is done. The device must be current.
  Status queue(StreamRef<Runtime> stream) const noexcept {
    if (kind == NodeKind::memset) return Runtime::fill_async(fill, stream.handle);
    if (kind == NodeKind::event_wait) return event->precede(stream);
    if (kind == NodeKind::host) {
      return relaxed<Runtime>([&] {
        return Runtime::template add_callback<call_back>(stream.handle, const_cast<HostCall*>(&callback));
      });
    }
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(stream.identify(identity));
    return event->place(stream, identity);
  }

 private:
  static void call_back(void* data) noexcept {
    const HostCall call = *static_cast<const HostCall*>(data);
    call.function(call.data);
  }
};

/// Sets `lost` to whether the runtime would lose a node that makes this fill. The device must be current.
template <class Runtime>
Status is_lost_fill(const Memset& fill, bool& lost) noexcept {
  MemoryPlace place;
  if (Runtime::Graphs::loses_pinned_fills() && fill.count > 0)
    STREAMGUARD_TRY(Runtime::locate(fill.to, place));
  lost = place.kind == MemoryPlace::Kind::pinned;
  return {};
}

/// Refuses a host node in a graph that cannot be cut, or that the library does not launch.
inline Status require_sound_host_nodes(const GraphProfile& profile,
                                       const GraphCapabilities& granted) noexcept {
  if (granted.host_nodes || !profile.has(NodeKind::host)) return {};
  return {Errc::unsupported,
          "it has a host callback or a fill of pinned memory that needs a host node, and without the "
          "capability host_nodes one may see stale memory or run out of turn"};
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
