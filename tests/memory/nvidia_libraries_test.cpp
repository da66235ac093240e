// The cache and StreamLocal with the handles and workspaces of NVIDIA's real libraries.
#include <cublas_v2.h>
#include <curand.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "support/buffer.hpp"
#include "support/devices.hpp"
#include "support/fixture.hpp"
#include "support/gate.hpp"
#include "support/must.hpp"

namespace {

sg::Status from_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return {};
  return {sg::Errc::runtime_error, cublasGetStatusName(status)};
}

struct Blas {
  struct Destroy {
    void operator()(cublasHandle_t gone) const { static_cast<void>(cublasDestroy(gone)); }
  };

  static sg::Result<Blas> make(const sg::MemoryPool& pool, sg::BorrowedStream stream) {
    STREAMGUARD_TRY_ASSIGN(auto memory, pool.make_buffer(stream, std::size_t{32} << 20U));
    Blas blas{std::move(memory), nullptr};
    cublasHandle_t made = nullptr;
    STREAMGUARD_TRY(from_blas(cublasCreate(&made)));
    blas.handle.reset(made);
    // In this order, because setting the stream resets the workspace.
    STREAMGUARD_TRY(from_blas(cublasSetStream(made, stream.get())));
    STREAMGUARD_TRY(from_blas(cublasSetWorkspace(made, blas.workspace.data(), blas.workspace.size())));
    return blas;
  }

  sg::PoolBuffer workspace;
  std::unique_ptr<cublasContext, Destroy> handle;
};

GPU_TEST("cuBLAS gives right products from two graphs that run at once") {
  // A deep, narrow product, which cuBLAS sums in parts in its workspace. Every sum is exact in a float.
  constexpr int side = 16;
  constexpr int depth = 65536;
  constexpr std::size_t elements = std::size_t{side} * depth;
  constexpr std::size_t products = std::size_t{side} * side;
  constexpr std::array<unsigned, 4> bits_of{0x3f800000, 0x40000000, 0x40400000, 0x40800000};  // 1 to 4
  using test::must;

  const auto pool = must(sg::MemoryPool::create(test::gpu0));
  int made = 0;
  const auto blas = must(sg::StreamLocal<Blas>::create(test::gpu0, [&](sg::BorrowedStream stream) {
    ++made;
    return Blas::make(pool, stream);
  }));
  const auto cache = must(sg::GraphCache::create(test::gpu0));
  const std::array streams{must(sg::OwnedStream::create(test::gpu0)),
                           must(sg::OwnedStream::create(test::gpu0))};
  const std::array inputs{must(pool.make_buffer(streams[0].borrow(), elements * sizeof(float))),
                          must(pool.make_buffer(streams[1].borrow(), elements * sizeof(float)))};
  const std::array outputs{must(pool.make_buffer(streams[0].borrow(), products * sizeof(float))),
                           must(pool.make_buffer(streams[1].borrow(), products * sizeof(float)))};
  const test::Buffer<float> seen{0, 2 * products};
  std::set<const void*> workspaces;

  for (std::size_t step = 0; step < 12; ++step) {
    {
      // Once both keys replay, the gate makes them start together. Before that, cuBLAS may wait as it loads.
      const test::Gate gate;
      for (std::size_t k = 0; k < 2; ++k) {
        const sg::BorrowedStream stream = streams.at(k).borrow();
        float* const in = inputs.at(k).data<float>();
        float* const out = outputs.at(k).data<float>();
        must(stream.fill(in, bits_of.at((step + k) % 4), elements));
        if (step > 4) gate.hold(stream.get());
        REQUIRE_OK(cache.run(sg::GraphKey{}.value(k), stream, [&](sg::BorrowedStream on) -> sg::Status {
          const sg::Result<Blas*> own = blas.get(on);
          if (!own) return own.error();
          workspaces.insert((*own)->workspace.data());
          const float one = 1;
          const float zero = 0;
          return from_blas(cublasSgemm((*own)->handle.get(), CUBLAS_OP_T, CUBLAS_OP_N, side, side, depth,
                                       &one, in, depth, in, depth, &zero, out, side));
        }));
        must(stream.copy(&seen[k * products], out, products * sizeof(float)));
      }
    }
    for (std::size_t k = 0; k < 2; ++k) {
      must(streams.at(k).sync());
      const auto factor = static_cast<float>((step + k) % 4 + 1);
      const float* const first = &seen[k * products];
      CAPTURE(step, k, *first);
      CHECK(std::count(first, first + products, factor * factor * depth) == side * side);
    }
  }
  CHECK_OK(cache.fallback_reason(sg::GraphKey{}.value(0)));
  CHECK(cache.counters().hits == 2 * 9);
  CHECK(made == 2);
  CHECK(workspaces.size() == 2);
}

