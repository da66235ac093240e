#pragma once

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// How a graph took on a new recording.
enum class GraphUpdate {
  in_place,  ///< The graph's executable graphs were changed.
  rebuilt,   ///< New executable graphs were instantiated.
};

STREAMGUARD_END_NAMESPACE
