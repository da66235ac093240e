#include <streamguard/hip.hpp>

#include "halves.hpp"

streamguard::Status create_hip_stream() {
  return streamguard::hip::OwnedStream::create(streamguard::DeviceId{0}).error();
}
