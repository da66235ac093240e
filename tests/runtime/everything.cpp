// Instantiates every member of every public type, for CUDA or for the bare contract of a runtime.
#if defined(STREAMGUARD_TEST_CUDA)
#include <streamguard/cuda.hpp>
using Runtime = streamguard::Cuda;
#else
#include <streamguard/api.hpp>
#include <streamguard/runtime/detail/contract.hpp>
#if defined(STREAMGUARD_TEST_LIKE_CUDA)
using Runtime = streamguard::detail::RuntimeContract<true>;
#else
using Runtime = streamguard::detail::RuntimeContract<false>;
#endif
#endif

template class streamguard::BorrowedStream<Runtime>;
template class streamguard::OwnedStream<Runtime>;
template class streamguard::ScopedDevice<Runtime>;
template class streamguard::StreamValidator<Runtime>;
template class streamguard::StreamHolder<Runtime>;
template class streamguard::Event<Runtime>;
template class streamguard::EventPool<Runtime>;
template class streamguard::StreamPool<Runtime>;
template class streamguard::ReleaseQueue<Runtime>;
template class streamguard::Notification<Runtime>;
template class streamguard::PeerCopier<Runtime>;
template class streamguard::MemoryPool<Runtime>;
template class streamguard::PoolBuffer<Runtime>;
template class streamguard::Kernel<Runtime>;
template class streamguard::Recording<Runtime>;
template class streamguard::Capture<Runtime>;
template class streamguard::GraphRecorder<Runtime>;
template class streamguard::Graph<Runtime>;
template class streamguard::GraphCache<Runtime>;
template class streamguard::Timer<Runtime>;
template class streamguard::CommandBuffer<Runtime>;
template class streamguard::Allocator<Runtime>;
template class streamguard::RunWork<Runtime>;
template class streamguard::RunStream<Runtime>;
template class streamguard::Run<Runtime>;
template class streamguard::ProviderStreams<Runtime>;
template class streamguard::StreamLocal<Runtime, int>;

// What only member templates reach.
template class streamguard::detail::CacheState<Runtime>;
template class streamguard::detail::RecordingTurn<Runtime>;
template streamguard::Status streamguard::BorrowedStream<Runtime>::fill(void*, std::uint8_t,
                                                                        std::size_t) const noexcept;
template streamguard::Status streamguard::BorrowedStream<Runtime>::add_callback(void (&)()) const;

streamguard::Status try_assign(const streamguard::ProviderStreams<Runtime>& provider) {
  STREAMGUARD_TRY_ASSIGN(auto run, provider.begin_run());
  return run.end(streamguard::Sync::no);
}
