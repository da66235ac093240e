#pragma once

#include <utility>
#include <vector>

#include "streamguard/graph/detail/outline.hpp"
#include "streamguard/graph/detail/stream_call.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Calls on a stream that do what a launch of a graph would do, and need no executable graph. See
/// Note [Running ahead]. The device must be current.
template <class Runtime>
class NodeCalls {
 public:
  using Graphs = typename Runtime::Graphs;
  using Event = typename Runtime::Event;

  /// Reads the graph, less any record of `left_out`. The graph has to outlive this object. Fails with
  /// `unsupported` if some call might differ from its node, or might block. The thread must be in relaxed
  /// mode.
  Status read(typename Runtime::NativeGraph graph, Event left_out) {
    if (is_read_) return {};
    Outline<Runtime> outline;
    Reader reader{graph};
    std::vector<Call> calls;
    Details untold;
    bool has_module_kernels = false;
    STREAMGUARD_TRY(outline.read(graph));
    STREAMGUARD_TRY(outline.for_each_node([&](Node node, NodeKind kind) {
      if (kind == NodeKind::empty) return Status{};
      Call call{kind};
      STREAMGUARD_TRY(read_node(node, reader, call, untold));
      has_module_kernels = has_module_kernels || call.kernel.module;
      if (!call.event || call.event != left_out) calls.push_back(std::move(call));
      return Status{};
    }));
    STREAMGUARD_TRY(reader.describe_rest(has_module_kernels, untold));
    if (!untold.empty()) return {Errc::unsupported, "it has a partial block, or a 2D or 3D copy or fill"};
    calls_ = std::move(calls);
    is_read_ = true;
    return {};
  }

  /// This object has to last until the work is done.
  STREAMGUARD_NOINLINE Status queue(StreamRef<Runtime> stream) const noexcept {
    for (const Call& call : calls_) STREAMGUARD_TRY(queue(call, stream));
    return {};
  }

 private:
  using Node = typename Runtime::Node;
  using Reader = typename Graphs::Reader;

  struct Call {
    NodeKind kind;
    KernelCall kernel{};
    Copy copy{};
    Event event = nullptr;
    StreamCall<Runtime> other{kind};  ///< A fill or a host callback.
  };

  static Status read_node(Node node, Reader& reader, Call& call, Details& untold) {
    switch (call.kind) {
      case NodeKind::kernel:
        if constexpr (Graphs::execs_are_costly) STREAMGUARD_TRY(Graphs::refuse_cooperative(node));
        STREAMGUARD_TRY(Graphs::read_kernel(node, call.kernel, untold));
        return Graphs::is_module_function(call.kernel.function, call.kernel.module);
      case NodeKind::copy:
        STREAMGUARD_TRY(reader.describe_copy(node, call.copy, untold));
        return untold.empty() ? require_asynchronous(call.copy) : Status{};
      case NodeKind::memset:
        return reader.describe_fill(node, call.other.fill, untold);
      case NodeKind::host:
        return Graphs::read_host_call(node, call.other.callback);
      case NodeKind::event_record:
        return Graphs::read_event(node, call.kind, call.event);
      default:
        return {Errc::unsupported,
                "it has a stream-ordered allocation, or another node that no call replaces"};
    }
  }

  static Status require_asynchronous(const Copy& copy) noexcept {
    using Kind = MemoryPlace::Kind;
    MemoryPlace to;
    MemoryPlace from;
    STREAMGUARD_TRY(Runtime::locate(copy.to, to));
    STREAMGUARD_TRY(Runtime::locate(copy.from, from));
    const bool has_pageable_end = to.kind == Kind::pageable || from.kind == Kind::pageable;
    if (!has_pageable_end && (to.kind == Kind::device || from.kind == Kind::device)) return {};
    return {Errc::unsupported, "it copies pageable memory, or from host to host"};
  }

  static Status queue(const Call& call, StreamRef<Runtime> stream) noexcept {
    if (call.kind == NodeKind::kernel) return Graphs::launch_kernel(stream.handle, call.kernel);
    if (call.kind == NodeKind::copy)
      return Runtime::copy_async(call.copy.to, call.copy.from, call.copy.bytes, stream.handle);
    return call.event ? Runtime::record_event(call.event, stream.handle) : call.other.queue(stream);
  }

  std::vector<Call> calls_;
  bool is_read_ = false;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
