#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "streamguard/graph/record_options.hpp"
#include "streamguard/stream/borrowed_stream.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace ort {

/// The extents of a tensor, from the outermost dimension inwards.
using Shape = std::vector<std::int64_t>;
/// The shapes of a subgraph's inputs or outputs, in their order.
using Shapes = std::vector<Shape>;
/// The device memory of a subgraph's inputs or outputs, in their order. An empty tensor's may be null.
using Addresses = std::vector<void*>;

/// A fused subgraph, compiled for one set of input shapes. It is destroyed once its work is done.
template <class Runtime>
struct Program {
  Shapes outputs{};  ///< The shapes that the outputs have with these inputs.
  /// Queues the work on the stream, which may be another in each call, and writes all of each output. Once
  /// two recordings of it were equal, a graph may take its place, so from then on the work has to depend on
  /// the arguments alone.
  std::function<Status(BorrowedStream<Runtime> stream, const Addresses& inputs, const Addresses& outputs)>
      run{};
  Hazards accept{};  ///< The hazards that are no reason to keep this program eager.
};

/// Compiles one subgraph for the shapes of its inputs.
template <class Runtime>
using Compiler = std::function<Result<Program<Runtime>>(const Shapes& inputs)>;

}  // namespace ort
STREAMGUARD_END_NAMESPACE
