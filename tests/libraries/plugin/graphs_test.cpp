// With graphs on, every run makes the launches of an eager one.
#include <algorithm>

#include "application.hpp"
#include "support/threads.hpp"

namespace test::libraries {
namespace {

const Options vouched{{"enable_graph_capture", "1"}, {"assume_whole_blocks", "1"}};

/// For tensors that move, which a graph may reach through staging buffers.
Launches without_arguments(Launches launches) {
  for (Launch& launch : launches) launch.arguments.clear();
  return launches;
}

Launches repeated(const Launches& launches, std::size_t times) {
  Launches all;
  for (std::size_t i = 0; i < times; ++i) all.insert(all.end(), launches.begin(), launches.end());
  return all;
}

}  // namespace

TEST_CASE("On HIP 6 runs stay eager by default, keep their partial blocks, and log why") {
  int version = 0;
  REQUIRE(hipRuntimeGetVersion(&version) == hipSuccess);
  if (version / 10'000'000 != 6) SKIP("needs HIP 6");
  Ort::Session session = open_session(perceptron_model(), {{"enable_graph_capture", "1"}});
  const Request request{40};
  request.run(session, no_graph());
  const Launches eager = request.launches(session, no_graph());
  REQUIRE(eager.back().threads[0] % eager.back().block[0] != 0);

  take_log(ORT_LOGGING_LEVEL_WARNING);
  const int replays = watch.graph_launches;
  for (int i = 0; i < 12; ++i) CHECK_THAT(difference(request.launches(session), eager), Equals(""));
  CHECK(watch.graph_launches == replays);
  CHECK_THAT(take_log(ORT_LOGGING_LEVEL_WARNING),
             ContainsSubstring("runs eagerly") && ContainsSubstring("drops a partial last block"));
}

TEST_CASE("A perceptron whose blocks are vouched for replays with the launches of an eager run") {
  Served& app = served(true);
  REQUIRE(app.eager.size() == 4);
  for (const Launch& launch : app.eager) REQUIRE(launch.threads[0] % launch.block[0] == 0);
  const int instantiations = watch.instantiations;
  const int replays = watch.graph_launches;
  for (int i = 0; i < 5; ++i)
    CHECK_THAT(difference(app.request.launches(app.session), app.eager), Equals(""));
  CHECK(watch.graph_launches - replays == 5);
  CHECK_THAT(difference(app.request.launches(app.session, no_graph()), app.eager), Equals(""));
  CHECK(watch.graph_launches - replays == 5);
  CHECK(watch.instantiations == instantiations);
}

TEST_CASE("Each batch gets one program and one graph, under each spelling of the option") {
  const char* const key = GENERATE("enable_graph_capture", "hip_graph_enable", "migraphx_hip_graph_enable");
  Ort::Session session = open_session(product_model(), {{key, "1"}, {"assume_whole_blocks", "1"}});
  const int compilations = watch.compilations;
  const std::array<Request, 2> requests{Request{64}, Request{256}};
  std::vector<Launches> eager;
  for (const Request& request : requests) {
    request.run(session, no_graph());
    eager.push_back(request.launches(session, no_graph()));
  }
  take_log(ORT_LOGGING_LEVEL_INFO);
  const int instantiations = watch.instantiations;
  for (std::size_t i = 0; i < 16; ++i) {
    const int replays = watch.graph_launches;
    CHECK_THAT(difference(requests.at(i % 2).launches(session), eager[i % 2]), Equals(""));
    if (i >= 8) CHECK(watch.graph_launches - replays == 1);
  }
  CHECK(watch.compilations - compilations == 2);
  CHECK(watch.instantiations - instantiations == 2);
  CHECK_THAT(take_log(ORT_LOGGING_LEVEL_INFO), ContainsSubstring("replays as a graph"));
}

// The program has one scratch buffer, in which the checker would find a race between two runs' streams.
TEST_CASE("Two threads make the launches of eager runs, one whole run after another") {
  Ort::Session session = open_session(perceptron_model(), vouched);
  const std::array<Request, 2> requests;
  requests[0].run(session, no_graph());
  const Launches eager = without_arguments(requests[0].launches(session, no_graph()));
  const int replays = watch.graph_launches;
  constexpr std::size_t runs = 40;
  in_threads(2, [&](int thread) {
    for (std::size_t i = 1; i <= runs; ++i)
      requests.at(static_cast<std::size_t>(thread))
          .run(session, i % 10 == 5 ? no_graph() : Ort::RunOptions{});
  });
  CHECK_THAT(difference(without_arguments(take_launches()), repeated(eager, 2 * runs)), Equals(""));
  CHECK(watch.graph_launches > replays);
}

TEST_CASE("Tensors that rotate through 300 addresses need one graph") {
  const UserStream stream;
  const std::vector<Request> requests(300);
  Ort::Session session = open_session(perceptron_model(), stream.options(vouched));
  requests[0].run(session, no_graph());
  const Launches eager = without_arguments(requests[0].launches(session, no_graph()));
  const int instantiations = watch.instantiations;
  const int replays = watch.graph_launches;
  for (int round = 0; round < 2; ++round) {
    for (const Request& request : requests) request.run(session, no_wait());
    stream.sync();
    CHECK_THAT(difference(without_arguments(take_launches()), repeated(eager, requests.size())), Equals(""));
  }
  CHECK(watch.instantiations - instantiations == 1);
  CHECK(watch.graph_launches > replays);
}

}  // namespace test::libraries
