#pragma once

#include <cstdint>

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Returns a number whose high bits depend on all the bits of `number`.
constexpr std::uint64_t scatter(std::uint64_t number) noexcept { return number * 0x9e3779b97f4a7c15U; }

/// Returns the hash of a series of words, given that of all but its last word.
constexpr std::uint64_t extend_hash(std::uint64_t hash, std::uint64_t word) noexcept {
  return scatter((hash << 23U | hash >> 41U) ^ word) + 1;
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
