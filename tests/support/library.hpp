// The library's classes on the runtime of the tests. library.cpp compiles them once for all test programs.
#pragma once

#if defined(STREAMGUARD_TEST_CUDA)
#include <streamguard/cuda.hpp>
#else
#include <streamguard/hip.hpp>
#endif

#include "support/runtime.hpp"

#if !defined(STREAMGUARD_TEST_INSTANCE)
#define STREAMGUARD_TEST_INSTANCE extern template
#endif

STREAMGUARD_TEST_INSTANCE class streamguard::Allocator<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::BorrowedStream<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::Capture<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::CommandBuffer<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::Event<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::EventPool<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::Graph<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::GraphCache<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::GraphRecorder<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::Kernel<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::MemoryPool<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::Notification<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::OwnedStream<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::PoolBuffer<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::ProviderStreams<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::Recording<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::ReleaseQueue<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::Run<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::RunStream<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::RunWork<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::StreamPool<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::Timer<test::Runtime>;

// Member templates reach these classes.
STREAMGUARD_TEST_INSTANCE class streamguard::detail::BufferState<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::detail::CacheState<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::detail::CaptureSession<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::detail::Executable<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::detail::RecordedCall<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::detail::RecordingTurn<test::Runtime>;
STREAMGUARD_TEST_INSTANCE class streamguard::detail::Verifier<test::Runtime>;
