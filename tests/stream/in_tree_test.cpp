// The example of a provider inside ONNX Runtime's own tree.
#include "onnxruntime/in_tree.hpp"

#include "stream/helpers.hpp"

namespace test {
namespace {

using in_tree::ProviderStream;

/// Queues `*target += by` with a raw launch, as a compiled program does.
sg::Status add_in_tree(const ProviderStream& provider, int* target, int by) {
  return provider.on_device([&](Native stream) { return sg::check(launch(stream, add, target, by)); });
}

GPU_TEST("In tree: a run follows the work on the user's stream, which outlives the provider") {
  for (const bool flag : {true, false}) {
    const Buffer<int> value{0};
    const ForeignStream users;
    const Gate gate;
    hold(gate, users.view());
    queue(users.view(), set, value.data(), 2);
    const tap::Log log;
    {
      const auto provider = must(ProviderStream::create(0, flag, users.get()));
      CHECK(provider.handle() == users.get());
      CHECK_OK(add_in_tree(provider, value.data(), 3));
    }
    CHECK(log.count("StreamCreate") + log.count("StreamDestroy") + log.count("StreamSynchronize") == 0);
    queue(users.view(), mul, value.data(), 4);
    CHECK(value[0] == 0);
    gate.open();
    must(users.view().sync());
    CHECK(value[0] == 20);
    CHECK_FALSE(gate.expired());
  }
}

GPU_TEST("In tree: with no user's stream the provider owns one on its device") {
  const tap::Log log;
  {
    const auto provider = must(ProviderStream::create(last_gpu().value(), false, nullptr));
    CHECK(provider.handle() != nullptr);
    CHECK(must(sg::StreamValidator::device_of(provider.handle())) == last_gpu());
    CHECK(log.count("StreamDestroy") == 0);
  }
  CHECK(log.count("StreamCreate") == 1);
  CHECK(log.count("StreamDestroy") == 1);
}

GPU_TEST("In tree: a null user's stream is the null stream of the provider's device") {
  const Buffer<int> value{last_gpu().value()};
  const auto provider = must(ProviderStream::create(last_gpu().value(), true, nullptr));
  CHECK(provider.handle() == nullptr);
  const Gate gate;
  hold(gate, sg::BorrowedStream::null(last_gpu()));
  CHECK_OK(add_in_tree(provider, value.data(), 3));
  CHECK(value[0] == 0);
  CHECK(blocks_until_open(gate, "StreamSynchronize", [&] { CHECK_OK(provider.on_run_end(true)); }));
  CHECK(value[0] == 3);
}

GPU_TEST("In tree: an invalid stream and a device that does not exist are refused") {
  Native dead = ForeignStream{}.get();
  for (Native handle : {dead, reinterpret_cast<Native>(0x1234)})
    CHECK(code(ProviderStream::create(0, true, handle)) == sg::Errc::invalid_stream);
  for (const bool flag : {true, false})
    CHECK(code(ProviderStream::create(missing_gpu().value(), flag, nullptr)) == sg::Errc::no_such_device);
}

GPU_TEST("In tree: a stream of another device is refused, and stays usable") {
  NEED_GPUS(2);
  const ForeignStream users{gpu1};
  CHECK(code(ProviderStream::create(0, true, users.get())) == sg::Errc::wrong_device);
  CHECK_OK(users.view().sync());
}

GPU_TEST("In tree: the end of a run waits only when asked") {
  for (const bool borrows : {true, false}) {
    const Buffer<int> value{0};
    const ForeignStream users;
    const auto provider = must(ProviderStream::create(0, borrows, borrows ? users.get() : nullptr));
    const Gate gate;
    gate.hold(provider.handle());
    CHECK_OK(add_in_tree(provider, value.data(), 3));
    {
      const tap::Log log;
      CHECK_OK(provider.on_run_end(false));
      CHECK(log.total() == 0);
    }
    CHECK(value[0] == 0);
    CHECK(blocks_until_open(gate, "StreamSynchronize", [&] { CHECK_OK(provider.on_run_end(true)); }));
    CHECK(value[0] == 3);
  }
}

GPU_TEST("In tree: work runs on the provider's device, and the thread keeps its own, after an error too") {
  NEED_GPUS(2);
  const auto provider = must(ProviderStream::create(1, false, nullptr));
  CHECK(current_device() == 0);
  for (const sg::Status& outcome : {sg::Status{}, sg::Status{sg::Errc::launch_failed, "the work failed"}}) {
    int seen = -1;
    const sg::Status status = provider.on_device([&](Native /*stream*/) {
      seen = current_device();
      return outcome;
    });
    CHECK(status.code() == outcome.code());
    CHECK(seen == 1);
    CHECK(current_device() == 0);
  }
  CHECK_OK(provider.on_run_end(true));
  CHECK(current_device() == 0);
}

GPU_TEST("In tree: no work runs if the device cannot be selected") {
  NEED_GPUS(2);
  const auto provider = must(ProviderStream::create(1, false, nullptr));
  bool ran = false;
  const tap::Fault fault{"SetDevice"};
  const sg::Status status = provider.on_device([&](Native /*stream*/) {
    ran = true;
    return sg::Status{};
  });
  CHECK((fault.fired() && !status.ok() && !ran));
}

}  // namespace
}  // namespace test
