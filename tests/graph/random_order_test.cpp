// Random graphs against the exact check of order. STREAMGUARD_TEST_GRAPHS asks for more of them, and
// STREAMGUARD_TEST_FIRST_GRAPH gives the first seed.

#include "random_work.hpp"
#include "support/setting.hpp"

namespace graph_test {
namespace {

/// Launches the seed's work, then with new arguments, then with new recordings, and last inside a raw
/// capture.
void check_seed(WorkBuilder& builder, unsigned seed) {
  constexpr Work::Kind kinds[] = {Work::Kind::buffer, Work::Kind::wired, Work::Kind::buffer,
                                  Work::Kind::forked};
  const Rig& rig = builder.rig;
  const bool eager = seed % 3 == 0;
  WorkMaker maker{seed, eager};
  Work work = maker.make(kinds[seed % 4]);
  std::optional<sg::CommandBuffer> buffer;
  std::optional<sg::Graph> graph;
  const auto launch = [&](sg::BorrowedStream on) { must(buffer ? buffer->submit(on) : graph->launch(on)); };

  for (int version = 0; version < 3; ++version) {
    CAPTURE(version);
    if (version > 0) maker.change(work, version == 2);
    builder.expect(work);
    if (graph) {
      must(rig.recorder.update(*graph, builder.body_of(work), builder.options));
    } else if (buffer) {
      must(buffer->begin_update());
      builder.restate(*buffer, work);
      must(buffer->finalize());
    } else if (work.kind == Work::Kind::buffer) {
      buffer = builder.build(work);
    } else {
      graph = builder.record(work);
    }
    const auto stream = version == 1 ? rig.other : rig.stream;
    REQUIRE(builder.fault_of(stream, [&] { launch(stream); }) == no_fault);
  }
  if (eager) return;
  RawCapture capture{rig.stream.get(), GPU(StreamCaptureModeThreadLocal)};
  launch(rig.stream);
  const test::RawGraph raw = capture.end();
  REQUIRE(builder.fault_of(rig.stream, [&] { raw.launch(rig.stream.get()); }) == no_fault);
}

}  // namespace

GPU_TEST("Random graphs keep their order through updates, with capabilities and on the baseline", "[order]") {
  WorkBuilder builder;
  const unsigned first = test::setting("STREAMGUARD_TEST_FIRST_GRAPH", 0);
  const unsigned count = test::setting("STREAMGUARD_TEST_GRAPHS", 36);
  for (const auto& granted : {must(sg::graph_capabilities()), sg::GraphCapabilities{}}) {
    builder.options.capabilities = granted;
    for (unsigned seed = first; seed < first + count; ++seed) {
      CAPTURE(seed, granted.to_string());
      check_seed(builder, seed);
    }
  }
}

}  // namespace graph_test
