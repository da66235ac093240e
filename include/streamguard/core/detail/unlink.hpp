#pragma once

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Takes `node` out of the list that begins at `first`, if the node is in it.
template <class Node>
void unlink_node(Node*& first, const Node& node, Node* Node::*next = &Node::next) noexcept {
  Node** place = &first;
  while (*place && *place != &node) place = &((*place)->*next);
  if (*place) *place = node.*next;
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
