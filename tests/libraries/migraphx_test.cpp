#include <algorithm>
#include <vector>

#include "hold.hpp"
#include "migraphx_program.hpp"
#include "replays.hpp"
#include "support/onnx_model.hpp"
#include "support/threads.hpp"

namespace test::libraries {
namespace {

/// Two products, for which MIGraphX calls a library, each followed by a kernel that it generates.
MigraphxProgram compile_perceptron(std::size_t batch) {
  constexpr std::size_t width = 64;
  constexpr std::size_t hidden = 128;
  const auto weights = [](std::size_t count) {
    std::vector<float> values(count);
    std::generate(values.begin(), values.end(),
                  [i = 0]() mutable { return static_cast<float>(++i % 7) / 8; });
    return values;
  };
  return MigraphxProgram{Model{}
                             .shaped_input("x", {batch, width})
                             .constant("w1", weights(width * hidden), {width, hidden})
                             .constant("b1", weights(hidden))
                             .constant("w2", weights(hidden * width), {hidden, width})
                             .node("a", "MatMul", {"x", "w1"})
                             .node("b", "Add", {"a", "b1"})
                             .node("c", "Relu", {"b"})
                             .node("d", "MatMul", {"c", "w2"})
                             .node("y", "Tanh", {"d"})
                             .bytes()};
}

/// An application with a model on its own stream of GPU 1.
struct Application {
  Rig rig;
  MigraphxProgram program = compile_perceptron(64);

  /// The launches of a run that the application makes by hand, without streamguard.
  [[nodiscard]] Launches run_by_hand() const {
    must(hipDeviceSynchronize());
    take_launches();
    program.run_async(rig.stream.get(), rig.tensors).or_throw();
    return rig.finish();
  }

  /// Writes the input on the stream, and runs the model through the provider from a thread on GPU 2.
  void run(const sg::ProviderStreams& provider, sg::Sync sync) const {
    rig.stream.borrow().fill(rig.tensors.x.data(), 0U, Tensors::length).or_throw();
    on_new_thread([&] {
      must(hipSetDevice(2));
      auto run = provider.begin_run();
      CHECK(run.or_throw().stream().get() == rig.stream.get());
      CHECK(current_device() == 1);
      run->launch([&](sg::BorrowedStream stream) { return program.run_async(stream.get(), rig.tensors); })
          .or_throw();
      run->end(sync).or_throw();
      CHECK(current_device() == 2);
    });
  }

  void read_output(sg::BorrowedStream stream) const {
    stream.copy(rig.other_tensors.x.data(), rig.tensors.y.data(), rig.tensors.y.bytes()).or_throw();
    stream.sync().or_throw();
  }
};

}  // namespace

TEST_CASE("MIGraphX runs through a provider on its user's stream of GPU 1, from a thread on GPU 2") {
  const Application application;
  const Launches by_hand = application.run_by_hand();
  REQUIRE(by_hand.size() >= 3);
  for (const Launch& each : by_hand) CHECK(each.gpu == 1);

  const sg::ScopedDevice elsewhere{sg::DeviceId{0}};
  const auto provider = application.rig.provider();
  const auto other_stream = sg::OwnedStream::create(gpu).or_throw();
  for (int round = 0; round < 3; ++round) {
    INFO("With the final wait, the work is done when the run ends, so any stream may read the output");
    application.run(provider, sg::Sync::yes);
    CHECK_THAT(difference(take_launches(), by_hand), Catch::Matchers::Equals(""));
    application.read_output(other_stream.borrow());
  }
  for (int round = 0; round < 3; ++round) {
    INFO("Without it, the run ends while the stream is held, and its work keeps its place on the stream");
    Hold hold{application.rig.stream.get(), gpu.value()};
    application.run(provider, sg::Sync::no);
    CHECK(take_launches().empty());
    CHECK(hold.open());
    application.read_output(application.rig.stream.borrow());
    CHECK_THAT(difference(take_launches(), by_hand), Catch::Matchers::Equals(""));
  }
  CHECK(current_device() == 0);
}

// Its HIP drops the partial last block that a batch of 40 leads to. With a batch of 64 every block is whole.
TEST_CASE(
    "MIGraphX stays eager by default, and replays as it runs eagerly if its user vouches for the blocks") {
  const bool vouched = GENERATE(false, true);
  const Rig rig;
  const MigraphxProgram program = compile_perceptron(vouched ? 64 : 40);
  Traits traits{vouched};
  traits.record.accept.partial_blocks = vouched;
  check_replays(
      rig, [&](hipStream_t stream, const Tensors& tensors) { return program.run_async(stream, tensors); },
      traits);
}

// The program has one scratch buffer, which no key declares. The checker would find a race in it.
TEST_CASE("MIGraphX's replays on two streams keep apart, as its eager runs do") {
  const Application application;
  const auto other_stream = sg::OwnedStream::create(gpu).or_throw();
  const std::size_t launches = application.run_by_hand().size();
  sg::GraphCacheOptions options;
  options.record.accept.partial_blocks = true;
  const auto cache = sg::GraphCache::create(gpu, options).or_throw();
  for (int call = 0; call < 16; ++call) {
    const Tensors& tensors = call % 2 == 0 ? application.rig.tensors : application.rig.other_tensors;
    const auto body = [&](sg::BorrowedStream on) { return application.program.run_async(on.get(), tensors); };
    cache.run(tensors.key(), call % 2 == 0 ? application.rig.stream : other_stream, body).or_throw();
  }
  other_stream.sync().or_throw();
  CHECK(application.rig.finish().size() == 16 * launches);
  CHECK(cache.counters().hits >= 8);
}

// This shows that a clean check of the cases above means something.
TEST_CASE("A mistake for the checker to find: another stream reads the output of a run with no wait",
          "[.race]") {
  const Application application;
  application.run(application.rig.provider(), sg::Sync::no);
  const auto other_stream = sg::OwnedStream::create(gpu).or_throw();
  application.read_output(other_stream.borrow());
  CHECK(application.rig.finish().size() >= 3);
}

}  // namespace test::libraries
