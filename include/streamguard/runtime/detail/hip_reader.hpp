#pragma once

#include <cstddef>
#include <cstring>
#include <optional>

#include "streamguard/runtime/detail/hip_cooperative.hpp"
#include "streamguard/runtime/detail/hip_nodes.hpp"
#include "streamguard/runtime/detail/hip_printout.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Reads what the nodes of one graph do, in whichever way this HIP tells.
class HipReader {
 public:
  using Node = Hip::Node;
  using Place = HipNodes::Place;

  explicit HipReader(Hip::NativeGraph graph) noexcept : graph_(graph) {}

  Status admit_copy(Node node, CopyReach& reach) {
    Copy copy;
    bool linear = false;
    int type = 0;
    STREAMGUARD_TRY(read_copy(node, copy, linear));
    STREAMGUARD_TRY(HipNodes::require_ordered(copy, Errc::not_replayable));
    STREAMGUARD_TRY(HipNodes::type_of(node, type));
    reach = {copy.to, copy.from, copy.bytes, copy.bytes};
    if (!copy.to || !copy.from || HipNodes::is_old_linear_copy(type)) return {};
    hipMemcpy3DParms params{};
    STREAMGUARD_TRY(HipNodes::read(node, params));
    if (is_of_1d_call(params, copy)) return {};
    reach = CopyReach::of(params);
    return admit_pitched(node, params);
  }

  Status require_sound() {
    if (!Hip::quirks().node_ids_race) return {};
    STREAMGUARD_TRY(print());
    if (!printout_->repeats_an_id()) return {};
    return {
        Errc::unavailable,
        "HIP gave two nodes one id while another thread built a graph, and would lose nodes; build it again"};
  }

  /// Whether the parameters of the graph's kernels and fills say all that HIP tells about them.
  Status has_plain_nodes(bool& plain) {
    if (!plain_) {
      Details hidden;
      STREAMGUARD_TRY(print());
      STREAMGUARD_TRY(printout_->read_hidden(graph_, hidden, plain));
      plain_ = plain && hidden.empty();
    }
    plain = *plain_;
    return {};
  }

  Status describe_copy(Node node, Copy& copy, Details& details) {
    bool linear = false;
    STREAMGUARD_TRY(read_copy(node, copy, linear));
    const bool has_ends = copy.to && copy.from;
    if (linear && !has_ends)
      return {Errc::unsupported, "HIP does not tell which symbol one of its copies uses"};
    if (Hip::quirks().old_node_types && linear) return {};
    hipMemcpy3DParms params{};
    STREAMGUARD_TRY(HipNodes::read(node, params));
    if (linear && is_of_1d_call(params, copy)) return {};
    if ((!copy.to && !params.dstArray) || (!copy.from && !params.srcArray)) return untold();
    add_copy_details(params, details);
    return {};
  }

  Status describe_fill(Node node, Memset& fill, Details& details) {
    hipMemsetParams params{};
    STREAMGUARD_TRY(HipNodes::read(node, params));
    fill = memset_of(params);
    bool linear = false;
    STREAMGUARD_TRY(is_linear_fill(node, linear));
    if (!linear) details.insert(details.end(), {params.width, params.height, params.pitch});
    has_deep_fills_ = has_deep_fills_ || !linear;
    return {};
  }

  /// Only a module launch can have a partial last block.
  Status describe_rest(bool has_module_kernels, Details& details) {
    if (!has_deep_fills_ && (!has_module_kernels || Hip::quirks().captures_drop_partial_blocks)) return {};
    bool told = false;
    STREAMGUARD_TRY(print());
    STREAMGUARD_TRY(printout_->read_hidden(graph_, details, told));
    // HIP 5.2 draws nothing, and captures no fill of several slices.
    if (told || Hip::quirks().old_node_types) return {};
    return {Errc::unsupported, "HIP does not tell whether it has a partial last block or a 3D fill"};
  }

  Status is_linear_fill(Node node, bool& linear) {
    hipMemsetParams params{};
    STREAMGUARD_TRY(HipNodes::read(node, params));
    linear = HipNodes::is_one_row(params);
    const bool may_have_slices = params.pitch > 0 && !Hip::quirks().old_node_types;
    return linear && may_have_slices ? has_plain_nodes(linear) : Status{};
  }

  Status add_copy_of(Node& node, const Place& at, Node original, NodeKind kind) {
    bool plain = false;
    STREAMGUARD_TRY(has_plain_nodes(plain));
    if (!plain)
      return {Errc::unsupported, "it has a partial block, a 3D fill or a node that HIP does not describe"};
    hipEvent_t event = nullptr;
    HostCall call;
    switch (kind) {
      case NodeKind::kernel:
        STREAMGUARD_TRY(HipCooperativeLaunch::refuse(original));
        return add_again<hipKernelNodeParams>(node, at, original);
      case NodeKind::memset:
        return add_again<hipMemsetParams>(node, at, original);
      case NodeKind::copy:
        return add_copy_again(node, at, original);
      case NodeKind::host:
        STREAMGUARD_TRY(HipNodes::read_host_call(original, call));
        return HipNodes::add(node, at, call);
      case NodeKind::event_record:
        STREAMGUARD_TRY(HipNodes::read_event(original, kind, event));
        return HipNodes::add_event_record(node, at, event);
      case NodeKind::event_wait:
        STREAMGUARD_TRY(HipNodes::read_event(original, kind, event));
        return HipNodes::add_event_wait(node, at, event);
      case NodeKind::empty:
        return HipNodes::add_empty(node, at);
      default:
        return {Errc::unsupported, "it has a kind of node that cannot be copied"};
    }
  }

