// The start of a process, and fork.
#include <optional>

#include "core/child.hpp"
#include "stream/helpers.hpp"

namespace test {
namespace {

// The log opens before every ordinary static initializer, and is read after those of the headers above.
__attribute__((init_priority(200))) std::optional<tap::Log> startup_log{std::in_place};
const std::string startup_calls = [] {
  std::string names = startup_log->names();
  startup_log.reset();
  return names;
}();

TEST_CASE("Including the library calls nothing") { CHECK(startup_calls.empty()); }

// Hidden, because it needs a process of its own. CTest gives it one.
TEST_CASE("A child that was forked before the first use owns what it creates", "[.fresh]") {
  const Child child = in_child([] {
    auto stream = make_stream();
    const sg::Status synced = stream.sync();
    std::fprintf(stderr, "sync %s, close %s", synced.message().c_str(), stream.close().message().c_str());
  });
  CHECK_THAT(child.output, Catch::Matchers::EndsWith("sync ok, close ok"));
  CHECK(child.exit_code == 0);
  CHECK_OK(make_stream().close());
}

struct Inheritance {
  sg::OwnedStream stream = make_stream();
  sg::StreamHolder holder = make_stream();
  sg::Event event = must(sg::Event::create(gpu0));
  sg::EventPool events = must(sg::EventPool::create(gpu0));
  sg::EventLease event_lease = must(events.acquire());
  sg::StreamPool streams = must(sg::StreamPool::create());
  sg::StreamLease stream_lease = must(streams.acquire(gpu0));
  sg::ReleaseQueue releases = must(sg::ReleaseQueue::create(gpu0));
};

GPU_TEST("In a forked child close says so, destructors call nothing, and the parent is unharmed") {
  const Buffer<int> value{0};
  auto owned = std::make_unique<Inheritance>();
  REQUIRE_OK(owned->events.acquire());
  REQUIRE_OK(owned->streams.acquire(gpu0));
  const Gate gate;
  hold(gate, owned->stream.borrow());
  queue(owned->stream.borrow(), set, value.data(), 7);
  REQUIRE_OK(owned->releases.release_after(owned->stream.borrow(), std::make_shared<int>()));

  const tap::Log log;
  const auto destroy = [&] {
    owned.reset();
    std::fprintf(stderr, "calls [%s] reports [%s]", log.names().c_str(), reported().c_str());
  };
  CHECK(in_child(destroy).output == "calls [] reports []");
  const auto close = [&] {
    for (const sg::Status& status :
         {owned->stream.close(), owned->holder.close(), owned->event.close(), owned->events.close(),
          owned->streams.close(), owned->releases.close()}) {
      std::fprintf(stderr, "%s ", to_string(status.code()));
    }
    destroy();
  };
  CHECK(in_child(close).output == "forked forked forked forked forked forked calls [] reports []");

  gate.open();
  CHECK_OK(owned->releases.close());
  CHECK(value[0] == 7);
  CHECK_OK(owned->stream.close());
}

}  // namespace
}  // namespace test
