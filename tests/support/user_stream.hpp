#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "check.hpp"
#include "vendor.hpp"

namespace test {

/// A provider's options, as ONNX Runtime takes them.
using Options = std::unordered_map<std::string, std::string>;

/// An application's non-blocking stream.
class UserStream {
 public:
  explicit UserStream(int device = 0) {
    int previous = 0;
    detail::check(GPU(GetDevice)(&previous), "reading the device");
    detail::check(GPU(SetDevice)(device), "selecting the device");
    detail::check(GPU(StreamCreateWithFlags)(&handle, GPU(StreamNonBlocking)), "creating a stream");
    detail::check(GPU(SetDevice)(previous), "restoring the device");
  }
  UserStream(const UserStream&) = delete;
  UserStream& operator=(const UserStream&) = delete;
  ~UserStream() { static_cast<void>(GPU(StreamDestroy)(handle)); }

  [[nodiscard]] Options options(Options more = {}) const {
    more["has_user_compute_stream"] = "1";
    more["user_compute_stream"] = std::to_string(reinterpret_cast<std::uintptr_t>(handle));
    return more;
  }

  void sync() const { detail::check(GPU(StreamSynchronize)(handle), "waiting for the stream"); }

  GPU(Stream_t) handle = nullptr;
};

}  // namespace test
