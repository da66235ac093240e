#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "streamguard/core/detail/hash.hpp"
#include "streamguard/memory/detail/block.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Free blocks in the order of size and then address, so the same calls give the same addresses again, which
/// a cache of graphs relies on. The container allocates nothing.
///
/// There are two bins for each power of two. A bin is a treap, which usually holds one block or none.
class FreeBlocks {
 public:
  /// Returns the first block of at least this size, or null.
  [[nodiscard]] STREAMGUARD_INLINE Block* best_fit(std::size_t bytes) const noexcept {
    const unsigned bin = bin_of(bytes);
    if (Block* block = first_in(bins_[bin], bytes)) return block;
    const std::uint64_t above = filled_ & ~std::uint64_t{1} << bin;
    return above == 0 ? nullptr : first_in(bins_[highest_bit(above & (~above + 1))], bytes);
  }

  /// Returns the first block of at least this size that `accepts` takes, or null.
  template <class Accepts>
  Block* first_fit(std::size_t bytes, const Accepts& accepts) const {
    Block* found = nullptr;
    for (unsigned bin = bin_of(bytes); !found && bin < bin_count && filled_ >> bin != 0; ++bin)
      found = first_in(bins_[bin], bytes, accepts);
    return found;
  }

  [[nodiscard]] std::size_t total_bytes() const noexcept { return total_bytes_; }

  STREAMGUARD_INLINE void insert(Block& block) noexcept {
    const unsigned bin = bin_of(block.bytes);
    block.bin = static_cast<std::uint8_t>(bin);
    Block** link = &bins_[bin];
    while (*link && rank(**link) > rank(block)) link = toward(block, **link);
    Block* below = *link;
    *link = &block;
    Block** lower = &block.left;
    Block** higher = &block.right;
    while (below) {
      Block**& side = precedes(*below, block) ? lower : higher;
      *side = below;
      side = toward(block, *below);
      below = *side;
    }
    *lower = *higher = nullptr;
    filled_ |= std::uint64_t{1} << bin;
    total_bytes_ += block.bytes;
  }

  STREAMGUARD_INLINE void erase(Block& block) noexcept {
    const unsigned bin = block.bin;
    Block** link = &bins_[bin];
    while (*link != &block) link = toward(block, **link);
    Block* lower = block.left;
    Block* higher = block.right;
    while (lower && higher) {
      Block*& top = rank(*lower) > rank(*higher) ? lower : higher;
      *link = top;
      link = toward(block, *top);
      top = *link;
    }
    *link = lower ? lower : higher;
    if (!bins_[bin]) filled_ &= ~(std::uint64_t{1} << bin);
    total_bytes_ -= block.bytes;
  }

 private:
  static constexpr unsigned bin_count = 64;

  static unsigned highest_bit(std::uint64_t word) noexcept {
#if defined(__GNUC__) || defined(__clang__)
    return 63U - static_cast<unsigned>(__builtin_clzll(word));
#else
    unsigned bit = 0;
    while (word >>= 1U) ++bit;
    return bit;
#endif
  }

  /// Returns the bin for a size. The first bin begins at 256 bytes, but also takes smaller sizes, and the
  /// last bin has no upper bound.
  static unsigned bin_of(std::size_t bytes) noexcept {
    const std::uint64_t halves = (std::max)(bytes, std::size_t{256}) >> 7U;
    const unsigned power = highest_bit(halves) - 1;
    return (std::min)(2 * power + static_cast<unsigned>(halves >> power & 1U), bin_count - 1);
  }

  static bool precedes(const Block& a, const Block& b) noexcept {
    return a.bytes != b.bytes ? a.bytes < b.bytes : a.address < b.address;
  }

  static Block** toward(const Block& block, Block& from) noexcept {
    return precedes(block, from) ? &from.left : &from.right;
  }

  /// A parent has a higher rank than its children. Ranks look random, which keeps a tree shallow.
  static std::uint64_t rank(const Block& block) noexcept {
    const std::uint64_t mixed = scatter(block.address);
    return scatter(mixed ^ mixed >> 32U);
  }

  static Block* first_in(Block* tree, std::size_t bytes) noexcept {
    Block* found = nullptr;
    while (tree) {
      const bool fits = tree->bytes >= bytes;
      if (fits) found = tree;
      tree = fits ? tree->left : tree->right;
    }
    return found;
  }

  template <class Accepts>
  static Block* first_in(Block* tree, std::size_t bytes, const Accepts& accepts) {
    for (; tree; tree = tree->right) {
      if (tree->bytes < bytes) continue;
      if (Block* found = first_in(tree->left, bytes, accepts)) return found;
      if (accepts(*tree)) break;
    }
    return tree;
  }

  std::uint64_t filled_ = 0;  ///< A bit for each bin.
  std::size_t total_bytes_ = 0;
  Block* bins_[bin_count] = {};
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
