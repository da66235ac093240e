// Hooks called directly, in orders that the host cannot be made to produce on demand.
#include <streamguard/hosts/onnxruntime.hpp>

#include "host.hpp"
#include "support/api.hpp"
#include "support/threads.hpp"

namespace test {
namespace {

namespace plugin = streamguard::detail::plugin;

struct Hooks {
  explicit Hooks(const streamguard::ort::PluginInfo& info = {"Hooks"})
      : owner{std::make_shared<plugin::Plugin<Runtime>>(Ort::GetApi(), ORT_API_VERSION, info)} {
    REQUIRE_OK(owner->find_gpus());
  }

  [[nodiscard]] auto open() const {
    return plugin::Session<Runtime>::open(owner, sg::DeviceId{0}, {}).value();
  }

  /// Without a session it is the environment's.
  [[nodiscard]] plugin::TensorAllocator<Runtime> allocator(
      std::size_t device, plugin::SharedSession<Runtime> session = {}) const {
    return {owner, owner->gpus.at(device), std::move(session)};
  }

  plugin::SharedPlugin<Runtime> owner;
};

/// Whether the runtime gets a new block back as soon as it is freed.
bool frees_at_once(plugin::TensorAllocator<Runtime> allocator) {
  const tap::Log log;
  allocator.Free(&allocator, allocator.Alloc(&allocator, 4));
  return log.count("Free") == 1;
}

GPU_TEST("Flush waits for a stream that is shared") {
  streamguard::ort::PluginInfo info{"Hooks"};
  info.config.max_streams = 1;
  const Hooks hooks{info};
  const auto session = hooks.open();
  const auto first = session->acquire().value();
  plugin::SyncStream<Runtime> second{hooks.owner, session, session->acquire().value(),
                                     session->streams.release_queue()};
  CHECK(second.GetHandle(&second) == first.stream().get());
  const tap::Log log;
  CHECK(second.Flush(&second) == nullptr);
  CHECK(log.count("StreamSynchronize", first.stream().get()) == 1);
}

GPU_TEST("An allocation that fails before a run's first kernel is reported, and not charged to the run") {
  const Hooks hooks;
  const auto session = hooks.open();
  auto allocator = hooks.allocator(0);
  REQUIRE_OK(session->start_run(nullptr));
  const tap::Fault fault{"Malloc"};
  CHECK(allocator.Alloc(&allocator, 4) == nullptr);
  CHECK(take_reports().size() == 1);
  CHECK_OK(session->end_run(sg::Sync::no));
}

GPU_TEST("A graph keeps only what its own threads free, of its own session and device") {
  NEED_GPUS(2);
  const Hooks hooks;
  const auto captured = hooks.open();
  const auto other = hooks.open();
  REQUIRE_OK(captured->start_run(nullptr));
  const auto capture_a_kernel = [&] {
    hooks.owner->runs.visit_candidates(captured.get(),
                                       [&](auto& run) { run.note_kernel(&captured->blocks); });
  };
  capture_a_kernel();
  on_new_thread([&] {
    CHECK(frees_at_once(hooks.allocator(0)));
    capture_a_kernel();  // As a pool thread does.
    CHECK_FALSE(frees_at_once(hooks.allocator(0)));
    CHECK(frees_at_once(hooks.allocator(0, other)));
    CHECK(frees_at_once(hooks.allocator(1)));
  });
  CHECK_FALSE(frees_at_once(hooks.allocator(0, captured)));

  const tap::Log log;
  CHECK_OK(other->close());
  CHECK(log.count("Free") == 0);
  CHECK_OK(captured->close());
  CHECK(log.count("Free") == 2);
}

}  // namespace
}  // namespace test
