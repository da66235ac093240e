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

  /// HIP sorts the nodes in each call that lists or counts them, which takes ten times as long as listing the
  /// edges. So the nodes of a chain are taken from its edges.
  static Status list(Graph graph, GraphListing<Node>& listing) {
    std::vector<Node>& all = listing.nodes;
    std::vector<Node>& from = listing.from;
    std::vector<Node>& to = listing.to;
    to.clear();
    STREAMGUARD_TRY(fetch_all(from, [&](Node* out, std::size_t& count) {
      to.resize(count);
      return Hip::check(hipGraphGetEdges(graph, out, out ? to.data() : nullptr, &count), "hipGraphGetEdges",
                        graph);
    }));
    std::size_t roots = 0;
    if (!from.empty() && std::equal(from.begin() + 1, from.end(), to.begin()))
      STREAMGUARD_TRY(count_roots(graph, roots));
    if (roots != 1) return nodes(graph, all);
    all = from;
    all.push_back(to.back());
    return {};
  }

  static Status is_empty(Graph graph, bool& empty) noexcept {
    std::size_t roots = 0;
    Status status = count_roots(graph, roots);
    empty = roots == 0;
    return status;
  }

  static Status dependencies(Node node, std::vector<Node>& found) {
    return fetch_all(found, [&](Node* out, std::size_t& count) {
      return Hip::check(hipGraphNodeGetDependencies(node, out, &count), "hipGraphNodeGetDependencies", node);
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
  static Status count_roots(Graph graph, std::size_t& count) noexcept {
    return Hip::check(hipGraphGetRootNodes(graph, nullptr, &count), "hipGraphGetRootNodes", graph);
  }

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

    GraphListing<Node> listing;
    STREAMGUARD_TRY(list(capture.graph, listing));
    const bool is_chain = listing.is_chain_in_order();
    std::vector<Node> leaves(is_chain ? listing.nodes.end() - 1 : listing.nodes.begin(), listing.nodes.end());
    if (!is_chain) remove_all(leaves, std::move(listing.from));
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
