// Puts a release queue in the state in which a host has run far ahead of a stream.
#pragma once

#include "support/api.hpp"
#include "support/kernels.hpp"
#include "support/must.hpp"

namespace test {

/// Leaves 32 executable graphs in the queue, behind the work of a stream that is held. They are the bodies of
/// repeats that never run, since HIP 5.2 blocks after a few launches.
inline void crowd(const sg::ReleaseQueue& queue, sg::BorrowedStream held) {
  auto body = must(sg::CommandBuffer::create(queue.device(), {sg::CommandBufferMode::nested}));
  must(body.add_kernel({noop, {}}));
  for (int version = 0; version < 4; ++version) {
    auto buffer = must(sg::CommandBuffer::create(queue.device(), {}, queue));
    for (int piece = 0; piece < 8; ++piece) must(buffer.add_repeat(0, body));
    must(buffer.finalize());
    must(buffer.submit(held));
  }
}

}  // namespace test
