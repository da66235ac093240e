// streamguard's side of the plugin is compiled once, here.
#include <streamguard/hip.hpp>
#include <streamguard/hosts/onnxruntime.hpp>

template class streamguard::ort::Provider<streamguard::hip::Runtime>;
