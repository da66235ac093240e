// The options of a session, and what the plugin says about itself.
#include <sstream>

#include "application.hpp"

namespace test::libraries {
namespace {

/// What a session with these options reports in its log.
Options reported_for(const Options& options) {
  take_log(ORT_LOGGING_LEVEL_INFO);
  open_session(product_model(), options);
  const std::string log = take_log(ORT_LOGGING_LEVEL_INFO);
  const std::size_t start = log.find("options: device_id=");
  REQUIRE(start != std::string::npos);
  std::istringstream line{log.substr(start, log.find('\n', start) - start)};
  Options reported;
  for (std::string word; line >> word;) {
    if (const std::size_t sign = word.find('='); sign != std::string::npos)
      reported[word.substr(0, sign)] = word.substr(sign + 1);
  }
  return reported;
}

const Options own_streams{{"device_id", "1"}, {"has_user_compute_stream", "0"}, {"user_compute_stream", "0"}};

}  // namespace

TEST_CASE("The stream options are parsed and reported back, and the report gives the same session again") {
  const UserStream stream;
  std::ostringstream hexadecimal;
  hexadecimal << static_cast<const void*>(stream.handle);
  const Options reported = reported_for({{"user_compute_stream", hexadecimal.str()}});
  CHECK(reported == stream.options({{"device_id", "1"}}));
  CHECK(reported_for(reported) == reported);
  CHECK(reported_for({}) == own_streams);
  CHECK(reported_for(own_streams) == own_streams);

  Ort::Session session = open_session(product_model(), reported);
  Request{}.run(session);
  CHECK(watch.last_awaited == stream.handle);
}

TEST_CASE("With a missing or null stream, a session warns and runs on a stream of its own") {
  Options options{{"has_user_compute_stream", "1"}};
  if (GENERATE(false, true)) options["user_compute_stream"] = "0";
  take_log(ORT_LOGGING_LEVEL_WARNING);
  CHECK(reported_for(options) == own_streams);
  CHECK_THAT(take_log(ORT_LOGGING_LEVEL_WARNING), ContainsSubstring("uses its own streams"));

  Ort::Session session = open_session(product_model(), options);
  const Request request;
  CHECK_FALSE(request.launches(session).empty());
  CHECK(watch.last_awaited != nullptr);
}

TEST_CASE("A session refuses a stream that is invalid or another GPU's, and a malformed option") {
  const auto open = [](const Options& options) { open_session(product_model(), options); };
  const UserStream elsewhere{2};
  CHECK_THROWS_WITH(open(elsewhere.options()), ContainsSubstring("is on device 2, not on device 1"));
  const Options destroyed = UserStream{}.options();
  CHECK_THROWS_WITH(open(destroyed), ContainsSubstring("invalid_stream"));
  CHECK_THROWS_WITH(open({{"user_compute_stream", "ff"}}),
                    ContainsSubstring("user_compute_stream is \"ff\""));
  CHECK_THROWS_WITH(open({{"device_id", "2"}}), ContainsSubstring("device_id is 2"));
  CHECK_THROWS_WITH(open({{"assume_whole_blocks", "yes"}}),
                    ContainsSubstring("assume_whole_blocks is \"yes\""));
  CHECK(current_device() == 0);
}

TEST_CASE("Each device names its architecture") {
  CHECK_THAT(ep_device(plugin_gpu).EpMetadata().GetKeyValuePairs()["arch"], ContainsSubstring("gfx90a"));
}

}  // namespace test::libraries
