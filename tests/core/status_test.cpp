#include <atomic>
#include <memory>
#include <set>
#include <string>

#include "core/child.hpp"
#include "support/allocations.hpp"
#include "support/api.hpp"

namespace {

TEST_CASE("A default Status is success") {
  const sg::Status status;
  CHECK(status.ok());
  CHECK(status.native() == 0);
  CHECK(status.message() == "ok");
}

TEST_CASE("A Status or a Result becomes a host's status or exception") {
  struct Host {
    Host() = default;
    Host(int given, std::string said) : code{given}, text{std::move(said)} {}
    int code = 0;
    std::string text;
  };
  const sg::Status error{sg::Errc::not_found, "no such key"};
  const auto host = error.as<Host>(5);
  CHECK((host.code == 5 && host.text == "not_found: no such key"));
  CHECK(sg::Status{}.as<Host>(5).code == 0);

  CHECK_THROWS_WITH(error.or_throw(), "not_found: no such key");
  CHECK_THROWS_AS(sg::Result<int>{error}.or_throw<Host>(5), Host);
  sg::Status{}.or_throw();
  CHECK(*sg::Result<std::unique_ptr<int>>{std::make_unique<int>(7)}.or_throw() == 7);
}

TEST_CASE("An error keeps its category, native code and text through copies and moves") {
  auto original = std::make_unique<sg::Status>(sg::Errc::wrong_device, "on 0, not on 1", 400);
  const sg::Status copy = *original;
  sg::Status assigned{sg::Errc::not_found, "replaced"};
  assigned = std::move(*original);
  original.reset();
  for (const sg::Status& status : {copy, assigned}) {
    CHECK_FALSE(status.ok());
    CHECK(status.code() == sg::Errc::wrong_device);
    CHECK(status.native() == 400);
    CHECK(status.message() == "wrong_device: on 0, not on 1");
  }
}

TEST_CASE("Context goes in front of an error's text, and an overlong text is cut") {
  const sg::Status cause{sg::Errc::out_of_memory, "no room", 2};
  const sg::Status annotated = streamguard::detail::annotate(cause, "device %d", 3);
  CHECK(annotated.message() == "out_of_memory: device 3: no room");
  CHECK(annotated.native() == 2);
  const sg::Status cut = streamguard::detail::annotate(cause, "%s", std::string(5000, 'x').c_str());
  CHECK(cut.text() == std::string(streamguard::detail::max_error_text - 1, 'x'));
}

TEST_CASE("Every category has a name of its own") {
  std::set<std::string> names{"unknown"};
  for (int code = 0; code <= static_cast<int>(sg::Errc::runtime_error); ++code) {
    CHECK(names.insert(to_string(static_cast<sg::Errc>(code))).second);
  }
}

TEST_CASE("Success allocates nothing") {
  const test::Allocations allocations;
  const sg::Result<int> result = 7;
  const sg::Status status = result.error();
  const std::size_t count = allocations.count();
  CHECK(status.ok());
  CHECK(count == 0);
}

TEST_CASE("A Result holds a value or an error, never neither") {
  sg::Result<std::unique_ptr<int>> value = std::make_unique<int>(7);
  REQUIRE(value);
  CHECK(value.error().ok());
  CHECK(value->get() == value.value().get());
  const std::unique_ptr<int> taken = *std::move(value);
  CHECK(*taken == 7);

  const sg::Result<int> error = sg::Status{sg::Errc::not_found, "no such key"};
  CHECK_FALSE(error.has_value());
  CHECK(error.error().message() == "not_found: no such key");
  CHECK(sg::Result<int>{sg::Status{}}.error().code() == sg::Errc::invalid_argument);
}

TEST_CASE("A Result builds in place what cannot move") {
  const sg::Result<std::atomic<int>> result{std::in_place, 7};
  CHECK(result->load() == 7);
}

TEST_CASE("or_abort prints an error and aborts, and lets success pass") {
  sg::Status{}.or_abort();
  const test::Child child = test::in_child([] { sg::Status{sg::Errc::not_found, "no such key"}.or_abort(); });
  CHECK(child.signal == SIGABRT);
  CHECK(child.output == "streamguard: not_found: no such key\n");
}

TEST_CASE("STREAMGUARD_TRY returns the error of a Status or a Result, and evaluates it once") {
  const sg::Status error{sg::Errc::not_found, "no such key"};
  int calls = 0;
  const auto pass_on = [&](auto outcome) -> sg::Result<int> {
    STREAMGUARD_TRY([&] {
      ++calls;
      return outcome;
    }());
    return 7;
  };
  CHECK(pass_on(error).error().message() == error.message());
  CHECK(pass_on(sg::Result<bool>{error}).error().message() == error.message());
  CHECK(*pass_on(sg::Status{}) == 7);
  CHECK(*pass_on(sg::Result<bool>{false}) == 7);
  CHECK(calls == 4);
}

TEST_CASE("STREAMGUARD_TRY_ASSIGN declares or assigns the value, or returns the error") {
  using Pointer = std::unique_ptr<int>;
  sg::Result<std::string> named{std::string(100, 'x')};
  const auto sum = [&](sg::Result<Pointer> given) -> sg::Result<std::size_t> {
    bool flag = true;
    // clang-format off
    STREAMGUARD_TRY_ASSIGN(flag, sg::Result<bool>{false}); STREAMGUARD_TRY_ASSIGN(const auto copy, named);
    // clang-format on
    STREAMGUARD_TRY_ASSIGN(const auto pair, sg::Result<std::pair<int, int>>{{1, 2}});
    STREAMGUARD_TRY_ASSIGN(const Pointer pointer, std::move(given));
    return flag ? 0 : copy.size() + static_cast<std::size_t>(*pointer + pair.second);
  };
  CHECK(*sum(std::make_unique<int>(10)) == 112);
  CHECK(named->size() == 100);
  CHECK(sum(sg::Status{sg::Errc::not_found, "none"}).error().message() == "not_found: none");
}

TEST_CASE("Using the value of an error prints the error and aborts") {
  sg::Result<std::string> failed = sg::Status{sg::Errc::not_found, "no such key"};
  const std::function<void()> uses[] = {[&] { failed.value().clear(); }, [&] { (*failed).clear(); },
                                        [&] { failed->clear(); }};
  for (const auto& use : uses) {
    const test::Child child = test::in_child(use);
    CHECK(child.signal == SIGABRT);
    CHECK(child.output == "streamguard: not_found: the value of a failed Result was used: no such key\n");
  }
}

TEST_CASE("By default a report is one line on stderr") {
  const auto report = [] { test::VendorRuntime::report({sg::Errc::unavailable, "no driver"}); };
  CHECK(test::in_child(report).output == "streamguard: unavailable: no driver\n");
}

GPU_TEST("The result of a raw call becomes a Status, and its failure leaves the last-error slot") {
  CHECK_OK(sg::check(GPU(Success)));
  const sg::Status status = sg::check(GPU(SetDevice)(test::device_count()), "choosing");
  CHECK(GPU(PeekAtLastError)() == GPU(Success));
  CHECK(status.code() == sg::Errc::no_such_device);
  CHECK(status.native() == tap::error::invalid_device);
  CHECK(status.text() ==
        std::string{"choosing returned "} + GPU(GetErrorName)(GPU(ErrorInvalidDevice)) + " (101)");
}

}  // namespace
