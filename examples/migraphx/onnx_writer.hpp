// Writes a part of ONNX Runtime's graph as an ONNX model, which MIGraphX's parser can read.
#pragma once

#include <onnxruntime_c_api.h>

#include <string>
#include <vector>

struct OnnxModel {
  std::string bytes;                // Its inputs have no shapes. Its outputs are in the subgraph's order.
  std::vector<std::string> inputs;  // their names in the model, in the subgraph's order
};

/// Call it before the others.
void use_host(const OrtApi& api);
bool can_write(const OrtNode* node);
OnnxModel write_model(const OrtGraph* subgraph);
