#pragma once

#include <algorithm>
#include <mutex>
#include <vector>

#include "streamguard/runtime/detail/graph_types.hpp"
#include "streamguard/runtime/detail/hip_waiter.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Functions that open and close a capture on HIP, and read what the capture holds.
struct HipCapture {
  using Stream = Hip::Stream;
  using Graph = Hip::NativeGraph;
  using Node = Hip::Node;

  static Status destroy_graph(Graph graph) noexcept {
    return Hip::check(hipGraphDestroy(graph), "hipGraphDestroy", graph);
  }

  static Status nodes(Graph graph, std::vector<Node>& found) {
    return fetch_all(found, [&](Node* out, std::size_t& count) {
      return Hip::check(hipGraphGetNodes(graph, out, &count), "hipGraphGetNodes", graph);
    });
  }

  static Status edges(Graph graph, std::vector<Node>& from, std::vector<Node>& to) {
    to.clear();
    return fetch_all(from, [&](Node* out, std::size_t& count) {
      to.resize(count);
      return Hip::check(hipGraphGetEdges(graph, out, out ? to.data() : nullptr, &count), "hipGraphGetEdges",
                        graph);
    });
  }

  static Status begin_capture(Stream stream, CaptureMode mode) noexcept {
    return Hip::check(hipStreamBeginCapture(stream, Hip::native_mode(mode)), "hipStreamBeginCapture", stream);
  }

  static Status continue_after(Stream stream, const Node* tips, std::size_t count) noexcept {
    return Hip::update_tips(stream, tips, count, hipStreamSetCaptureDependencies);
  }

  static Status end_capture(Stream stream, Graph building, Graph& graph) noexcept {
    Status status = without_throwing([&] { return join_leaves(stream); });
    Graph captured = nullptr;
    Status ended = end(stream, captured);
    if (ended.native() == static_cast<int>(hipErrorStreamCaptureInvalidated)) repair(stream, building);
    if (ended.ok() && !status.ok()) static_cast<void>(destroy_graph(captured));
    keep_first(status, std::move(ended));
    if (status.ok()) graph = captured;
    return status;
  }

 protected:
  static std::unique_lock<std::mutex> lock_node_ids() noexcept {
    return lock_hip_if(Hip::quirks().node_ids_race);
  }

 private:
  // On failure HIP writes an uninitialised pointer to `graph`.
  static Status end(Stream stream, Graph& graph) noexcept {
    const auto lock = lock_node_ids();  // Ending a capture adds a node temporarily.
    return Hip::check(hipStreamEndCapture(stream, &graph), "hipStreamEndCapture", stream);
  }

  // When a capture ends with an unjoined fork, both streams stay in the capture and no call removes them from
  // it. So this function finds that case first, joins the fork, and gives the error that the runtime would
  // have given.
  static Status join_leaves(Stream stream) {
    Hip::CaptureInfo capture;
    STREAMGUARD_TRY(Hip::open_capture(stream, capture));
    if (!capture.graph) return {};
    const std::vector<Node> tips(capture.tips, capture.tips + capture.tip_count);

    std::vector<Node> leaves;
    std::vector<Node> inner;
    std::vector<Node> successors;
    STREAMGUARD_TRY(nodes(capture.graph, leaves));
    STREAMGUARD_TRY(edges(capture.graph, inner, successors));
    remove_all(leaves, inner);
    std::vector<Node> unjoined = leaves;
    remove_all(unjoined, tips);

    if (!unjoined.empty()) {
      STREAMGUARD_TRY(
          Hip::update_tips(stream, unjoined.data(), unjoined.size(), hipStreamAddCaptureDependencies));
    }
    if ((leaves.size() > 1 || tips.size() > 1) && Hip::quirks().tips_need_replacing) {
      STREAMGUARD_TRY(
          Hip::update_tips(stream, leaves.data(), leaves.size(), hipStreamSetCaptureDependencies));
    }
    if (unjoined.empty()) return {};
    return {Errc::capture_unjoined, "work on a forked stream was not joined before the capture ended",
            static_cast<int>(hipErrorStreamCaptureUnjoined)};
  }

  static void remove_all(std::vector<Node>& from, std::vector<Node> unwanted) {
    std::sort(unwanted.begin(), unwanted.end());
    const auto listed = [&](Node node) { return std::binary_search(unwanted.begin(), unwanted.end(), node); };
    from.erase(std::remove_if(from.begin(), from.end(), listed), from.end());
  }

  // A stream can stay invalidated after its capture has ended, and so can its forks. An empty capture resets
  // them all. If that fails, the caller sees the failure in the stream's state.
  static void repair(Stream stream, Graph building) noexcept {
    Graph scratch = nullptr;
    if (begin_capture(stream, CaptureMode::relaxed).ok() && end(stream, scratch).ok()) {
      static_cast<void>(destroy_graph(scratch));
    }
    if (building && Hip::quirks().leaks_invalidated_graph) static_cast<void>(destroy_graph(building));
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
