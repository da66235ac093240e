#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A sequence of 64-bit words that stays off the heap up to `Inline` words. Only the words in use are ever
/// written, since keys and kernel arguments are built anew for each launch.
template <std::size_t Inline>
class Words {
 public:
  // This constructor is not defaulted, since `Words{}` would then clear the whole buffer.
  Words() noexcept {}
  Words(const Words& other) { *this = other; }
  Words(Words&& other) noexcept { *this = std::move(other); }
  ~Words() = default;

  Words& operator=(const Words& other) {
    if (this == &other) return *this;
    size_ = 0;
    std::copy_n(other.data(), other.size_, extend(other.size_));
    return *this;
  }
  Words& operator=(Words&& other) noexcept {
    if (this == &other) return *this;
    heap_ = std::move(other.heap_);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, Inline);
    if (!heap_) std::copy_n(other.inline_, size_, inline_);
    return *this;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] const std::uint64_t* data() const noexcept { return heap_ ? heap_.get() : inline_; }

  /// Appends `count` words and returns the first. The caller writes them.
  std::uint64_t* extend(std::size_t count) {
    if (size_ + count > capacity_) grow(size_ + count);
    return (heap_ ? heap_.get() : inline_) + std::exchange(size_, size_ + count);
  }

  friend bool operator==(const Words& a, const Words& b) noexcept {
    if (a.size_ != b.size_) return false;
    const std::uint64_t* left = a.data();
    const std::uint64_t* right = b.data();
    std::uint64_t difference = 0;  // For a few words, a call to memcmp would cost more than the comparison.
    for (std::size_t i = 0; i < b.size_; ++i) difference |= left[i] ^ right[i];
    return difference == 0;
  }

 private:
  void grow(std::size_t needed) {
    const std::size_t capacity = (std::max)(needed, 2 * capacity_);
    auto larger = std::make_unique<std::uint64_t[]>(capacity);
    std::copy_n(data(), size_, larger.get());
    heap_ = std::move(larger);
    capacity_ = capacity;
  }

  std::size_t size_ = 0;
  std::size_t capacity_ = Inline;
  std::unique_ptr<std::uint64_t[]> heap_;
  alignas(16) std::uint64_t inline_[Inline];
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
