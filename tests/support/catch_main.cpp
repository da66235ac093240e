// The main function of every test program. With either major version of Catch2, a skipped case prints one
// line, and the exit status is 0 (passed), 1 (failed) or 77 (every case skipped).
#if defined(STREAMGUARD_CATCH2_V2)
#define CATCH_CONFIG_RUNNER
#else
#include <catch2/catch_session.hpp>
#include <catch2/catch_test_case_info.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#endif

#include <cstdio>
#include <string>

#include "support/catch.hpp"

namespace {

struct Progress {
  std::string skip_reason;  // of the running case; empty unless it was skipped
  int cases = 0;
  int skipped = 0;
  bool failed = false;
} progress;

#if defined(STREAMGUARD_CATCH2_V2)
using ListenerBase = Catch::TestEventListenerBase;
const std::string& name_of(const Catch::TestCaseStats& stats) { return stats.testInfo.name; }
#else
using ListenerBase = Catch::EventListenerBase;
const std::string& name_of(const Catch::TestCaseStats& stats) { return stats.testInfo->name; }
#endif

class SkipListener : public ListenerBase {
 public:
  using ListenerBase::ListenerBase;

#if !defined(STREAMGUARD_CATCH2_V2)
  void assertionEnded(const Catch::AssertionStats& stats) override {
    if (stats.assertionResult.getResultType() == Catch::ResultWas::ExplicitSkip) {
      progress.skip_reason = "(" + std::string{stats.assertionResult.getMessage()} + ")";
    }
  }
#endif

  void testCaseEnded(const Catch::TestCaseStats& stats) override {
    ++progress.cases;
    progress.failed = progress.failed || stats.totals.assertions.failed > 0;
    if (!progress.skip_reason.empty()) {
      ++progress.skipped;
      std::printf("Skipped case: %s %s\n", name_of(stats).c_str(), progress.skip_reason.c_str());
      progress.skip_reason.clear();
    }
  }
};

}  // namespace

CATCH_REGISTER_LISTENER(SkipListener)

#if defined(STREAMGUARD_CATCH2_V2)
void test::skip(const std::string& reason) {
  progress.skip_reason = "(" + reason + ")";
  throw Catch::TestFailureException{};  // Unwinds the case; only a recorded assertion would fail it.
}
#endif

int main(int argc, char** argv) {
  Catch::Session session;
#if defined(STREAMGUARD_CATCH2_V2)
  session.configData().warnings = Catch::WarnAbout::NoTests;  // As in v3, a filter must match something.
#endif
  const int status = session.run(argc, argv);
  if (!progress.failed && progress.cases > 0 && progress.skipped == progress.cases) {
    return 77;
  }
  return status == 0 ? 0 : 1;
}