 private:
  /// A node that a 1D call made has no such parameters, or no pitch. Before HIP 7 it gives uninitialised
  /// bytes, among which one of its addresses may happen to be.
  static bool is_of_1d_call(const hipMemcpy3DParms& params, const Copy& copy) noexcept {
    return params.dstPtr.ptr != copy.to || params.srcPtr.ptr != copy.from ||
           params.extent.width != copy.bytes || params.dstPtr.pitch == 0;
  }

  Status print() {
    if (printout_) return {};
    HipPrintout printout;
    STREAMGUARD_TRY(printout.read(graph_));
    printout_ = std::move(printout);
    return {};
  }

  /// A pitched node trusts its stated kind of copy, whereas the direct call inspects the memory. With "device
  /// to device" and other memory, 6.4 drops the copy and 7.2 the whole graph. If the copy is within another
  /// GPU, 7.2 crashes.
  static Status admit_pitched(Node node, hipMemcpy3DParms params) noexcept {
    int own = 0;
    MemoryPlace to;
    MemoryPlace from;
    STREAMGUARD_TRY(Hip::current_device(own));
    STREAMGUARD_TRY(Hip::locate(params.dstPtr.ptr, to));
    STREAMGUARD_TRY(Hip::locate(params.srcPtr.ptr, from));
    if (to.kind == MemoryPlace::Kind::device && from.kind == to.kind) {
      if (to.device == own || from.device == own) return {};
      return error(Errc::not_replayable, "a 2D or 3D copy is work of device %d, not of device %d", to.device,
                   own);
    }
    // Pageable memory may also be the graph's own allocation, which does not exist yet.
    const bool unknown = to.kind == MemoryPlace::Kind::pageable || from.kind == MemoryPlace::Kind::pageable;
    if (unknown || params.kind == hipMemcpyDefault || !Hip::quirks().pitched_copies_trust_kind) return {};
    params.kind = hipMemcpyDefault;
    return Hip::check(hipGraphMemcpyNodeSetParams(node, &params), "hipGraphMemcpyNodeSetParams", node);
  }

  template <class Params>
  static Status add_again(Node& node, const Place& at, Node original) noexcept {
    Params params{};
    STREAMGUARD_TRY(HipNodes::read(original, params));
    return HipNodes::add(node, at, params);
  }

  Status add_copy_again(Node& node, const Place& at, Node original) {
    Copy copy;
    bool linear = false;
    STREAMGUARD_TRY(read_copy(original, copy, linear));
    if (!copy.to || !copy.from) return {Errc::unsupported, "it copies to or from a symbol or an array"};
    if (!linear) return add_again<hipMemcpy3DParms>(node, at, original);
    return copy.bytes == 0 ? HipNodes::add_empty(node, at) : HipNodes::add(node, at, copy);
  }

  Status read_copy(Node node, Copy& copy, bool& linear) {
    int type = 0;
    STREAMGUARD_TRY(HipNodes::type_of(node, type));
    linear = HipNodes::is_old_linear_copy(type);
    if (linear) return read_old_linear_copy(node, copy);
    if (Hip::quirks().copies_hide_parameters && !Hip::quirks().old_node_types) {
      STREAMGUARD_TRY(print());
      const auto* printed = printout_->find_copy(node);
      if (!printed) return untold();
      copy = printed->copy;
      linear = printed->linear;
      return {};
    }
    hipMemcpy3DParms p{};
    STREAMGUARD_TRY(HipNodes::read(node, p));
    copy = {p.dstPtr.ptr, p.srcPtr.ptr, p.extent.width};
    linear = is_linear_copy(p);
    return {};
  }

  // This HIP has no drawing, and no call that reads such a node. The node holds the target, the source and
  // the size side by side, as a Copy does; a probe node with known values shows their offset.
  STREAMGUARD_COLD Status read_old_linear_copy(Node node, Copy& copy) noexcept {
    constexpr std::size_t farthest = 256;
    if (old_copy_offset_ == 0) {
      char ends[2] = {};
      const Copy known{&ends[0], &ends[1], 1};
      Hip::NativeGraph scratch = nullptr;
      Node probe = nullptr;
      STREAMGUARD_TRY(HipNodes::create_graph(scratch));
      Status status = HipNodes::add(probe, {scratch}, known);
      for (std::size_t at = 8; status.ok() && old_copy_offset_ == 0 && at < farthest; at += 8) {
        if (std::memcmp(reinterpret_cast<const char*>(probe) + at, &known, sizeof known) == 0)
          old_copy_offset_ = at;
      }
      keep_first(status, HipNodes::destroy_graph(scratch));
      STREAMGUARD_TRY(status);
    }
    if (old_copy_offset_ == 0) return untold();
    std::memcpy(&copy, reinterpret_cast<const char*>(node) + old_copy_offset_, sizeof copy);
    return {};
  }

  static Status untold() noexcept {
    return {Errc::unsupported, "HIP does not tell what one of its copies copies"};
  }

  Hip::NativeGraph graph_;
  std::optional<HipPrintout> printout_;
  std::optional<bool> plain_;
  bool has_deep_fills_ = false;
  std::size_t old_copy_offset_ = 0;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
