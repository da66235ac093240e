#pragma once

#include <cstddef>

#include "streamguard/graph/graph_cache_options.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// The settings that a provider's author chooses. ProviderOptions holds those that the provider's user
/// chooses.
struct ProviderConfig {
  StreamOptions streams{};  ///< The options of the provider's own streams.
  /// The largest number of streams that the provider owns. With that many runs at once, another run is
  /// refused.
  std::size_t max_streams = 64;
  GraphCacheOptions graphs{};  ///< The options of the provider's cache of graphs.
  /// A promise that no other thread uses a user's stream while a run is on it. `launch_graph` then records
  /// that stream itself, as it does the provider's own, so that work from library handles which are bound to
  /// the stream is in the graph.
  bool exclusive_streams = false;
};

STREAMGUARD_END_NAMESPACE
