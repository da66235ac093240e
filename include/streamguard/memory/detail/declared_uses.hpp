#pragma once

#include <set>
#include <utility>

#include "streamguard/memory/detail/block.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The live blocks that a second stream uses, each with that stream's arena. The pool's lock guards this
/// object.
template <class Arena>
class DeclaredUses {
 public:
  void add(Block& block, Arena& stream) {
    if (uses_.count({&block, &stream}) > 0) return;
    insert(spare_.extract(spare_.empty() ? spare_.emplace() : spare_.begin()), {&block, &stream});
  }

  template <class Visit>
  void for_each_user(Block& block, const Visit& visit) const {
    for (auto use = uses_.lower_bound({&block, nullptr}); use != uses_.end() && use->first == &block; ++use)
      visit(*use->second);
  }

  void remove(Block& block) noexcept {
    for (auto use = uses_.lower_bound({&block, nullptr}); use != uses_.end() && use->first == &block;)
      spare_.insert(extract(use++));
  }

  /// Removes each use of the stream, once `visit(block)` has returned.
  template <class Visit>
  void end_uses_of(Arena& stream, const Visit& visit) {
    for (auto next = uses_.begin(); stream.declared_uses > 0;) {
      const auto use = next++;
      if (use->second != &stream) continue;
      visit(*use->first);
      spare_.insert(extract(use));
    }
  }

  void move_uses(Arena& from, Arena& to) noexcept {
    for (auto next = uses_.begin(); from.declared_uses > 0;) {
      const auto use = next++;
      if (use->second != &from) continue;
      const Use moved{use->first, &to};
      auto node = extract(use);
      uses_.count(moved) > 0 ? static_cast<void>(spare_.insert(std::move(node)))
                             : insert(std::move(node), moved);
    }
  }

 private:
  using Use = std::pair<Block*, Arena*>;
  using Node = typename std::set<Use>::node_type;

  void insert(Node node, Use use) noexcept {
    node.value() = use;
    uses_.insert(std::move(node));
    ++use.second->declared_uses;
  }

  Node extract(typename std::set<Use>::iterator use) noexcept {
    --use->second->declared_uses;
    return uses_.extract(use);
  }

  std::set<Use> uses_;
  std::multiset<Use> spare_;  ///< Spare nodes, so that the steady state allocates nothing.
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
