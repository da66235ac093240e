// What an application brings to a library: a stream and memory of its own, on a GPU that is not the first.
#pragma once

#include <array>
#include <cstddef>
#include <stdexcept>
#include <streamguard/hip.hpp>
#include <string>

#include "launches.hpp"
#include "support/buffer.hpp"
#include "support/catch.hpp"

namespace test::libraries {

namespace sg = streamguard::hip;

inline constexpr sg::DeviceId gpu{1};

/// Every library, and HIP too, says "success" with 0.
template <class Code>
sg::Status returned(Code code) {
  return code == Code{} ? sg::Status{} : sg::Status{sg::Errc::runtime_error, "a library returned an error"};
}

/// For a call that a test cannot go on without.
template <class Code>
void must(Code code, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  if (code == Code{}) return;
  throw std::runtime_error{std::string{file} + ":" + std::to_string(line) + ": error " +
                           std::to_string(static_cast<int>(code))};
}

/// The memory of one call.
struct Tensors {
  static constexpr std::size_t length = std::size_t{1} << 20;

  Buffer<float> x{gpu.value(), length};
  Buffer<float> w{gpu.value(), length};
  Buffer<float> y{gpu.value(), length};

  [[nodiscard]] sg::GraphKey key() const {
    return sg::GraphKey{}.buffer(x.data(), x.bytes()).buffer(w.data(), w.bytes()).buffer(y.data(), y.bytes());
  }
};

/// Keeps its GPU selected, since a library's handle belongs to the device on which it was made.
struct Rig {
  sg::ScopedDevice scope{gpu};
  sg::OwnedStream stream = sg::OwnedStream::create(gpu).or_throw();
  Tensors tensors;
  Tensors other_tensors;

  /// A provider to which the stream is its user's.
  [[nodiscard]] sg::ProviderStreams provider(const sg::GraphCacheOptions& graphs = {}) const {
    sg::ProviderConfig config;
    config.graphs = graphs;
    return sg::ProviderStreams::create(sg::ProviderOptions{gpu, stream.get()}, config).or_throw();
  }

  /// The launches since the last call, once the stream is idle. Work that the stream does not wait for may be
  /// missing.
  [[nodiscard]] Launches finish() const {
    stream.sync().or_throw();
    return take_launches();
  }
};

}  // namespace test::libraries
