#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "streamguard/command_buffer/detail/operation.hpp"
#include "streamguard/graph/detail/layout.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Where a step of a program went. A step in a condition or an unrolled loop has several sites.
template <class Runtime>
struct Site {
  Index step = 0;
  Index piece = no_index;
  Instance<Runtime>* instance = nullptr;
  typename Runtime::Node node = nullptr;  ///< The node, or null for a trace that is the whole piece.
  /// For a Control, this is the handle of its conditional node, or the pinned word that the host reads.
  std::uint64_t target = 0;
  bool native = false;  ///< Whether `target` is the handle of a conditional node.
  /// Whether both ends of a copy were the device's own memory. That memory may be freed by now.
  bool on_device = false;
  bool after_callback = false;  ///< Whether a host callback may write what the step reads.
};

/// Changes the executable graphs of a buffer in place, where that was shown to take effect. The device must
/// be current, and the thread must be in relaxed mode.
template <class Runtime>
class Sites {
 public:
  using Op = Operation<Runtime>;
  using Graphs = typename Runtime::Graphs;

  Sites() = default;
  Sites(std::vector<Site<Runtime>> sites, std::size_t steps, const GraphCapabilities& granted,
        DeviceId device)
      : sites_(std::move(sites)), first_(steps + 1), granted_(granted), device_(device) {
    const auto by_step = [](const auto& a, const auto& b) { return a.step < b.step; };
    if (!std::is_sorted(sites_.begin(), sites_.end(), by_step))
      std::sort(sites_.begin(), sites_.end(), by_step);
    for (const auto& site : sites_) ++first_[site.step + 1];
    for (std::size_t i = 0; i < steps; ++i) first_[i + 1] += first_[i];
  }

  /// Locates an address so that the caller can choose a faster method. After an error, which is reported, the
  /// result is pageable memory, which rules that method out.
  static MemoryPlace place_of(const void* address) noexcept {
    MemoryPlace place;
    const Status status = Runtime::locate(address, place);
    report<Runtime>(status);
    return status.ok() ? place : MemoryPlace{};
  }

  static bool is_on_device(const Copy& copy, DeviceId device) noexcept {
    return place_of(copy.to).is_on(device) && place_of(copy.from).is_on(device);
  }

  static bool reads_pageable(const Op& operation) noexcept {
    return operation.node_kind() == NodeKind::copy &&
           place_of(operation.template as<Copy>()->from).kind == MemoryPlace::Kind::pageable;
  }

  static Selector selector_of(const Control& control, std::uint64_t handle) noexcept {
    const std::size_t last = control.form == Control::Form::while_loop ? 1 : control.lengths.size() - 1;
    return {control.selector, control.form != Control::Form::case_of_index, static_cast<std::uint32_t>(last),
            handle};
  }

  static Status require_readable(const Control& control, DeviceId device) noexcept {
    MemoryPlace place;
    STREAMGUARD_TRY(Runtime::locate(control.selector, place));
    if (place.kind == MemoryPlace::Kind::device && !place.is_on(device)) {
      return error(Errc::wrong_device, "the index or predicate at %p is not on device %d", control.selector,
                   device.value());
    }
    if (place.kind != MemoryPlace::Kind::pageable) return {};
    return error(Errc::invalid_argument, "the index or predicate at %p is not in device or pinned memory",
                 control.selector);
  }

  /// Returns the cost of a change in node updates, or nothing if the buffer has to be rebuilt.
  [[nodiscard]] std::optional<std::size_t> cost(Index step, const Op& before, const Op& after,
                                                bool prioritized) const {
    if (before.priority != after.priority || before.node_kind() != after.node_kind()) return std::nullopt;
    if (after.node_kind() == NodeKind::empty || before.work == after.work) return 0;
    const auto* recorded = after.recorded();
    if (recorded && (prioritized || after.priority)) return std::nullopt;
    const auto* control = after.template as<Control>();
    if (control && (control->form == Control::Form::repeat || !require_readable(*control, device_).ok()))
      return std::nullopt;
    for (Index i = first_[step]; i < first_[step + 1]; ++i) {
      if (sites_[i].piece == no_index || !can_patch(sites_[i], before, after)) return std::nullopt;
    }
    return (first_[step + 1] - first_[step]) * (recorded ? recorded->profile().nodes : 1);
  }

  /// `retired` is needed for a trace.
  Status patch(Index step, const Op& before, const Op& after, Instance<Runtime>* retired) const {
    if (after.node_kind() == NodeKind::empty || before.work == after.work) return {};
    for (Index i = first_[step]; i < first_[step + 1]; ++i)
      STREAMGUARD_TRY(patch(sites_[i], before, after, retired));
    return {};
  }

