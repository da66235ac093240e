#pragma once

// Graphviz output. The library writes the output itself because HIP has none before 5.5, and none that takes
// labels.

#include <string>
#include <string_view>
#include <vector>

#include "streamguard/core/detail/text.hpp"
#include "streamguard/graph/detail/shape.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

constexpr const char* name_of(NodeKind kind) noexcept {
  // clang-format off
  switch (kind) {
    case NodeKind::empty: return "empty";
    case NodeKind::kernel: return "kernel";
    case NodeKind::copy: return "copy";
    case NodeKind::memset: return "memset";
    case NodeKind::host: return "host callback";
    case NodeKind::event_record: return "event record";
    case NodeKind::event_wait: return "event wait";
    case NodeKind::child: return "child graph";
    case NodeKind::allocation: return "allocation";
    case NodeKind::conditional: return "conditional";
    case NodeKind::host_step: return "host step";
    default: return "other";
  }
  // clang-format on
}

class DotWriter {
 public:
  /// `label` is a user's text, shown above `kind`.
  void node(Index index, std::string_view kind, std::string_view label = {}) {
    text_.append("  n").append(decimal(index)).append(" [label=\"");
    for (const char c : printable(label)) {
      if (c == '"' || c == '\\') text_ += '\\';
      text_ += c;
      if (c == '&') text_ += "amp;";  // Graphviz expands entities even in plain labels.
    }
    text_.append(label.empty() ? "" : "\\n").append(kind).append("\"];\n");
  }

  void edge(Index from, Index to) {
    text_.append("  n").append(decimal(from)).append(" -> n").append(decimal(to)).append(";\n");
  }

  [[nodiscard]] std::string finish() const { return text_ + "}\n"; }

 private:
  std::string text_ = "digraph streamguard {\n  node [shape=box, style=rounded];\n";
};

inline std::string to_dot(const Shape& shape) {
  DotWriter dot;
  for (Index i = 0; i < shape.nodes.size(); ++i) dot.node(i, name_of(shape.nodes[i].kind));
  for (const auto& [from, to] : shape.edges) dot.edge(from, to);
  return dot.finish();
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
