#pragma once

// What a command does, and how each kind is checked and compared.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

#include "streamguard/core/detail/lazy.hpp"
#include "streamguard/core/detail/one_of.hpp"
#include "streamguard/graph/detail/recorded_work.hpp"
#include "streamguard/graph/graph_key.hpp"
#include "streamguard/stream/kernel.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

struct Nothing {
  friend bool operator==(Nothing, Nothing) noexcept { return true; }
};

/// The entry or the exit of a nested buffer. The boundary becomes a node only if it has several edges to
/// gather.
struct NestBoundary {
  std::shared_ptr<const Resources> attached;  ///< The objects attached to the nested buffer.

  static NestBoundary keeping(const Resources& resources) {
    return {std::shared_ptr<const Resources>{resources.empty() ? nullptr : new Resources{resources}}};
  }
  [[nodiscard]] bool keeps(const Resources& resources) const noexcept {
    return attached ? *attached == resources : resources.empty();
  }
  friend bool operator==(const NestBoundary& a, const NestBoundary& b) noexcept {
    return a.attached && b.attached ? *a.attached == *b.attached : a.attached == b.attached;
  }
};

template <class Runtime, bool Records>
struct EventUse {
  typename Runtime::Event event;
  SharedMark<Runtime> mark{};  ///< The mark is null for a timer.

  friend bool operator==(const EventUse& a, const EventUse& b) noexcept {
    return a.event == b.event && a.mark == b.mark;
  }
};

template <class Runtime>
struct Trace {
  struct Content {
    SharedWork<Runtime> recorded;
    Resources resources;  ///< The recording's resources, and what was attached to its Graph.
    std::optional<GraphKey> key;
    Lazy<std::vector<std::uintptr_t>> addresses{};  ///< What the nodes may name, once a rebind has asked.
  };
  std::shared_ptr<const Content> content;
  friend bool operator==(const Trace& a, const Trace& b) noexcept { return a.content == b.content; }
};

/// The head of a Case or a loop. The steps of its bodies follow the head. The bodies of a While are the
/// condition and the loop body.
struct Control {
  enum class Form { case_of_index, case_of_bool, while_loop, repeat };

  Form form;
  const void* selector;
  std::size_t count;           ///< The number of iterations of a repeat.
  std::vector<Index> lengths;  ///< The length of each body, in steps.

  [[nodiscard]] std::size_t selector_bytes() const noexcept {
    if (form == Form::repeat) return 0;
    return form == Form::case_of_index ? sizeof(std::int32_t) : sizeof(bool);
  }
  [[nodiscard]] bool has_shape_of(const Control& other) const {
    return form == other.form && lengths == other.lengths;
  }
  friend bool operator==(const Control& a, const Control& b) {
    return a.selector == b.selector && a.count == b.count && a.has_shape_of(b);
  }
};

inline bool operator==(const Copy& a, const Copy& b) noexcept {
  return a.to == b.to && a.from == b.from && a.bytes == b.bytes;
}
inline bool operator==(const Memset& a, const Memset& b) noexcept {
  return a.to == b.to && a.pattern == b.pattern && a.element_bytes == b.element_bytes && a.count == b.count;
}
inline bool operator==(const HostCall& a, const HostCall& b) noexcept {
  return a.function == b.function && a.data == b.data;
}

// The runtimes refuse such copies and fills as nodes, so empty nodes keep their place in the order.
inline bool does_nothing(const Copy& copy) noexcept { return copy.bytes == 0 || copy.to == copy.from; }
inline bool does_nothing(const Memset& memset) noexcept { return memset.count == 0; }

template <class Runtime>
struct Operation {
  using Record = EventUse<Runtime, true>;
  using Wait = EventUse<Runtime, false>;

  OneOf<Nothing, NestBoundary, KernelState, Copy, Memset, HostCall, Record, Wait, Trace<Runtime>, Control>
      work;
  std::optional<int> priority{};  ///< The priority, which is set only where the runtime can apply it.
  /// The buffers that the user has declared for this operation, or null.
  std::shared_ptr<const std::vector<Range>> declared{};

