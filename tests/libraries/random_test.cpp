#include <rocrand/rocrand.h>

#include <memory>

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

// Its state is on the GPU. The host only counts whose turn is next, and this length gives each engine as
// many.
TEST_CASE("rocRAND's XORWOW replays as it runs eagerly") {
  check_generator(ROCRAND_RNG_PSEUDO_XORWOW, 32, [](rocrand_generator generator, float* out) {
    return rocrand_generate_uniform(generator, out, Tensors::length);
  });
}

}  // namespace test::libraries
