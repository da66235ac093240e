#pragma once

#include <string>
#include <unordered_map>

#include "streamguard/version.hpp"

STREAMGUARD_BEGIN_NAMESPACE

/// Options as a framework passes them: text by key.
using OptionMap = std::unordered_map<std::string, std::string>;

STREAMGUARD_END_NAMESPACE
