#include <rocblas/rocblas.h>

#include <memory>

#include "replays.hpp"
#include "support/kernels.hpp"

namespace test::libraries {
namespace {

constexpr float one = 1;
constexpr float zero = 0;
constexpr rocblas_operation as_it_is = rocblas_operation_none;

using BlasCall = std::function<rocblas_status(rocblas_handle, float* x, float* w, float* y)>;

void check_blas(const BlasCall& call, const Traits& traits = {}) {
  const Rig rig;
  rocblas_handle handle = nullptr;
  must(rocblas_create_handle(&handle));
  const std::shared_ptr<void> owner{handle, rocblas_destroy_handle};
  const Work work = [&](hipStream_t stream, const Tensors& tensors) {
    STREAMGUARD_TRY(returned(rocblas_set_stream(handle, stream)));
    return returned(call(handle, tensors.x.data(), tensors.w.data(), tensors.y.data()));
  };
  check_replays(rig, work, traits);
}

}  // namespace

// These kernels are Tensile's, whose code objects have a metadata note for each.
TEST_CASE("rocBLAS multiplies matrices in a replay as it does eagerly", "[tensile]") {
  const auto size = GENERATE(std::array{256, 256, 256}, std::array{512, 512, 512}, std::array{101, 37, 53},
                             std::array{16, 16, 65536});
  CAPTURE(size[0], size[1], size[2]);
  check_blas([&](rocblas_handle handle, float* x, float* w, float* y) {
    const auto [m, n, k] = size;
    return rocblas_sgemm(handle, as_it_is, as_it_is, m, n, k, &one, x, m, w, k, &zero, y, m);
  });
}

TEST_CASE("rocBLAS multiplies a batch, and halves, in a replay as it does eagerly", "[tensile]") {
  check_blas([](rocblas_handle handle, float* x, float* w, float* y) {
    constexpr int n = 64;
    constexpr rocblas_stride stride = rocblas_stride{n} * n;
    return rocblas_sgemm_strided_batched(handle, as_it_is, as_it_is, n, n, n, &one, x, n, stride, w, n,
                                         stride, &zero, y, n, stride, 12);
  });
  check_blas([](rocblas_handle handle, float* x, float* w, float* y) {
    constexpr auto half = rocblas_datatype_f16_r;
    return rocblas_gemm_ex(handle, rocblas_operation_transpose, as_it_is, 512, 64, 512, &one, x, half, 512, w,
                           half, 512, &zero, y, half, 512, y, half, 512, rocblas_datatype_f32_r,
                           rocblas_gemm_algo_standard, 0, 0);
  });
}

TEST_CASE("rocBLAS's other calls replay as they run eagerly") {
  SECTION("sgemv") {
    check_blas([](rocblas_handle handle, float* x, float* w, float* y) {
      return rocblas_sgemv(handle, as_it_is, 512, 512, &one, w, 512, x, 1, &zero, y, 1);
    });
  }
  SECTION("strsv, which uses the handle's workspace") {
    check_blas([](rocblas_handle handle, float* /*x*/, float* w, float* y) {
      return rocblas_strsv(handle, rocblas_fill_lower, as_it_is, rocblas_diagonal_unit, 512, w, 512, y, 1);
    });
  }
  SECTION("strsm, which mixes kernels from source with Tensile's") {
    check_blas([](rocblas_handle handle, float* /*x*/, float* w, float* y) {
      return rocblas_strsm(handle, rocblas_side_left, rocblas_fill_lower, as_it_is, rocblas_diagonal_unit,
                           512, 512, &one, w, 512, y, 512);
    });
  }
  SECTION("sdot to the device") {
    check_blas([](rocblas_handle handle, float* x, float* w, float* y) {
      must(rocblas_set_pointer_mode(handle, rocblas_pointer_mode_device));
      return rocblas_sdot(handle, 100000, x, 1, w, 1, y);
    });
  }
}

TEST_CASE("A handle of rocBLAS that is bound once to the user's stream loses no launch in a replay") {
  const Rig rig;
  rocblas_handle handle = nullptr;
  must(rocblas_create_handle(&handle));
  const std::shared_ptr<void> owner{handle, rocblas_destroy_handle};
  must(rocblas_set_stream(handle, rig.stream.get()));
  const Tensors& tensors = rig.tensors;
  const auto body = [&](sg::BorrowedStream on) {
    must(launch(on.get(), noop));
    return returned(rocblas_sgemm(handle, as_it_is, as_it_is, 256, 256, 256, &one, tensors.x.data(), 256,
                                  tensors.w.data(), 256, &zero, tensors.y.data(), 256));
  };
  body(rig.stream).or_throw();
  static_cast<void>(rig.finish());
  body(rig.stream).or_throw();
  const Launches eager = rig.finish();
  const auto cache = sg::GraphCache::create(gpu).or_throw();
  for (int call = 0; call < 8; ++call) {
    cache.run(tensors.key(), rig.stream, body).or_throw();
    CHECK_THAT(difference(rig.finish(), eager), Catch::Matchers::Equals(""));
  }
  CHECK(cache.is_recorded(tensors.key()));
}

TEST_CASE("A call of rocBLAS that waits for its result stays eager and loses no launch") {
  const BlasCall dot_to_host = [](rocblas_handle handle, float* x, float* w, float* /*y*/) {
    float sum = 0;
    return rocblas_sdot(handle, 100000, x, 1, w, 1, &sum);
  };
  check_blas(dot_to_host, breaks_capture);
}

}  // namespace test::libraries
