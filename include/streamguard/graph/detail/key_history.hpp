#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "streamguard/graph/detail/escape.hpp"
#include "streamguard/graph/detail/kept_graphs.hpp"
#include "streamguard/graph/detail/pace.hpp"
#include "streamguard/graph/detail/signatures.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Confirming a key]
// A key promises that its calls queue the same work. The cache launches the key's first recording, records
// the next call too, and skips the body from then on only if the two are equal. If they differ, the key
// *varies*: like a call with no key, each of its calls is then recorded, and launches a kept graph that is
// equal to the recording or was patched to be so. Nothing can go stale in that form.
//
// When memory that a confirmed graph points into is freed, the key is no longer confirmed. Its graph runs
// again only if a new recording is equal to it. Otherwise that recording is the first of a new pair.

/// What the calls that record a key hand on to each other. Only the holder of the key's turn uses it.
template <class Runtime>
struct KeyHistory {
  KeptGraphs<Runtime> graphs;
  Signatures<Runtime> signatures;
  /// Orders the launches of recorded calls, whose graphs may share blocks and StreamLocal values.
  Counted<Sequence<Runtime>> launches;
  Lineage lineage{};
  Pace pace{};
  Contents<Runtime> reading{};  ///< The latest contents, whose memory the next recording uses again.
  Status change{};              ///< What last differed from one recording to the next.
  std::size_t recordings = 0;   ///< The count starts again with each new set of operations.
  std::size_t failures = 0;     ///< The number of recordings that failed for a cause that may pass.

  bool varies = false;
  bool expects_equal = false;  ///< Whether the latest recording was the first of a pair.
  bool was_confirmed = false;
  /// Whether the key's buffers were freed and came back with the same work, as those of a request do.
  bool reuses_buffers = false;
  /// Whether work may escape, by the recorded streams and by the null stream. A key with a doubt is not
  /// confirmed.
  Doubt own_doubt{};
  Doubt null_doubt{};
  bool verified = false;

  [[nodiscard]] bool has_doubt() const noexcept { return own_doubt || null_doubt; }

  /// Keeps later recordings from borrowing what the earlier ones have. They then get other addresses, so the
  /// next one is the first of a pair.
  void end_lineage() noexcept {
    lineage = {};
    expects_equal = false;
  }

  /// Moves the matching graphs to `taken`. The hits of a confirmed graph are not among the ordered launches,
  /// so its lineage ends with it.
  template <class Matches>
  void take_graphs(std::list<KeptGraph<Runtime>>& taken, const Matches& matches) noexcept {
    const bool had_graphs = graphs.latest() != nullptr;
    graphs.take(taken, matches);
    if (!had_graphs || graphs.latest()) return;
    end_lineage();
    was_confirmed = false;
  }
};

/// The graph of a confirmed key, with what a hit has to check.
template <class Runtime>
struct alignas(cache_line) ConfirmedGraph {
  typename Executable<Runtime>::Shared graph;
  MemoryWatch<Runtime> watch{};
  std::shared_ptr<typename MemoryOrder<Runtime>::Member> member{};
  Sequences<Runtime> scratch{};
  Counted<GraphCost> cost{};
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
