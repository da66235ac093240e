// The layer, compiled once for both plugins.
#include "probed.hpp"

#include <streamguard/hosts/onnxruntime.hpp>

test::Probe* probe = nullptr;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

template class ort::Provider<Probed>;
