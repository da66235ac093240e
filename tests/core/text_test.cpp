#include "streamguard/core/detail/text.hpp"

#include <climits>
#include <cstdint>
#include <string>

#include "support/catch.hpp"

namespace {

TEST_CASE("A user's text is shown as one line of valid UTF-8") {
  using streamguard::detail::printable;
  CHECK(printable("a \xc3\xa9 \xe2\x82\xac \xf0\x9f\x99\x82") == "a \xc3\xa9 \xe2\x82\xac \xf0\x9f\x99\x82");
  CHECK(printable(std::string{"a\n\0\x7f", 4}) == R"(a\x0a\x00\x7f)");
  CHECK(printable("\xe2\x82") == R"(\xe2\x82)");                      // cut short
  CHECK(printable("\xe0\x80\xaf") == R"(\xe0\x80\xaf)");              // overlong
  CHECK(printable("\xed\xa0\x80") == R"(\xed\xa0\x80)");              // a surrogate
  CHECK(printable("\xf4\x90\x80\x80") == R"(\xf4\x90\x80\x80)");      // beyond Unicode
  CHECK(printable("\u0085\u2028") == R"(\xc2\x85\xe2\x80\xa8)");      // line breaks
  CHECK(printable("\u202e\u202c") == R"(\xe2\x80\xae\xe2\x80\xac)");  // an override of the direction
  CHECK(printable("\u2067\u2069") == R"(\xe2\x81\xa7\xe2\x81\xa9)");  // an isolate
  CHECK(printable("\u200f\u061c") == R"(\xe2\x80\x8f\xd8\x9c)");      // marks of direction
  CHECK(printable("\U000e0041") == R"(\xf3\xa0\x81\x81)");            // a hidden tag
  CHECK(printable("\xc3\xa9", streamguard::detail::Alphabet::ascii) == R"(\xc3\xa9)");
  CHECK(streamguard::detail::in_quotes("abc", 3) == R"("abc")");
  CHECK(streamguard::detail::in_quotes("abcd", 3) == R"("abc"...)");
}

TEST_CASE("The extreme integers are written exactly") {
  CHECK(streamguard::detail::decimal(UINT64_MAX) == "18446744073709551615");
  CHECK(streamguard::detail::signed_decimal(INT_MIN) == "-2147483648");
}

}  // namespace
