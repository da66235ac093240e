#pragma once

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "streamguard/core/detail/share.hpp"
#include "streamguard/core/status.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Orders the nodes of one capture that use the same outside event. Eager calls take effect in the order in
/// which they are made, but nodes on different forks would take effect in any order, and a wait would then
/// see the wrong record.
template <class Runtime>
class EventOrder {
 public:
  using Node = typename Runtime::Node;
  using Place = typename Runtime::Graphs::Place;

  struct Use {
    typename Runtime::Event event;
    typename Runtime::Stream stream;
    bool records;
    Node node = nullptr;
  };

  /// Calls `add(node, place)` with a place that is also behind the uses which `use` has to follow.
  template <class Add>
  Status add_node(Use use, Node& node, const Place& at, const Add& add) {
    std::vector<Use>& earlier = uses_.insert({use.event, {}}).first->second;
    std::vector<Node> after(at.after, at.after + at.count);
    for (const Use& other : earlier) {
      const bool follows =
          other.stream == use.stream || std::find(after.begin(), after.end(), other.node) != after.end();
      if ((use.records || other.records) && !follows) after.push_back(other.node);
    }
    make_room(earlier);
    STREAMGUARD_TRY(add(node, Place{at.graph, after.data(), after.size()}));
    if (use.records) earlier.clear();
    use.node = node;
    earlier.push_back(use);
    return {};
  }

  void clear() noexcept { uses_.clear(); }

 private:
  /// The latest record of each event, and the waits since that record.
  std::unordered_map<typename Runtime::Event, std::vector<Use>> uses_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
