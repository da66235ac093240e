// Provider options and run options as text.
#include <cstdint>
#include <locale>
#include <set>
#include <sstream>
#include <string>

#include "ep/rig.hpp"

namespace test::ep {
namespace {

constexpr const char* flag_key = "has_user_compute_stream";
constexpr const char* stream_key = "user_compute_stream";
constexpr const char* no_wait_key = "disable_synchronize_execution_providers";

sg::ProviderOptions parsed(const sg::OptionMap& text, const sg::ParseOptions& how = {}) {
  return must(sg::ProviderOptions::parse(text, how));
}

std::string refusal(const sg::OptionMap& text, const sg::ParseOptions& how = {}) {
  const sg::Status status = sg::ProviderOptions::parse(text, how).error();
  CHECK(status.code() == Errc::invalid_option);
  return status.text();
}

struct GroupsDigits : std::numpunct<char> {
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

}  // namespace

TEST_CASE("Without options a provider has its own streams on device 0") {
  const sg::ProviderOptions options = parsed({{"gpu_mem_limit", "not ours to judge"}});
  CHECK(options == sg::ProviderOptions{});
  CHECK(options.warnings().empty());
  CHECK(options.to_map() == sg::OptionMap{{"device_id", "0"}, {flag_key, "0"}, {stream_key, "0"}});
}

TEST_CASE("Every pair of flag and address has a visible result that round-trips") {
  const char* const absent = nullptr;
  for (const char* flag : {absent, "0", "1"}) {
    for (const char* address : {absent, "0", "1", "2", "94112233445566"}) {
      const bool on = flag != nullptr && *flag == '1';
      const bool off = flag != nullptr && !on;
      const bool borrows = address != nullptr && *address != '0';
      sg::OptionMap text{{"device_id", "3"}};
      if (flag != nullptr) text[flag_key] = flag;
      if (address != nullptr) text[stream_key] = address;
      CAPTURE(on, off, borrows);

      const sg::ProviderOptions options = parsed(text);
      CHECK(options.has_user_compute_stream() == borrows);
      CHECK(options.warnings().size() == ((borrows ? off : on) ? 1U : 0U));
      const sg::OptionMap expected{
          {"device_id", "3"}, {flag_key, borrows ? "1" : "0"}, {stream_key, borrows ? address : "0"}};
      CHECK(options.to_map() == expected);
      CHECK(parsed(options.to_map()) == options);
      CHECK(parsed(options.to_map()).warnings().empty());
    }
  }
}

TEST_CASE("The flag without an address can instead borrow the null stream, or be refused") {
  const sg::ParseOptions borrow{"", sg::NullStreamPolicy::borrow};
  const sg::ParseOptions refuse{"", sg::NullStreamPolicy::refuse};
  for (const sg::OptionMap& text :
       {sg::OptionMap{{flag_key, "1"}}, sg::OptionMap{{flag_key, "1"}, {stream_key, "0x0"}}}) {
    const sg::ProviderOptions options = parsed(text, borrow);
    CHECK(options == sg::ProviderOptions{sg::DeviceId{0}, nullptr});
    CHECK(options.to_map().at(flag_key) == "1");
    CHECK(options.warnings().empty());
    CHECK(parsed(options.to_map(), borrow) == options);
    CHECK(contains(refusal(text, refuse), "expected the address of a stream"));
  }
  CHECK_FALSE(parsed({{stream_key, "0"}}, borrow).has_user_compute_stream());
  CHECK_FALSE(parsed({{flag_key, "0"}}, refuse).has_user_compute_stream());
}

TEST_CASE("Numbers and flags are accepted as people type them") {
  for (const char* text : {"26", "026", "0x1a", "0X1A", "0x0000001A", " 26", "26\r\n", "\t0x1A  "}) {
    CAPTURE(text);
    const sg::ProviderOptions options = parsed({{"device_id", text}, {stream_key, text}});
    CHECK(options.device().value() == 26);
    CHECK(options.user_compute_stream() == 26);
    CHECK(must(sg::RunOptions::parse({{"gpu_graph_id", text}})).graph_id == 26);
  }
  const sg::ParseOptions borrow{"", sg::NullStreamPolicy::borrow};
  for (const char* text : {"1", "true", "True", "TRUE", " tRuE\n"}) {
    CHECK(parsed({{flag_key, text}}, borrow).has_user_compute_stream());
  }
  for (const char* text : {"0", "false", "False", "FALSE", "0 "}) {
    CHECK_FALSE(parsed({{flag_key, text}}, borrow).has_user_compute_stream());
  }
}

TEST_CASE("Any other value is refused with the key, the value and the expected form") {
  for (const std::string text : {"",    " ",    "-1",    "+1",   "0x",      "x1",          "ff",     "0x0x1",
                                 "0b1", "1 2",  "12abc", "1.0",  "9.4E+13", "1,000",       "1.000",  "1_000",
                                 "NaN", "None", "(nil)", "#N/A", "'1'",     "c_void_p(7)", "%s%n%p", "{0}"}) {
    for (const std::string key : {"device_id", flag_key, stream_key}) {
      CHECK(
          contains(refusal({{key, text}}), std::string{key}.append(" is \"").append(text) + "\"; expected "));
    }
  }
  CHECK(refusal({{flag_key, "on"}}) == "has_user_compute_stream is \"on\"; expected 0, 1, true or false");
  CHECK(contains(refusal({{flag_key, "2"}}), "expected 0, 1"));
}

TEST_CASE("A warning or a refusal shows the bytes that an eye would miss") {
  const std::pair<std::string, std::string> hidden[] = {
      {"\ufeff", R"(\xef\xbb\xbf)"}, {"\u00a0", R"(\xc2\xa0)"},     {"\u200b", R"(\xe2\x80\x8b)"},
      {"\u00ad", R"(\xc2\xad)"},     {"\uff3f", R"(\xef\xbc\xbf)"}, {"\r", R"(\x0d)"}};
  for (const auto& [bytes, shown] : hidden) {
    CHECK(contains(refusal({{"device_id", bytes + "1x"}}), '"' + shown + "1x"));
    CHECK(contains(parsed({{"device" + bytes + "_id", "1"}}).warnings().at(0), "device" + shown + "_id"));
  }
  CHECK(contains(parsed({{"d\u0435vice_id", "1"}}).warnings().at(0), R"(d\xd0\xb5vice_id)"));  // Cyrillic.
}

TEST_CASE("A number is never wrapped or cut short") {
  const std::pair<const char*, std::uint64_t> exact[] = {{"4294967297", 0x100000001U},
                                                         {"9223372036854775809", 0x8000000000000001U},
                                                         {"18446744073709551615", UINT64_MAX},
                                                         {"0xFFFFFFFFFFFFFFFE", UINT64_MAX - 1}};
  for (const auto& [text, value] : exact) {
    const sg::ProviderOptions options = parsed({{stream_key, text}});
    CHECK(options.user_compute_stream() == value);
    CHECK(options.to_map().at(stream_key) == std::to_string(value));
  }
  for (const char* text : {"18446744073709551616", "18446744073709551617", "0x10000000000000001"}) {
    CHECK(contains(refusal({{stream_key, text}}), text));
  }
  CHECK(parsed({{"device_id", "32767"}}).device().value() == 32767);
  for (const char* text : {"32768", "65537", "4294967297"}) {
    CHECK(contains(refusal({{"device_id", text}}), "from 0 to 32767"));
  }
  CHECK(contains(refusal({{stream_key, std::string{"12\0"
                                                   "34",
                                                   5}}}),
                 "\"12\\x0034\""));
}

TEST_CASE("A locale that groups digits changes nothing") {
  struct Restore {
    std::locale previous;
    ~Restore() { std::locale::global(previous); }
  } const restore{std::locale::global(std::locale{std::locale::classic(), new GroupsDigits})};
  std::ostringstream grouped;
  grouped << 94112233445566;
  REQUIRE(grouped.str() == "94.112.233.445.566");

  const sg::OptionMap text{{"device_id", "1000"}, {flag_key, "1"}, {stream_key, "94112233445566"}};
  CHECK(parsed(text).to_map() == text);
  CHECK(contains(refusal({{stream_key, grouped.str()}}), grouped.str()));
  CHECK(sg::RunOptions{Sync::yes, -12345}.to_map().at("gpu_graph_id") == "-12345");
}

TEST_CASE("A refusal is one short line of valid text, whatever the value") {
  CHECK(contains(refusal({{"device_id", "1\nerror: \x1b[2J\xff"}}), "\"1\\x0aerror: \\x1b[2J\\xff\""));
  const std::string huge(1U << 20U, '0');
  for (const std::string& message : {refusal({{"device_id", huge}}), refusal({{stream_key, huge + "1"}}),
                                     sg::RunOptions::parse({{no_wait_key, huge}}).error().message()}) {
    CHECK(message.size() < 256);
    CHECK(contains(message, "(104857"));
  }
}

TEST_CASE("With a prefix, only keys that have it are read and written") {
  const sg::ParseOptions how{"ep.myep."};
  const sg::ProviderOptions options =
      parsed({{"ep.myep.device_id", "2"}, {"ep.myep.user_compute_stream", "64"}, {"device_id", "junk"}}, how);
  const sg::OptionMap expected{{"ep.myep.device_id", "2"},
                               {"ep.myep.has_user_compute_stream", "1"},
                               {"ep.myep.user_compute_stream", "64"}};
  CHECK(options.to_map(how.prefix) == expected);
  CHECK(contains(refusal({{"ep.myep.device_id", "x"}}, how), "ep.myep.device_id is \"x\""));
}

TEST_CASE("A key that is nearly one of ours is ignored with a warning") {
  for (const std::string key : {"DEVICE_ID", "device_id ", "Device ID", "device-id", "deviceId",
                                "\"device_id\"", "--device-id=", "devce_id", "device_i", "device_idd",
                                "devcie_id", "Devce_ID", "evice_id", "devise_id", "devicve_id"}) {
    const sg::ProviderOptions options = parsed({{key, "1"}});
    CHECK(options.device().value() == 0);
    CHECK(options.warnings() == std::vector{"the key \"" + key + "\" is ignored; write \"device_id\""});
  }
  for (const char* key : {"ep.gpu.devce_id", "EP.GPU.Devce_ID", "ep_gpu_device_id"}) {
    CAPTURE(key);
    CHECK(parsed({{key, "1"}}, {"ep.gpu."}).warnings().size() == 1);
  }
  for (const char* key : {"GPU_GRAPH_ID", "disable_synchronise_execution_providers"}) {
    CAPTURE(key);
    CHECK(must(sg::RunOptions::parse({{key, "1"}})).warnings.size() == 1);
  }
}

TEST_CASE("A key that may be meant gives no warning") {
  for (const char* key :
       {"", "device", "device_ids", "device_id2", "device1_id", "device_ip", "service_id", "x.device_id",
        "\u8bbe\u5907\u7f16\u53f7_id", flag_key, stream_key, "user_compute_streams", "npu_graph_id"}) {
    CAPTURE(key);
    CHECK(parsed({{key, "0"}}).warnings().empty());
    CHECK(must(sg::RunOptions::parse({{key, "0"}})).warnings.empty());
  }
  CHECK(parsed({{"device_id", "1"}, {"DEVICE_ID", "2"}}).warnings().empty());
  for (const char* prefix : {"ep.gpu2.", "ep.gp.", "ep.npu.", "ep.gpud.", " "}) {
    CAPTURE(prefix);
    CHECK(parsed({{"ep.gpu.device_id", "1"}, {"", "1"}}, {prefix}).warnings().empty());
  }
}

TEST_CASE("Options compare and hash by meaning, not by spelling") {
  const std::hash<sg::ProviderOptions> hash;
  const sg::ProviderOptions plain = parsed({{"device_id", "1"}, {flag_key, "1"}, {stream_key, "255"}});
  const sg::ProviderOptions odd = parsed({{"device_id", " 01"}, {flag_key, "FALSE"}, {stream_key, "0xFF"}});
  CHECK(plain == odd);
  CHECK(hash(plain) == hash(odd));

  const std::vector<sg::ProviderOptions> distinct{
      plain, parsed({{stream_key, "255"}}), parsed({{"device_id", "1"}, {stream_key, "256"}}),
      sg::ProviderOptions{sg::DeviceId{1}}, sg::ProviderOptions{sg::DeviceId{1}, nullptr}};
  std::set<std::size_t> hashes;
  for (const sg::ProviderOptions& a : distinct) {
    hashes.insert(hash(a));
    for (const sg::ProviderOptions& b : distinct) CHECK((a != b) == (&a != &b));
  }
  CHECK(hashes.size() == distinct.size());
}

TEST_CASE("Any text but 0 disables a run's wait, with a warning unless it clearly asks for that") {
  CHECK(must(sg::RunOptions::parse({})) == sg::RunOptions{Sync::yes, 0});
  CHECK(must(sg::RunOptions::parse({{no_wait_key, "0"}})).sync == Sync::yes);
  for (const std::string text : {"1", "true", " True", "false", "False", "", "0 ", "00", "no"}) {
    CAPTURE(text);
    const sg::RunOptions options = must(sg::RunOptions::parse({{no_wait_key, text}}));
    CHECK(options.sync == Sync::no);
    const bool clear = text == "1" || contains(text, "rue");
    REQUIRE(options.warnings.size() == (clear ? 0U : 1U));
    if (!clear) CHECK(contains(options.warnings.front(), '"' + text + "\", which disables the wait"));
  }
}

TEST_CASE("A graph id is any 32-bit integer") {
  for (const int id : {0, -1, 7, INT32_MAX, INT32_MIN}) {
    const sg::RunOptions options{Sync::no, id};
    CHECK(options.to_map().at("gpu_graph_id") == std::to_string(id));
    CHECK(must(sg::RunOptions::parse(options.to_map())) == options);
  }
  for (const std::string text : {"2147483648", "-2147483649", "4294967295", "", "-", "--1", "- 1", "1.0"}) {
    const sg::Status status = sg::RunOptions::parse({{"gpu_graph_id", text}}).error();
    CHECK(status.code() == Errc::invalid_option);
    CHECK(contains(status.text(), "gpu_graph_id is \"" + text + "\"; expected"));
  }
}

GPU_TEST("Parsing makes no runtime call") {
  const tap::Log log;
  const sg::ProviderOptions options = parsed({{"device_id", "99"}, {stream_key, "0x1234"}});
  CHECK(parsed(options.to_map()) == options);
  CHECK(code(sg::ProviderOptions::parse({{stream_key, "x"}})) == Errc::invalid_option);
  CHECK_OK(sg::RunOptions::parse({{"gpu_graph_id", "1"}}));
  CHECK(log.names().empty());
}

}  // namespace test::ep