  template <class Work>
  [[nodiscard]] const Work* as() const noexcept {
    return work.template get_if<Work>();
  }

  [[nodiscard]] NodeKind node_kind() const noexcept {
    return work.visit([](const auto& each) { return kind_of(each); });
  }

  /// Returns the objects that the operation keeps alive, or null.
  [[nodiscard]] const Resources* resources() const noexcept {
    if (const auto* boundary = as<NestBoundary>()) return boundary->attached.get();
    const auto* trace = as<Trace<Runtime>>();
    return trace && !trace->content->resources.empty() ? &trace->content->resources : nullptr;
  }

  /// Adds the Events that the operation records or waits for.
  void list_events(OutsideEvents<Runtime>& events) const {
    if (const auto* use = as<Record>(); use && use->mark) events.push_back({use->event, use->mark, true});
    if (const auto* use = as<Wait>()) events.push_back({use->event, use->mark, false});
    if (!recorded()) return;
    for (const auto& part : recorded()->parts) {
      if (part.source) events.insert(events.end(), part.source->events.begin(), part.source->events.end());
    }
  }

  /// Returns the recording of a trace, or null for any other operation.
  [[nodiscard]] const RecordedWork<Runtime>* recorded() const noexcept {
    const auto* trace = as<Trace<Runtime>>();
    return trace ? trace->content->recorded.get() : nullptr;
  }

  Status validate() const noexcept {
    return work.visit([](const auto& each) { return validate(each); });
  }

  template <class Work>
  static Status validate(const Work&) noexcept {
    return {};
  }

  static Status validate(const KernelState& kernel) noexcept { return kernel.validate<Runtime>(); }

  static Status validate(const Control& control) noexcept {
    const std::size_t bytes = control.selector_bytes();
    if (bytes == 0 || (control.selector && reinterpret_cast<std::uintptr_t>(control.selector) % bytes == 0))
      return {};
    return error(Errc::invalid_argument, "the index or predicate at %p is null or misaligned",
                 control.selector);
  }

  static Status validate(const HostCall& call) noexcept {
    return call.function ? Status{} : Status{Errc::invalid_argument, "the host callback is null"};
  }

  static Status validate(const Copy& copy) noexcept {
    if (copy.bytes == 0) return {};
    if (!copy.to || !copy.from)
      return error(Errc::invalid_argument, "a copy of %zu bytes has a null pointer", copy.bytes);
    const auto to = reinterpret_cast<std::uintptr_t>(copy.to);
    const auto from = reinterpret_cast<std::uintptr_t>(copy.from);
    if (to == from || (to < from ? from - to : to - from) >= copy.bytes) return {};
    return error(Errc::invalid_argument, "the %zu bytes at %p and at %p overlap", copy.bytes, copy.to,
                 copy.from);
  }

  static Status validate(const Memset& memset) noexcept { return validate_fill<Runtime>(memset); }

 private:
  static NodeKind kind_of(Nothing /*work*/) noexcept { return NodeKind::empty; }
  static NodeKind kind_of(const NestBoundary& /*work*/) noexcept { return NodeKind::empty; }
  static NodeKind kind_of(const KernelState& /*work*/) noexcept { return NodeKind::kernel; }
  static NodeKind kind_of(const Copy& copy) noexcept {
    return does_nothing(copy) ? NodeKind::empty : NodeKind::copy;
  }
  static NodeKind kind_of(const Memset& fill) noexcept {
    return does_nothing(fill) ? NodeKind::empty : NodeKind::memset;
  }
  static NodeKind kind_of(HostCall /*work*/) noexcept { return NodeKind::host; }
  static NodeKind kind_of(const Record& /*work*/) noexcept { return NodeKind::event_record; }
  static NodeKind kind_of(const Wait& /*work*/) noexcept { return NodeKind::event_wait; }
  static NodeKind kind_of(const Trace<Runtime>& /*work*/) noexcept { return NodeKind::child; }
  static NodeKind kind_of(const Control& /*work*/) noexcept { return NodeKind::conditional; }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
