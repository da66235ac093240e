// The kernel of every node in the tests of order.
#pragma once

#include <cstdint>

#include "support/kernels.hpp"

#if defined(__HIP__) || defined(__CUDACC__)
#define GRAPH_TEST_KERNEL __global__
#define GRAPH_TEST_FUNCTION __host__ __device__
#else
#define GRAPH_TEST_KERNEL
#define GRAPH_TEST_FUNCTION
#endif

namespace graph_test {

/// A set of nodes, one bit each.
using Nodes = std::uint64_t;
inline constexpr unsigned max_nodes = 64;

struct Board {
  unsigned values[max_nodes];
  /// These take their time, so that a node which fails to wait for one of them is likely to show.
  Nodes slow;
};

/// A node's value, which is wrong unless all of `inputs` have theirs.
GRAPH_TEST_FUNCTION inline unsigned value_of(const Board& board, Nodes inputs, unsigned salt) {
  unsigned value = test::combined(1, 1, salt);
  for (unsigned i = 0; i < max_nodes; ++i) {
    if ((inputs >> i & 1U) != 0) value = test::combined(value, board.values[i], salt);
  }
  return value;
}

/// board->values[node] = value_of(*board, inputs, salt)
GRAPH_TEST_KERNEL void visit(Board* board, unsigned node, Nodes inputs, unsigned salt);

}  // namespace graph_test
