// The models that the plugins run.
#pragma once

#include <cstddef>
#include <string>

#include "support/onnx_model.hpp"

namespace test {

/// y = relu(x) * -x + x, in four kernels with three tensors between them.
inline Model gpu_model(std::size_t length = 0) {
  return Model{}
      .input("x", length)
      .node("r", "Relu", {"x"})
      .node("n", "Neg", {"x"})
      .node("m", "Mul", {"r", "n"})
      .node("y", "Add", {"m", "x"});
}

inline Model relu_model(std::size_t length = 0) {
  return Model{}.input("x", length).node("y", "Relu", {"x"});
}

/// With "y" bound to the memory of "x", each run doubles that.
inline Model doubling_model() { return Model{}.input("x").node("y", "Add", {"x", "x"}); }

/// The plugin has no Abs, so that node runs on the CPU between two on the GPU.
inline Model split_model() {
  return Model{}.input("x").node("n", "Neg", {"x"}).node("a", "Abs", {"n"}).node("y", "Mul", {"a", "n"});
}

/// Opening a session copies its constant to the GPU.
inline Model constant_model() { return Model{}.input("x").constant("c", {3}).node("y", "Mul", {"x", "c"}); }

/// A chain of `count` If nodes. The host gives each subgraph that runs a stream of its own.
inline Model branching_model(std::size_t count) {
  Model model;
  model.input("x").node("max", "ReduceMax", {"x"}).node("nan", "IsNaN", {"max"}).node("t0", "Neg", {"x"});
  for (std::size_t i = 0; i < count; ++i)
    model.branch("t" + std::to_string(i + 1), "nan", "t" + std::to_string(i));
  return model.node("y", "Neg", {"t" + std::to_string(count)});
}

}  // namespace test
