#pragma once

#include <cstddef>

#include "streamguard/graph/graph_cache_options.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// The settings that a provider's author chooses. ProviderOptions holds those that the provider's user
/// chooses.
struct ProviderConfig {
  StreamOptions streams{};  ///< The options of the provider's own streams.
  /// The largest number of streams that the provider owns. With that many runs at once, another run fails
  /// with `pool_exhausted`.
  std::size_t max_streams = 64;
  GraphCacheOptions graphs{};  ///< The options of the provider's cache of graphs.
  /// Whether `launch_graph` records a user's stream itself, as it does the provider's own. Set this to false
  /// if other threads make raw calls on that stream. It takes effect only if `graphs.exclusive_streams` is
  /// true as well.
  bool exclusive_streams = true;
};

STREAMGUARD_END_NAMESPACE