 private:
  [[nodiscard]] bool can_patch(const Site<Runtime>& site, const Op& before, const Op& after) const {
    switch (after.node_kind()) {
      case NodeKind::kernel: {
        const KernelState& a = *before.template as<KernelState>();
        const KernelState& b = *after.template as<KernelState>();
        return granted_.kernel_updates &&
               (a.form == KernelState::Form::packed) == (b.form == KernelState::Form::packed) &&
               (Graphs::can_change_kernel() || (a.function == b.function && a.bytes == b.bytes));
      }
      case NodeKind::copy:
        if (site.after_callback && reads_pageable(after)) return false;
        return granted_.copy_updates || (site.on_device && is_on_device(*after.template as<Copy>(), device_));
      case NodeKind::memset: {
        bool lost = false;
        return granted_.fill_updates && is_lost_fill<Runtime>(*after.template as<Memset>(), lost).ok() &&
               !lost;
      }
      case NodeKind::conditional:
        return site.native ? granted_.kernel_updates : granted_.copy_updates;
      case NodeKind::child:
        return can_swap(site, before.recorded()->whole(), after.recorded()->whole()) &&
               after.recorded()->parts.front().source->calls.empty();
      default:
        return false;
    }
  }

  [[nodiscard]] bool can_swap(const Site<Runtime>& site, const Outline<Runtime>* before,
                              const Outline<Runtime>* after) const {
    if (!before || !after) return false;
    if (site.node) return granted_.child_updates && can_update(*before, *after);
    // A trace that is a whole piece can be replaced by any graph that needs no other plan.
    const GraphProfile& profile = after->shape.profile;
    return Layout<Runtime>::stands(profile, granted_) && !profile.has(NodeKind::event_record) &&
           !profile.has(NodeKind::host);
  }

  static bool can_update(const Outline<Runtime>& before, const Outline<Runtime>& after) {
    const auto can = [](const Outline<Runtime>& outline) {
      bool updatable = false;
      return Graphs::can_update(outline.graph, outline.shape.profile, updatable).ok() && updatable;
    };
    return before == after && can(before) && can(after);
  }

  Status patch(const Site<Runtime>& site, const Op& before, const Op& after,
               Instance<Runtime>* retired) const {
    const auto exec = site.instance->pieces[site.piece].exec.get();
    if (const auto* kernel = after.template as<KernelState>()) {
      const bool same = kernel->function == before.template as<KernelState>()->function;
      return kernel->template with_call<Runtime>(
          [&](const KernelCall& call) { return Graphs::update(exec, site.node, call, same); });
    }
    if (const auto* copy = after.template as<Copy>()) return Graphs::update(exec, site.node, *copy);
    if (const auto* fill = after.template as<Memset>()) return Graphs::update(exec, site.node, *fill);
    if (const auto* control = after.template as<Control>()) {
      if constexpr (Graphs::has_conditional_nodes) {
        if (site.native) return Graphs::update(exec, site.node, selector_of(*control, site.target));
      }
      return Graphs::update(
          exec, site.node,
          Readback{{reinterpret_cast<void*>(site.target), control->selector, control->selector_bytes()}});
    }
    const SharedSource<Runtime>& source = after.recorded()->parts.front().source;
    if (site.node) return Graphs::update_child(exec, site.node, source->outline.graph);
    return swap_piece(site.instance->pieces[site.piece], source, *before.recorded()->whole(), *retired);
  }

  Status swap_piece(typename Instance<Runtime>::Piece& piece, const SharedSource<Runtime>& source,
                    const Outline<Runtime>& before, Instance<Runtime>& retired) const {
    const Outline<Runtime>& outline = source->outline;
    auto& next = retired.pieces.emplace_back();
    next = {source, outline.graph, outline.shape.profile};
    if (granted_.recording_updates && can_update(before, outline)) {
      STREAMGUARD_TRY(Graphs::update(piece.exec.get(), next.graph));
      next.exec = std::move(piece.exec);
      next.original = piece.original ? piece.original : piece.owner;
    } else {
      STREAMGUARD_TRY(next.instantiate(device_, false));
    }
    std::swap(piece, next);
    return {};
  }

  std::vector<Site<Runtime>> sites_;
  std::vector<Index> first_;  ///< The sites of step `i` are from `first_[i]` up to `first_[i + 1]`.
  GraphCapabilities granted_;
  DeviceId device_{-1};
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
