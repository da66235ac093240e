#include <rocrand/rocrand.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "replays.hpp"

namespace test::libraries {

namespace {

using Generate = std::function<rocrand_status(rocrand_generator, float* out)>;

/// Each kernel takes its distribution, which is an empty class, at that offset.
void check_generator(rocrand_rng_type type, std::size_t distribution_offset, const Generate& generate) {
  const Rig rig;
  rocrand_generator generator = nullptr;
  must(rocrand_create_generator(&generator, type));
  const std::shared_ptr<void> owner{generator, rocrand_destroy_generator};
  const Work work = [&](hipStream_t stream, const Tensors& tensors) {
    must(rocrand_set_stream(generator, stream));
    return returned(generate(generator, tensors.y.data()));
  };
  check_replays(rig, work, {true, distribution_offset});
}

}  // namespace

// These generators pass their position to their kernels, so only a body that sets it is the same in each
// call.
TEST_CASE("rocRAND's Philox and Sobol replay as they run eagerly, from a given position") {
  const Generate generate = [](rocrand_generator generator, float* out) {
    must(rocrand_set_offset(generator, 4096));
    return rocrand_generate_uniform(generator, out, 4096);
  };
  check_generator(ROCRAND_RNG_PSEUDO_PHILOX4_32_10, 64, generate);
  check_generator(ROCRAND_RNG_QUASI_SOBOL32, 36, generate);
}

TEST_CASE("rocRAND moves on in a cache as it does eagerly, though its position is in no key") {
  const bool has_key = GENERATE(false, true);
  const auto [type, distribution_offset] =
      GENERATE(std::pair{ROCRAND_RNG_PSEUDO_PHILOX4_32_10, std::size_t{64}},
               std::pair{ROCRAND_RNG_PSEUDO_XORWOW, std::size_t{32}});
  const Rig rig;
  const auto launches_of = [&, type = type, unset = distribution_offset](bool enabled) {
    rocrand_generator generator = nullptr;
    must(rocrand_create_generator(&generator, type));
    const std::shared_ptr<void> owner{generator, rocrand_destroy_generator};
    must(rocrand_set_stream(generator, rig.stream.get()));
    const auto body = [&](sg::BorrowedStream /*stream*/) {
      return returned(rocrand_generate_uniform(generator, rig.tensors.y.data(), 1000));
    };
    body(rig.stream).or_throw();
    static_cast<void>(rig.finish());
    const auto cache = sg::GraphCache::create(gpu, {8, 2, enabled}).or_throw();
    for (int call = 0; call < 8; ++call)
      (has_key ? cache.run(rig.tensors.key(), rig.stream, body) : cache.run(rig.stream, body)).or_throw();
    CHECK(cache.counters().hits + cache.counters().records == (enabled ? 6 : 0));
    Launches launches = rig.finish();
    for (Launch& each : launches) {
      each.arguments.at(unset) = 0;
      // XORWOW's first argument is the address of its generator's state.
      if (type == ROCRAND_RNG_PSEUDO_XORWOW) std::fill_n(each.arguments.begin(), sizeof(void*), 0);
    }
    return launches;
  };
  const Launches eager = launches_of(false);
  CHECK(eager.at(6).arguments != eager.at(7).arguments);
  CHECK_THAT(difference(launches_of(true), eager), Catch::Matchers::Equals(""));
}

// Its state is on the GPU. The host only counts whose turn is next, and this length gives each engine as
// many.
TEST_CASE("rocRAND's XORWOW replays as it runs eagerly") {
  check_generator(ROCRAND_RNG_PSEUDO_XORWOW, 32, [](rocrand_generator generator, float* out) {
    return rocrand_generate_uniform(generator, out, Tensors::length);
  });
}

}  // namespace test::libraries
