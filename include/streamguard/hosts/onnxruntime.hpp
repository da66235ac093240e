#pragma once

// The streams, memory and run hooks of a plugin execution provider for ONNX Runtime 1.24 or later. This
// header needs the folder of <onnxruntime_c_api.h> on the include path, and links nothing of ONNX Runtime.

#include "streamguard/hosts/onnxruntime/detail/provider_members.hpp"
#include "streamguard/hosts/onnxruntime_declarations.hpp"
