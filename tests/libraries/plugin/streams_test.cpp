// Which stream and GPU a run's work goes to, and when the host waits.
#include <future>

#include "application.hpp"
#include "support/threads.hpp"

namespace test::libraries {

TEST_CASE("A run follows the work on the user's stream, and waits only if synchronization is on") {
  const bool graphs = GENERATE(false, true);
  CAPTURE(graphs);
  Served& app = served(graphs);
  const int replays = watch.graph_launches;
  const Buffer<float> copy{plugin_gpu, app.request.y.size()};
  // The checker would find a race if the run did not keep its place between these two.
  const auto write_input = [&] {
    REQUIRE(hipMemsetAsync(app.request.x.data(), 0, app.request.x.bytes(), app.stream.handle) == hipSuccess);
  };
  const auto read_output = [&](const UserStream& on) {
    REQUIRE(hipMemcpyAsync(copy.data(), app.request.y.data(), copy.bytes(), hipMemcpyDefault, on.handle) ==
            hipSuccess);
    on.sync();
  };

  Hold hold{app.stream.handle, plugin_gpu};
  write_input();
  SECTION("It waits, so any stream may then read its output") {
    watch.last_awaited = nullptr;
    auto running = std::async(std::launch::async, [&] { app.request.run(app.session); });
    CHECK(eventually([&] { return watch.last_awaited == app.stream.handle; }));
    CHECK(running.wait_for(std::chrono::seconds{0}) == std::future_status::timeout);
    CHECK(take_launches().empty());
    CHECK(hold.open());
    running.get();
    CHECK_THAT(difference(take_launches(), app.eager), Equals(""));
    read_output(UserStream{});
  }
  SECTION("It returns while the stream is held") {
    app.request.run(app.session, no_wait());
    CHECK(take_launches().empty());
    CHECK(hold.open());
    read_output(app.stream);
    CHECK_THAT(difference(take_launches(), app.eager), Equals(""));
  }
  CHECK(watch.graph_launches - replays == (graphs ? 1 : 0));
}

TEST_CASE("The user's stream outlives a session, and so does the work that the session left on it") {
  const UserStream stream;
  const Request request;
  // The second session finds the stream as good as the first did.
  for (const char* graphs : {"0", "1"}) {
    Launches eager;
    {
      Ort::Session session = open_session(
          product_model(), stream.options({{"enable_graph_capture", graphs}, {"assume_whole_blocks", "1"}}));
      for (int i = 0; i < 6; ++i) eager = request.launches(session);
      request.run(session, no_wait());
    }
    request.y[0] = 1;
    CHECK(hipMemsetAsync(request.y.data(), 0, request.y.bytes(), stream.handle) == hipSuccess);
    stream.sync();
    CHECK(request.y[0] == 0);
    CHECK_THAT(difference(take_launches(), eager), Equals(""));
  }
}

TEST_CASE("Sessions run at once on their own streams, and one that is held does not hold up the others") {
  Served& held = served(false);
  Served& replaying = served(true);
  const Request third_request;
  Ort::Session third = open_session(product_model());
  third_request.run(third);
  const std::size_t launches_of_both = replaying.eager.size() + third_request.launches(third).size();

  Hold hold{held.stream.handle, plugin_gpu};
  watch.last_awaited = nullptr;
  auto waiting = std::async(std::launch::async, [&] { held.request.run(held.session); });
  CHECK(eventually([&] { return watch.last_awaited == held.stream.handle; }));
  constexpr std::size_t runs = 10;
  in_threads(2, [&](int thread) {
    for (std::size_t i = 0; i < runs; ++i) {
      if (thread == 0)
        replaying.request.run(replaying.session);
      else
        third_request.run(third);
    }
  });
  CHECK(take_launches().size() == runs * launches_of_both);
  CHECK(hold.open());
  waiting.get();
  CHECK_THAT(difference(take_launches(), held.eager), Equals(""));
}

TEST_CASE("A thread with another current device gets the session's GPU, and keeps its own") {
  const int gpu = GENERATE(1, 3);
  const bool fixed = GENERATE(false, true);  // A fixed batch is compiled when the session opens.
  const UserStream stream{gpu};
  const Request request{whole_batch, gpu};
  Ort::SessionOptions settings;
  if (fixed) settings.AddFreeDimensionOverrideByName("batch", whole_batch);
  const int compilations = watch.compilations;
  take_launches();
  Ort::Session session = open_session(
      product_model(), stream.options({{"enable_graph_capture", "1"}, {"assume_whole_blocks", "1"}}), gpu,
      std::move(settings));
  CHECK(watch.compilations - compilations == (fixed ? 1 : 0));
  CHECK(current_device() == 0);
  on_new_thread([&] {
    REQUIRE(hipSetDevice(2) == hipSuccess);
    for (int i = 0; i < 6; ++i) {
      request.run(session);
      CHECK(current_device() == 2);
    }
    session = Ort::Session{nullptr};
    CHECK(current_device() == 2);
  });
  const Launches launches = take_launches();
  CHECK(launches.size() >= 6);
  for (const Launch& launch : launches) CHECK(launch.gpu == gpu);
}

// This shows that a clean check of the other cases means something.
TEST_CASE("A mistake for the checker to find: another stream reads the output of a replay with no wait",
          "[.race]") {
  Served& app = served(true);
  const UserStream other;
  const Buffer<float> copy{plugin_gpu, app.request.y.size()};
  app.request.run(app.session, no_wait());
  CHECK(hipMemcpyAsync(copy.data(), app.request.y.data(), copy.bytes(), hipMemcpyDefault, other.handle) ==
        hipSuccess);
  other.sync();
  app.stream.sync();
}

}  // namespace test::libraries
