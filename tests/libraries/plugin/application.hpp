// An application of ONNX Runtime that has loaded examples/migraphx. STREAMGUARD_TEST_HOST names the host's
// library. MIGraphX's kernels compute nothing on the virtual GPUs, so a run is judged by its launches.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "../hold.hpp"
#include "../launches.hpp"
#include "support/catch.hpp"
#include "support/onnx_model.hpp"
#include "support/user_stream.hpp"
#include "watch.hpp"

namespace test::libraries {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::Equals;

/// Sessions are on this GPU unless they say otherwise, while the main thread keeps GPU 0.
inline constexpr int plugin_gpu = 1;
/// The length of a row of "x" and of "y".
inline constexpr std::size_t width = 64;
/// With this batch every block of the perceptron's kernels is whole. With 40 the last ones are not.
inline constexpr std::size_t whole_batch = 64;

/// Numbers of both signs, which differ with the seed.
std::vector<float> numbers(std::size_t count, std::size_t seed = 0);
/// Two products, each followed by a kernel that MIGraphX generates. It takes two seconds for each batch.
Model perceptron_model();
/// One product, for which MIGraphX calls rocBLAS and generates nothing.
Model product_model();

/// Whether the host is 1.24, which compiles nothing inside a branch.
bool host_is_oldest();
/// The plugin's device of this ordinal.
Ort::ConstEpDevice ep_device(int ordinal);
/// The lines that the host has logged at this level since the last call for it.
std::string take_log(OrtLoggingLevel level);

Ort::Session open_session(const Model& model, const Options& options = {}, int ordinal = plugin_gpu,
                          Ort::SessionOptions settings = Ort::SessionOptions{});
Ort::Session open_cpu_session(const Model& model);

/// Run options with one entry.
Ort::RunOptions run_options(const char* key, const char* value);
inline Ort::RunOptions no_wait() { return run_options("disable_synchronize_execution_providers", "1"); }
inline Ort::RunOptions no_graph() { return run_options("gpu_graph_id", "-1"); }

struct UserStream : test::UserStream {
  explicit UserStream(int device = plugin_gpu) : test::UserStream{device} {}
};

/// Memory of a GPU for "x" and "y".
struct Request {
  explicit Request(std::size_t batch = whole_batch, int ordinal = plugin_gpu)
      : device{ordinal}, x{ordinal, batch * width}, y{ordinal, batch * width} {}

  /// It asserts nothing, so any thread may call it.
  void run(Ort::Session& session, const Ort::RunOptions& options = Ort::RunOptions{}) const;
  /// The launches of a run that waits. The first one at a batch also makes those of compiling.
  Launches launches(Ort::Session& session, const Ort::RunOptions& options = Ort::RunOptions{}) const;

  int device;
  Buffer<float> x;
  Buffer<float> y;
};

/// The perceptron on a stream of the application's, compiled for the whole batch.
struct Served {
  explicit Served(const Options& options);

  UserStream stream;
  Ort::Session session;
  Request request;
  Launches eager;  ///< Those of the request, with no graph.
};

/// All cases share these two. The one with graphs has vouched for the blocks, and replays its request.
Served& served(bool graphs);

/// Whether one of the launch's arguments is this address.
bool passes(const Launch& launch, const void* address);

}  // namespace test::libraries
