// What the child of a fork may do with its parent's objects: destroy them.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <optional>

#include "robustness/everything.hpp"

namespace robustness {
namespace {

/// Every owner, and every kind of unfinished business.
struct Inheritance {
  explicit Inheritance(int* counter) : objects{last_device(), counter} {
    must(run.error());
    must(recorded.begin_graph(sg::GraphKey{2}));
    must(recorded.launch(objects.body));
    must(objects.body(capture.recording()));
  }

  Everything objects;
  sg::Result<sg::Run> run = objects.provider.begin_run();
  sg::RunStream recorded = must(objects.provider.acquire());
  sg::Capture capture = must(objects.recorder.begin(objects.holder.borrow()));
};

/// Whether `work` passes in a child process, without a runtime call or a report.
bool passes_in_child(const std::function<void()>& work) {
  static_cast<void>(std::fflush(nullptr));
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);  // A call into the runtime may never return here.
    try {
      const tap::Log log;
      work();
      if (log.total() != 0) give_up("the child called " + log.names());
      for (const Status& report : test::take_reports()) must(report);
      _exit(0);
    } catch (const std::exception& failure) {
      static_cast<void>(std::fprintf(stderr, "%s\n", failure.what()));
      _exit(1);
    }
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

GPU_TEST("After fork the child destroys or closes every owner without a runtime call", "[fork]") {
  const test::Buffer<int> counter{last_device().value()};
  std::optional<Inheritance> inherited{std::in_place, counter.data()};

  CHECK(passes_in_child([&] { inherited.reset(); }));
  CHECK(passes_in_child([&] {
    for (const Status& status : inherited->objects.close()) {
      expect(status.code() == Errc::forked, "close says that the object is the parent's");
    }
    inherited.reset();
  }));

  const auto graph = inherited->capture.end();
  REQUIRE_OK(graph);
  CHECK_OK(inherited->objects.notification.wait_on_host());
  CHECK_OK(inherited->recorded.end_run(sg::Sync::yes));
  CHECK_OK(graph->launch(inherited->run->stream()));
  CHECK_OK(inherited->run->end(sg::Sync::yes));
  CHECK(counter[0] == Everything::additions + 2);
}

}  // namespace robustness
