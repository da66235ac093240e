#pragma once

// Every layer but hosts/, and the short names of its types. The macro is not part of the API.

#include "streamguard/command_buffer/command_buffer.hpp"
#include "streamguard/ep/provider_streams.hpp"
#include "streamguard/graph/graph_cache.hpp"
#include "streamguard/graph/graph_recorder.hpp"
#include "streamguard/memory/memory_pool.hpp"
#include "streamguard/stream/event_pool.hpp"
#include "streamguard/stream/peer_copier.hpp"
#include "streamguard/stream/stream_local.hpp"
#include "streamguard/stream/stream_pool.hpp"
#include "streamguard/stream/timer.hpp"
#include "streamguard/stream_names.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a specifier
#define STREAMGUARD_OTHER_NAMES(R, FUNCTION)                        \
  using Event = ::streamguard::Event<R>;                            \
  using EventLease = ::streamguard::EventLease<R>;                  \
  using EventPool = ::streamguard::EventPool<R>;                    \
  using StreamLease = ::streamguard::StreamLease<R>;                \
  using StreamPool = ::streamguard::StreamPool<R>;                  \
  using ReleaseQueue = ::streamguard::ReleaseQueue<R>;              \
  using Kernel = ::streamguard::Kernel<R>;                          \
  using Recording = ::streamguard::Recording<R>;                    \
  using Capture = ::streamguard::Capture<R>;                        \
  using GraphRecorder = ::streamguard::GraphRecorder<R>;            \
  using Graph = ::streamguard::Graph<R>;                            \
  using GraphCache = ::streamguard::GraphCache<R>;                  \
  using CommandBuffer = ::streamguard::CommandBuffer<R>;            \
  using Allocator = ::streamguard::Allocator<R>;                    \
  using Notification = ::streamguard::Notification<R>;              \
  using RunWork = ::streamguard::RunWork<R>;                        \
  using RunStream = ::streamguard::RunStream<R>;                    \
  using Run = ::streamguard::Run<R>;                                \
  using ProviderStreams = ::streamguard::ProviderStreams<R>;        \
  using Dim3 = ::streamguard::Dim3;                                 \
  using LaunchConfig = ::streamguard::LaunchConfig;                 \
  using Hazards = ::streamguard::Hazards;                           \
  using GraphChecks = ::streamguard::GraphChecks;                   \
  using RecordOptions = ::streamguard::RecordOptions;               \
  using GraphUpdate = ::streamguard::GraphUpdate;                   \
  using GraphKey = ::streamguard::GraphKey;                         \
  using GraphCacheOptions = ::streamguard::GraphCacheOptions;       \
  using GraphCacheCounters = ::streamguard::GraphCacheCounters;     \
  using Command = ::streamguard::Command;                           \
  using Dependencies = ::streamguard::Dependencies;                 \
  using CommandKind = ::streamguard::CommandKind;                   \
  using CommandInfo = ::streamguard::CommandInfo;                   \
  using CommandBufferState = ::streamguard::CommandBufferState;     \
  using CommandBufferMode = ::streamguard::CommandBufferMode;       \
  using CommandSchedule = ::streamguard::CommandSchedule;           \
  using CommandBufferOptions = ::streamguard::CommandBufferOptions; \
  using OptionMap = ::streamguard::OptionMap;                       \
  using NullStreamPolicy = ::streamguard::NullStreamPolicy;         \
  using ParseOptions = ::streamguard::ParseOptions;                 \
  using ProviderOptions = ::streamguard::ProviderOptions;           \
  using RunOptions = ::streamguard::RunOptions;                     \
  using ProviderConfig = ::streamguard::ProviderConfig;             \
  using MemoryPool = ::streamguard::MemoryPool<R>;                  \
  using PoolBuffer = ::streamguard::PoolBuffer<R>;                  \
  using PeerCopier = ::streamguard::PeerCopier<R>;                  \
  using Timer = ::streamguard::Timer<R>;                            \
  template <class T>                                                \
  using StreamLocal = ::streamguard::StreamLocal<R, T>;             \
  using MemoryKind = ::streamguard::MemoryKind;                     \
  using MemorySource = ::streamguard::MemorySource;                 \
  using MemoryPoolOptions = ::streamguard::MemoryPoolOptions;       \
  using MemoryPoolStats = ::streamguard::MemoryPoolStats;           \
  using BufferUse = ::streamguard::BufferUse;                       \
  using BufferMove = ::streamguard::BufferMove;                     \
  using GraphCapabilities = ::streamguard::GraphCapabilities;       \
  template <class Loaded = R>                                       \
  FUNCTION Result<GraphCapabilities> graph_capabilities() {         \
    return ::streamguard::graph_capabilities<Loaded>();             \
  }
// NOLINTEND(bugprone-macro-parentheses)

STREAMGUARD_BEGIN_NAMESPACE

/// The short names for a runtime of your own: with `using sg = streamguard::Api<MyHip>`, `sg::OwnedStream` is
/// `OwnedStream<MyHip>`. Include <streamguard/hip.hpp> or <streamguard/cuda.hpp> for the runtime's base.
template <class R>
struct Api {
  STREAMGUARD_STREAM_NAMES(R, static)
  STREAMGUARD_OTHER_NAMES(R, static)
};

STREAMGUARD_END_NAMESPACE
