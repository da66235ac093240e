#include "primitives.hpp"

#include <utility>

#include "replays.hpp"

namespace test::libraries {

TEST_CASE("rocPRIM and rocThrust, which pass their addresses in structs, replay as they run eagerly") {
  using Case = std::pair<std::string, decltype(&reduce)>;
  const Case primitive = GENERATE(Case{"reduce", reduce}, Case{"scan", scan}, Case{"sort", sort},
                                  Case{"fill", fill_with_thrust});
  CAPTURE(primitive.first);
  check_replays(Rig{}, [&](hipStream_t stream, const Tensors& tensors) {
    return returned(
        primitive.second(stream, {tensors.x.data(), tensors.y.data(), tensors.w.data(), Tensors::length}));
  });
}

}  // namespace test::libraries
