// What graphs and notifications need of the tracker beyond what a ReleaseQueue shows.
#include "stream/helpers.hpp"

namespace test {
namespace {

using Tracker = streamguard::detail::Tracker<Runtime>;

/// Retires the completion with an object, and returns what tells when that is gone.
std::weak_ptr<int> retire(Tracker& tracker, Tracker::Completion& completion) {
  const auto object = std::make_shared<int>();
  auto payload = streamguard::detail::own_resource(object);
  tracker.retire(completion, payload);
  return object;
}

sg::Status mark(Tracker& tracker, Tracker::Completion& completion, Native stream) {
  REQUIRE_OK(tracker.prepare(completion, stream));
  return tracker.mark(completion, stream);
}

GPU_TEST("A completion that is retired late is still freed in the order of its mark") {
  Tracker tracker{gpu0};
  const auto stream = make_stream();
  Tracker::Completion early;
  Tracker::Completion late;
  Tracker::Completion copy;
  const Gate gate;
  CHECK_OK(mark(tracker, early, stream.get()));
  CHECK_OK(mark(tracker, late, stream.get()));
  hold(gate, stream.borrow());
  CHECK_OK(mark(tracker, late, stream.get()));
  if (!Runtime::events_outlive_streams) CHECK_OK(tracker.duplicate(late, copy));
  const auto behind_gate = retire(tracker, late);
  const auto behind_copy = retire(tracker, copy);
  const auto before_gate = retire(tracker, early);
  CHECK(eventually([&] { return tracker.collect().ok() && before_gate.expired(); }));
  CHECK_FALSE(behind_gate.expired());
  CHECK(behind_copy.expired() == Runtime::events_outlive_streams);
}

GPU_TEST("A completion that was never marked holds nothing back") {
  Tracker tracker{gpu0};
  const auto stream = make_stream();
  Tracker::Completion completion;
  REQUIRE_OK(tracker.prepare(completion, stream.get()));
  CHECK(retire(tracker, completion).expired());
  CHECK(tracker.pending() == 0);
}

GPU_TEST("A mark that fails is tried again, and after a second failure the host waits for the work") {
  Tracker tracker{gpu0};
  const auto stream = make_stream();
  Tracker::Completion completion;
  const Gate gate;
  hold(gate, stream.borrow());
  {
    const tap::Fault once{"EventRecord"};
    CHECK(mark(tracker, completion, stream.get()).code() == sg::Errc::runtime_error);
    CHECK(completion.marked());
  }
  const tap::Fault twice{"EventRecord", 2};
  CHECK(blocks_until_open(gate, "StreamSynchronize",
                          [&] { CHECK_FALSE(mark(tracker, completion, stream.get()).ok()); }));
  tracker.recycle(completion);
}

}  // namespace
}  // namespace test
