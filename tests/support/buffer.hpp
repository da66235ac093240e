// Memory that a test can look at while streams are held or capturing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <limits>
#include <memory>
#include <stdexcept>
#include <type_traits>

#include "check.hpp"
#include "vendor.hpp"
#include "virtual_gpu/virtual_gpu.hpp"

namespace test {

/// Zeroed memory that both a device and the host use directly: device memory on virtual GPUs, pinned
/// memory on real ones. Create and destroy it outside captures. Freeing waits for the device, so declare
/// a buffer before the gate that holds its work.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  /// Leaves the current device as it was. Throws if the runtime refuses.
  explicit Buffer(int device, std::size_t count = 1) : count_{count} {
    if (count > std::numeric_limits<std::size_t>::max() / sizeof(T)) {
      throw std::length_error{"the buffer is too large"};
    }
    int previous = 0;
    detail::check(GPU(GetDevice)(&previous), "reading the current device");
    detail::check(GPU(SetDevice)(device), "selecting the buffer's device");
    void* memory = nullptr;
    const std::size_t size = std::max(bytes(), sizeof(T));
    const auto error = vgpu::active() ? GPU(Malloc)(&memory, size) : pinned_alloc(&memory, size);
    data_.reset(static_cast<T*>(memory));
    detail::check(GPU(SetDevice)(previous), "restoring the current device");
    detail::check(error, "allocating a buffer");
    std::fill_n(static_cast<unsigned char*>(memory), size, 0);
  }

  [[nodiscard]] T* data() const { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return count_; }
  [[nodiscard]] std::size_t bytes() const { return count_ * sizeof(T); }
  T& operator[](std::size_t index) const { return data()[index]; }
  [[nodiscard]] T* begin() const { return data(); }
  [[nodiscard]] T* end() const { return data() + count_; }

 private:
  struct Free {
    void operator()(T* memory) const {
      static_cast<void>(vgpu::active() ? GPU(Free)(memory) : pinned_free(memory));
    }
  };

  std::unique_ptr<T, Free> data_;
  std::size_t count_;
};

}  // namespace test
