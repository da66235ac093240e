// VGPU_ARCH and VGPU_MEMORY, as people type them.
#include <string>
#include <tuple>
#include <utility>

#include "launch.hpp"

namespace vgpu_test {
namespace {

using Typed = std::pair<std::string, std::string>;  // a value, and what it must lead to

void expect_refusal(const std::string& variable, const Typed& typed) {
  const Outcome outcome = launch("./machine", variable + "='" + typed.first + "'");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.output, ContainsSubstring(variable + " is \"" + typed.first + "\"; ") &&
                                 ContainsSubstring(typed.second));
}

}  // namespace

TEST_CASE("The features of VGPU_ARCH come in any order, and one that is left out is off") {
  const auto [value, target] =
      GENERATE(Typed{"gfx908", "gfx908:sramecc-:xnack-"}, Typed{"gfx1030", "gfx1030"},
               Typed{"gfx90a:xnack-:sramecc+", "gfx90a:sramecc+:xnack-"});
  CHECK_THAT(launch("./machine", "VGPU_COUNT=1 VGPU_ARCH=" + value).output,
             ContainsSubstring("It is a " + target + "."));
}

TEST_CASE("A bad VGPU_ARCH is refused with the cause") {
  for (const char* value : {"", "gfx", "sm_90", "gfx999", "gfx90A", "GFX942", "MI300X", "90a", "gfx942,"}) {
    expect_refusal("VGPU_ARCH", {value, "expected a target such as gfx942"});
  }
  for (const char* value : {"gfx942 ", " gfx942", "gfx 942", "gfx942\r", "gfx90a: xnack-"}) {
    expect_refusal("VGPU_ARCH", {value, "no blank"});
  }
  for (const char* value : {"gfx906,gfx942", "gfx906;gfx942", "gfx906 gfx942", "gfx906:gfx942"}) {
    expect_refusal("VGPU_ARCH", {value, "not a list"});
  }
  for (const char* value : {"gfx90a:xnack", "gfx90a:xnack+:xnack-", "gfx90a:", "gfx90a:ecc+"}) {
    expect_refusal("VGPU_ARCH", {value, "gfx90a takes sramecc and xnack"});
  }
  expect_refusal("VGPU_ARCH", {"gfx1030:xnack-", "gfx1030 takes no features"});
}

TEST_CASE("A processor that is newer than the loaded HIP is refused") {
  expect_refusal("VGPU_ARCH", {"gfx1251", "does not know that processor"});
}

TEST_CASE("Each GPU has 4 GiB, unless VGPU_MEMORY gives one size for all or one for each") {
  using Case = std::tuple<std::string, std::string, std::string>;
  const auto [setting, first, second] =
      GENERATE(Case{"", "4096", "4096"}, Case{"VGPU_MEMORY=192GB", "196608", "196608"},
               Case{"VGPU_MEMORY='1.5 GiB, 512m '", "1536", "512"},
               Case{"VGPU_MEMORY=17179869184,64Mi", "16384", "64"});
  CHECK_THAT(launch("./machine", setting).output,
             ContainsSubstring("GPU 0: " + first + " MiB, half fits, more fails") &&
                 ContainsSubstring("GPU 1: " + second + " MiB, half fits, more fails"));
}

TEST_CASE("A bad VGPU_MEMORY is refused with the cause") {
  for (const char* value :
       {"", "16", "0", "-1G", "1,5G", "4,096M", "2T", "G", "16 gigs", "1e9", "nan", "4G 8G"}) {
    expect_refusal("VGPU_MEMORY", {value, "is not a size from 64MiB to 1TiB"});
  }
  expect_refusal("VGPU_MEMORY", {"1G,2G,3G", "3 sizes for 2 GPUs"});
}

}  // namespace vgpu_test
