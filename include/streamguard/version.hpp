#pragma once

/// The first number of the release. Programs written against a release keep working until it changes.
#define STREAMGUARD_VERSION_MAJOR 2
/// The second number of the release, which rises when something is added.
#define STREAMGUARD_VERSION_MINOR 0
/// The third number of the release, which rises when something is mended.
#define STREAMGUARD_VERSION_PATCH 0

/// One number for comparisons: 1.2.3 is 10203.
#define STREAMGUARD_VERSION \
  (STREAMGUARD_VERSION_MAJOR * 10000 + STREAMGUARD_VERSION_MINOR * 100 + STREAMGUARD_VERSION_PATCH)

// Every name lives in an inline namespace that changes with the layout of the types, so that plugins built
// against different releases can share a process without sharing symbols.
//
// In a file that is built for the per-thread default stream, the vendor's functions and the null handle mean
// something else. Such files get a namespace of their own, so that the linker cannot mix the two.
#if defined(HIP_API_PER_THREAD_DEFAULT_STREAM) || defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
#define STREAMGUARD_BEGIN_NAMESPACE \
  namespace streamguard {           \
  inline namespace v2_0_per_thread {
#else
#define STREAMGUARD_BEGIN_NAMESPACE \
  namespace streamguard {           \
  inline namespace v2_0 {
#endif
#define STREAMGUARD_END_NAMESPACE \
  }                               \
  }
