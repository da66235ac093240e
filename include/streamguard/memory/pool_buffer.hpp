#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "streamguard/memory/detail/pool_state.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// A block of a MemoryPool with an owner. The buffer keeps the pool's memory alive.
template <class Runtime>
class PoolBuffer {
 public:
  /// Holds nothing.
  PoolBuffer() noexcept = default;

  /// Leaves `other` empty.
  PoolBuffer(PoolBuffer&& other) noexcept
      : pool_(std::move(other.pool_)),
        data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        origin_(other.origin_) {}

  /// Frees what this buffer held, as its destructor would.
  PoolBuffer& operator=(PoolBuffer&& other) noexcept {
    PoolBuffer taken{std::move(other)};
    std::swap(pool_, taken.pool_);
    std::swap(data_, taken.data_);
    std::swap(size_, taken.size_);
    std::swap(origin_, taken.origin_);
    return *this;
  }

  /// Frees the block in the order of the stream that it was allocated on, without touching that stream, which
  /// may be gone. Other streams get the block only after the pool's next call on that stream; see
  /// MemoryPool::publish_frees.
  ///
  /// A destructor names no stream, so an open recording keeps the block for its graph in each of these cases:
  ///
  /// - The thread that began the recording made the buffer, or destroys it.
  /// - The buffer was made on the stream that the recording began on, or inside the recording.
  /// - The buffer is older than the recording, and the pool was created with the recorder's or the cache's
  ///   `release_queue()`.
  ///
  /// Declare any other buffer that may go during a recording with MemoryPool::use_on. In a capture that the
  /// library does not record, call `free`.
  ~PoolBuffer() {
    if (!data_ || pool_->process().forked()) return;
    detail::report<Runtime>(detail::with_retry([&] {
      return detail::without_throwing([&] { return pool_->free_untouched(data_, true, origin_); });
    }));
  }

  /// Returns the block's address, or null if the buffer is empty.
  template <class T = void>
  [[nodiscard]] T* data() const noexcept {
    return static_cast<T*>(data_);
  }

  /// The size in bytes that was asked for.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// Frees the block in the order of `stream`, and leaves this buffer empty. After an error the buffer still
  /// has the block.
  Status free(BorrowedStream<Runtime> stream) {
    if (data_) STREAMGUARD_TRY(pool_->free(detail::ref(stream), data_));
    static_cast<void>(release());
    return {};
  }

  /// Gives the block to the caller, who must free it through the pool.
  [[nodiscard]] void* release() noexcept {
    pool_.reset();
    size_ = 0;
    return std::exchange(data_, nullptr);
  }

 private:
  friend detail::Access;

  PoolBuffer(std::shared_ptr<detail::PoolState<Runtime>> pool, void* data, std::size_t size,
             detail::BufferOrigin origin) noexcept
      : pool_(std::move(pool)), data_(data), size_(size), origin_(origin) {}

  std::shared_ptr<detail::PoolState<Runtime>> pool_;
  void* data_ = nullptr;
  std::size_t size_ = 0;
  detail::BufferOrigin origin_;
};

STREAMGUARD_END_NAMESPACE
