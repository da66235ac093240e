#pragma once

#include <cstddef>

#include "streamguard/core/detail/macros.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// The constant has a header of its own, so that the light headers need not include <memory>.
constexpr std::size_t cache_line = 64;

}  // namespace detail
STREAMGUARD_END_NAMESPACE
