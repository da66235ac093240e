#pragma once

// All of <streamguard/hosts/onnxruntime.hpp> but its code, which one other file of the plugin then compiles.
// A file that uses a provider's streams or pools also includes <streamguard/hip.hpp> or its like.

#include "streamguard/hosts/onnxruntime/compiling_provider.hpp"
#include "streamguard/hosts/onnxruntime/factory.hpp"
#include "streamguard/hosts/onnxruntime/provider.hpp"
#include "streamguard/hosts/onnxruntime/status.hpp"
#include "streamguard/hosts/onnxruntime/stay_loaded.hpp"
