// A plugin for ONNX Runtime that does nothing, whose compilation bench/compile_cost times.
#include <streamguard/hip_stream.hpp>
#if defined(LAYER_IS_ELSEWHERE)
#include <streamguard/hosts/onnxruntime_declarations.hpp>
#else
#include <streamguard/hip.hpp>
#include <streamguard/hosts/onnxruntime.hpp>
#endif

struct Empty : streamguard::ort::Provider<streamguard::Hip> {};

STREAMGUARD_ORT_PLUGIN(Empty, streamguard::ort::PluginInfo{"Empty"})
