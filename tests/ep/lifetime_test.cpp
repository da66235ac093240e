// Creating a provider, and what its teardown may and may not do.
#include <sys/wait.h>
#include <unistd.h>

#include <optional>
#include <type_traits>

#include "ep/rig.hpp"

namespace test::ep {
namespace {

template <class T, class = void>
struct LendsStream : std::false_type {};
template <class T>
struct LendsStream<T, std::void_t<decltype(std::declval<T>().stream())>> : std::true_type {};

static_assert(LendsStream<sg::Run&>::value && !LendsStream<sg::Run>::value);
static_assert(LendsStream<sg::RunStream&>::value && !LendsStream<sg::RunStream>::value);
static_assert(!std::is_move_constructible_v<sg::Run> && !std::is_move_assignable_v<sg::Run>);
static_assert(std::is_nothrow_move_constructible_v<sg::RunStream> &&
              !std::is_copy_constructible_v<sg::RunStream>);
static_assert(std::is_nothrow_move_constructible_v<sg::ProviderStreams> &&
              !std::is_copy_constructible_v<sg::ProviderStreams>);
static_assert(!std::is_copy_constructible_v<sg::Notification>);

sg::Result<sg::ProviderStreams> on_stream(int device, const void* stream) {
  return sg::ProviderStreams::create(sg::ProviderOptions{sg::DeviceId{device}, stream});
}

}  // namespace

GPU_TEST("A provider made from text runs on that stream and reports its options back") {
  const sg::OwnedStream user = new_stream();
  const sg::OptionMap text{
      {"device_id", std::to_string(provider_device())},
      {"has_user_compute_stream", "1"},
      {"user_compute_stream", std::to_string(reinterpret_cast<std::uintptr_t>(user.get()))}};
  const auto provider = must(sg::ProviderStreams::create(must(sg::ProviderOptions::parse(text))));
  CHECK(provider.options().to_map() == text);
  auto run = provider.begin_run();
  CHECK(run->stream() == user.borrow());
}

GPU_TEST("With the flag on and address 0, a provider warns and uses its own streams") {
  const auto options =
      sg::ProviderOptions::parse({{"has_user_compute_stream", "1"}, {"user_compute_stream", "0"}});
  const auto provider = must(sg::ProviderStreams::create(*options));
  CHECK(contains(only_report(), "own streams and not the null stream"));
  CHECK(provider.options().to_map().at("has_user_compute_stream") == "0");
  auto run = provider.begin_run();
  CHECK(run->stream().get() != nullptr);
}

GPU_TEST("A user's stream on another device is refused, naming both") {
  NEED_GPUS(2);
  const sg::OwnedStream other = new_stream(0);
  const sg::Status status = on_stream(1, other.get()).error();
  CHECK(status.code() == Errc::wrong_device);
  CHECK(contains(status.text(), "user_compute_stream"));
  CHECK(contains(status.text(), "on device 0, not on device 1"));

  const Rig rig{Mode::own_streams};
  CHECK(contains(rig.provider.begin_run(other.borrow()).error().text(),
                 "device 0, but the provider is on device 1"));
  CHECK(code(rig.provider.acquire(other.borrow())) == Errc::wrong_device);
}

GPU_TEST("A provider refuses a missing device and impossible limits") {
  for (const int device : {-1, device_count()}) {
    CHECK(code(sg::ProviderStreams::create(sg::ProviderOptions{sg::DeviceId{device}})) ==
          Errc::no_such_device);
    CHECK(code(on_stream(device, nullptr)) == Errc::no_such_device);
  }
  sg::ProviderConfig no_streams;
  no_streams.max_streams = 0;
  CHECK(
      contains(sg::ProviderStreams::create(sg::ProviderOptions{}, no_streams).error().text(), "max_streams"));
  sg::ProviderConfig no_graphs;
  no_graphs.graphs.capacity = 0;
  CHECK(code(sg::ProviderStreams::create(sg::ProviderOptions{}, no_graphs)) == Errc::invalid_argument);
}

GPU_TEST("The per-thread stream is refused by name") {
  const tap::Log log;
  const sg::Status status = on_stream(0, per_thread_stream()).error();
  CHECK(status.code() == Errc::invalid_argument);
  CHECK(contains(status.text(), "per-thread"));
  CHECK_FALSE(log.touched(per_thread_stream()));

  const Rig rig{Mode::own_streams};
  CHECK(contains(rig.provider.begin_run(sg::BorrowedStream::per_thread(rig.device)).error().text(),
                 "per-thread"));
}

GPU_TEST("The null and legacy streams serve a provider, and are never asked for their device or destroyed") {
  const int device = provider_device();
  for (const Stream special : {Stream{}, legacy_stream()}) {
    const Buffer<int> ran_on{device};
    const tap::Log log;
    {
      const auto provider = must(on_stream(device, special));
      CHECK(provider.options().user_compute_stream() == reinterpret_cast<std::uintptr_t>(special));
      auto run = provider.begin_run();
      ran_on[0] = -2;
      CHECK(launch(run->stream().get(), report_device, ran_on.data()) == GPU(Success));
      CHECK_OK(run->end(Sync::yes));
      CHECK(ran_on[0] == (on_virtual_gpus() ? device : -1));
      CHECK_OK(provider.sync());
    }
    CHECK(log.count("StreamGetDevice") + log.count("StreamDestroy") + log.count("StreamCreate") == 0);
  }
}

GPU_TEST("Teardown does not touch a user's stream, even one that is busy") {
  Rig rig{Mode::user_stream};
  const Gate gate;
  hold(gate, rig.user.borrow());
  REQUIRE_OK(rig.run(rig.adding(1), Sync::no));
  const tap::Log log;
  SECTION("by close") { CHECK_OK(rig.provider.close()); }
  SECTION("by destruction") { const sg::ProviderStreams last = std::move(rig.provider); }
  SECTION("by assignment") { rig.provider = must(sg::ProviderStreams::create(sg::ProviderOptions{})); }
  CHECK_FALSE(log.touched(rig.user.get()));
  CHECK(log.host_waits() == 0);
  gate.open();
  CHECK_OK(queue_add(rig.user.borrow(), rig.counter.data(), 2));
  CHECK_OK(rig.user.sync());
  CHECK(rig.counter[0] == 3);
}

GPU_TEST("The user may destroy the stream before the provider, with graphs and buffers still held") {
  std::atomic<int> freed{0};
  Rig rig{Mode::user_stream, one_warmup()};
  for (int i = 0; i < 3; ++i) REQUIRE_OK(rig.run_graph(sg::GraphKey{1}, rig.adding(1), Sync::no));
  auto stream = must(rig.provider.acquire());
  REQUIRE_OK(stream.release_after(counted(freed)));
  REQUIRE_OK(rig.user.sync());
  const void* const handle = rig.user.get();
  REQUIRE_OK(rig.user.close());

  const tap::Log log;
  { const sg::RunStream last = std::move(stream); }
  CHECK_OK(rig.provider.close());
  CHECK_FALSE(log.touched(handle));
  CHECK(freed == 1);
  CHECK(rig.counter[0] == 3);
}

GPU_TEST("A creation that fails at any call leaves the user's stream alone") {
  const sg::OwnedStream user = new_stream();
  const int device = user.device().value();
  std::string failed_calls;
  for (int call = 1;; ++call) {
    const tap::Log log;
    const tap::Fault fault{call};
    const bool created = on_stream(device, user.get()).has_value();
    CHECK(created != fault.fired());
    CHECK(log.count("StreamDestroy") == 0);
    if (!fault.fired()) break;
    failed_calls += fault.name();
  }
  CHECK(contains(failed_calls, "StreamGetDevice"));
  CHECK_OK(user.sync());
}

GPU_TEST("Runs and streams outlive their provider, and a closed provider says so") {
  Rig rig{Mode::own_streams};
  {
    auto stream = must(rig.provider.acquire());
    auto run = rig.provider.begin_run();
    CHECK(rig.provider);
    CHECK_OK(rig.provider.close());
    CHECK_FALSE(rig.provider);
    CHECK_OK(run->launch(rig.adding(1)));
    CHECK_OK(run->end(Sync::yes));
    CHECK_OK(stream.launch(rig.adding(2)));
    CHECK_OK(stream.end_run(Sync::yes));
    CHECK(rig.counter[0] == 3);
  }
  CHECK(tap::live().streams == 1);
  CHECK(code(rig.provider.begin_run()) == Errc::invalid_state);
  CHECK(code(rig.provider.acquire()) == Errc::invalid_state);
  CHECK(code(rig.provider.sync()) == Errc::invalid_state);
  CHECK(code(rig.provider.copy(rig.counter.data(), rig.counter.data(), 1)) == Errc::invalid_state);
  CHECK(code(rig.provider.create_notification()) == Errc::invalid_state);
  CHECK_FALSE(rig.provider.release_graph(0));
  CHECK_OK(rig.provider.close());
}

GPU_TEST(
    "After fork the child's close is refused by name, its destructors call nothing, and the parent goes on") {
  Rig rig{Mode::own_streams, hasty(one_warmup())};
  for (int i = 0; i < 2; ++i) REQUIRE_OK(rig.run_graph(sg::GraphKey{1}, rig.adding(1), Sync::yes));
  std::optional destroyed{must(sg::ProviderStreams::create(sg::ProviderOptions{rig.device}))};
  std::optional stream{must(destroyed->acquire())};
  std::optional notification{must(destroyed->create_notification())};
  REQUIRE_OK(notification->activate(stream->stream()));
  REQUIRE_OK(stream->free_pinned_after(must(destroyed->allocator().allocate_pinned(64))));
  auto run = rig.provider.begin_run();

  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    const tap::Log log;
    const bool named = rig.provider.close().code() == Errc::forked;
    std::destroy_at(&run);
    notification.reset();
    stream.reset();
    destroyed.reset();
    _exit((named ? 0 : 1) + (log.total() == 0 ? 0 : 2) + (take_reports().empty() ? 0 : 4));
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK_OK(run->replay(sg::GraphKey{1}));
  CHECK_OK(run->end(Sync::yes));
  CHECK(rig.counter[0] == 3);
}

}  // namespace test::ep
