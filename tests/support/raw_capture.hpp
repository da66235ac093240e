#pragma once

#include "support/must.hpp"

namespace test {

/// A capture begun by a raw call on the current device, by default in the mode that most calls can break.
class RawCapture {
 public:
  explicit RawCapture(GPU(Stream_t) stream, GPU(StreamCaptureMode) mode = GPU(StreamCaptureModeGlobal))
      : stream_{stream} {
    must(GPU(StreamBeginCapture)(stream, mode));
  }
  RawCapture(const RawCapture&) = delete;
  RawCapture& operator=(const RawCapture&) = delete;
  ~RawCapture() {
    GPU(Graph_t) graph = nullptr;
    if (open_ && GPU(StreamEndCapture)(stream_, &graph) == GPU(Success)) {
      static_cast<void>(GPU(GraphDestroy)(graph));
    }
  }

  /// Ends the capture, runs its graph once and waits. Throws if the capture was broken.
  void replay() {
    open_ = false;
    GPU(Graph_t) graph = nullptr;
    GPU(GraphExec_t) exec = nullptr;
    must(GPU(StreamEndCapture)(stream_, &graph));
    must(graph_instantiate(&exec, graph));
    must(GPU(GraphLaunch)(exec, stream_));
    must(GPU(StreamSynchronize)(stream_));
    must(GPU(GraphExecDestroy)(exec));
    must(GPU(GraphDestroy)(graph));
  }

 private:
  GPU(Stream_t) stream_;
  bool open_ = true;
};

}  // namespace test
