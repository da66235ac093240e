#pragma once

#include <streamguard/core/status.hpp>

/// Each tries to create a stream on device 0 of its runtime.
streamguard::Status create_hip_stream();
streamguard::Status create_cuda_stream();
