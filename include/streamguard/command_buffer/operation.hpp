#pragma once

// What a command does, and how each kind is checked and compared.

#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>

#include "streamguard/core/one_of.hpp"
#include "streamguard/graph/graph_key.hpp"
#include "streamguard/graph/kernel.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

struct Nothing {
  friend bool operator==(Nothing, Nothing) noexcept { return true; }
};

/// The entry or the exit of a nested buffer. It becomes a node only if it has several edges to gather.
struct Glue {
  std::shared_ptr<const Resources> attached;  ///< The nested buffer's.

  static Glue keeping(const Resources& resources) {
    return {std::shared_ptr<const Resources>{resources.empty() ? nullptr : new Resources{resources}}};
  }
  [[nodiscard]] bool keeps(const Resources& resources) const noexcept {
    return attached ? *attached == resources : resources.empty();
  }
  friend bool operator==(const Glue& a, const Glue& b) noexcept {
    return a.attached && b.attached ? *a.attached == *b.attached : a.attached == b.attached;
  }
};

template <class Runtime, bool Records>
struct EventUse {
  typename Runtime::Event event;
  friend bool operator==(EventUse a, EventUse b) noexcept { return a.event == b.event; }
};

template <class Runtime>
struct Trace {
  struct Content {
    Blueprint<Runtime> blueprint;
    std::optional<GraphKey> key;
  };
  std::shared_ptr<const Content> content;
  friend bool operator==(const Trace& a, const Trace& b) noexcept { return a.content == b.content; }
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

// The runtimes refuse these as nodes, so empty nodes keep their place in the order.
inline bool does_nothing(const Copy& copy) noexcept { return copy.bytes == 0 || copy.to == copy.from; }
inline bool does_nothing(const Memset& memset) noexcept { return memset.count == 0; }

template <class Runtime>
struct Operation {
  using Graphs = typename Runtime::Graphs;
  using Record = EventUse<Runtime, true>;
  using Wait = EventUse<Runtime, false>;

  OneOf<Nothing, Glue, KernelState, Copy, Memset, HostCall, Record, Wait, Trace<Runtime>> work;
  std::optional<int> priority;  ///< Set only where the runtime can apply it.

  template <class Work>
  [[nodiscard]] const Work* as() const noexcept {
    return work.template get_if<Work>();
  }

  [[nodiscard]] NodeKind node_kind() const noexcept {
    if (as<KernelState>()) return NodeKind::kernel;
    if (const auto* copy = as<Copy>()) return does_nothing(*copy) ? NodeKind::empty : NodeKind::copy;
    if (const auto* memset = as<Memset>()) return does_nothing(*memset) ? NodeKind::empty : NodeKind::memset;
    if (as<HostCall>()) return NodeKind::host;
    if (as<Record>()) return NodeKind::event_record;
    if (as<Wait>()) return NodeKind::event_wait;
    return as<Trace<Runtime>>() ? NodeKind::child : NodeKind::empty;
  }

  /// The objects that it keeps alive, or null.
  [[nodiscard]] const Resources* resources() const noexcept {
    if (const auto* glue = as<Glue>()) return glue->attached.get();
    const auto* trace = as<Trace<Runtime>>();
    return trace && !trace->content->blueprint.resources.empty() ? &trace->content->blueprint.resources
                                                                 : nullptr;
  }

  template <class Work>
  static Status validate(const Work&) noexcept {
    return {};
  }

  static Status validate(const KernelState& kernel) noexcept { return kernel.validate(); }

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

  static Status validate(const Memset& memset) noexcept {
    if (memset.count == 0) return {};
    if (!memset.to || reinterpret_cast<std::uintptr_t>(memset.to) % memset.element_bytes != 0 ||
        memset.count > SIZE_MAX / memset.element_bytes) {
      return error(Errc::invalid_argument,
                   "cannot set %zu elements of %u bytes at %p: null, misaligned or too many", memset.count,
                   memset.element_bytes, memset.to);
    }
    if (Graphs::can_fill(memset)) return {};
    return error(Errc::unsupported,
                 "this runtime would overrun a fill at %p that ends before an 8-byte boundary", memset.to);
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
