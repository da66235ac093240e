#include <streamguard/cuda.hpp>

#include "halves.hpp"

streamguard::Status create_cuda_stream() {
  return streamguard::cuda::OwnedStream::create(streamguard::DeviceId{0}).error();
}