/// Makes ten calls that each write `count` floats, eagerly or through a cache, and returns all that they
/// wrote. `bind(stream)` returns the call of a library whose handle stays bound to that stream.
template <class Bind>
std::vector<float> results_of(const sg::GraphCache* cache, bool has_key, const Bind& bind) {
  constexpr std::size_t count = 1024;
  const test::Buffer<float> out{0, count};
  const auto stream = test::must(sg::OwnedStream::create(test::gpu0));
  const auto library_call = bind(stream.borrow());
  const auto body = [&](sg::BorrowedStream on) {
    test::must(test::launch(on.get(), test::noop));
    return library_call(out.data());
  };
  std::vector<float> all;
  for (int call = 0; call < 10; ++call) {
    test::must(cache == nullptr ? body(stream)
               : has_key        ? cache->run(sg::GraphKey{}.buffer(out.data(), out.bytes()), stream, body)
                                : cache->run(stream, body));
    test::must(stream.sync());
    all.insert(all.end(), out.begin(), out.end());
  }
  return all;
}

template <class Bind>
void check_against_eager_calls(const Bind& bind) {
  const auto eager = results_of(nullptr, false, bind);
  CHECK(eager.front() != eager.at(eager.size() / 10));
  for (const bool has_key : {false, true}) {
    const auto cache = test::must(sg::GraphCache::create(test::gpu0));
    CAPTURE(has_key);
    CHECK((results_of(&cache, has_key, bind) == eager));
    CHECK(cache.counters().hits + cache.counters().records >= 5);
  }
}

GPU_TEST("A cuBLAS handle that is bound once to the user's stream gives the eager numbers in a cache") {
  constexpr int side = 32;
  const test::Buffer<float> in{0, std::size_t{side} * side};
  std::iota(in.begin(), in.end(), 1.0F);
  check_against_eager_calls([&](sg::BorrowedStream stream) {
    cublasHandle_t made = nullptr;
    test::must(from_blas(cublasCreate(&made)));
    const std::shared_ptr<cublasContext> handle{made, Blas::Destroy{}};
    test::must(from_blas(cublasSetStream(made, stream.get())));
    return [&in, handle](float* out) {
      const float one = 1;
      return from_blas(cublasSgemm(handle.get(), CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, in.data(),
                                   side, in.data(), side, &one, out, side));
    };
  });
}

GPU_TEST("cuRAND gives the eager numbers in a cache, though its position is in no key") {
  for (const auto type : {CURAND_RNG_PSEUDO_PHILOX4_32_10, CURAND_RNG_PSEUDO_XORWOW,
                          CURAND_RNG_PSEUDO_MRG32K3A, CURAND_RNG_QUASI_SOBOL32}) {
    CAPTURE(type);
    check_against_eager_calls([&](sg::BorrowedStream stream) {
      curandGenerator_t made = nullptr;
      REQUIRE(curandCreateGenerator(&made, type) == CURAND_STATUS_SUCCESS);
      const std::shared_ptr<curandGenerator_st> generator{made, curandDestroyGenerator};
      REQUIRE(curandSetStream(made, stream.get()) == CURAND_STATUS_SUCCESS);
      return [generator](float* out) {
        return curandGenerateUniform(generator.get(), out, 1000) == CURAND_STATUS_SUCCESS
                   ? sg::Status{}
                   : sg::Status{sg::Errc::runtime_error, "curandGenerateUniform failed"};
      };
    });
  }
}

}  // namespace
