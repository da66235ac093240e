// A plugin for ONNX Runtime that does nothing, whose compilation bench/compile_cost times.
#include <streamguard/hip.hpp>
#include <streamguard/hosts/onnxruntime.hpp>

#if defined(LAYER_IS_ELSEWHERE)
extern template class streamguard::ort::Provider<streamguard::Hip>;
#endif

struct Empty : streamguard::ort::Provider<streamguard::Hip> {};

STREAMGUARD_ORT_PLUGIN(Empty, streamguard::ort::PluginInfo{"Empty"})
