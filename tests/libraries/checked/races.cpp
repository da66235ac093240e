// Usage: races wrong|right [tensile]
// Calls of AMD's libraries on two streams, for the checker. It prints "scenario NAME" before each, and each
// has one mistake in the first mode and none in the second. With `tensile`, it only multiplies matrices.
#include <hip/hip_runtime_api.h>
#include <rocblas/rocblas.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "../primitives.hpp"

namespace test::libraries {
namespace {

constexpr int n = 256;
constexpr std::size_t length = std::size_t{1} << 20;
constexpr float one = 1;
constexpr float zero = 0;
constexpr rocblas_operation as_it_is = rocblas_operation_none;

template <class Code>
void must(Code code) {
  if (code != Code{}) std::abort();
}

template <class T = float>
T* new_array() {
  void* memory = nullptr;
  must(hipMalloc(&memory, length * sizeof(T)));
  return static_cast<T*>(memory);
}

struct Side {
  Side() {
    must(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    must(rocblas_create_handle(&blas));
    must(rocblas_set_stream(blas, stream));
  }

  void multiply(const float* x, const float* w, float* y, int m = n, int columns = n, int k = n) const {
    must(rocblas_sgemm(blas, as_it_is, as_it_is, m, columns, k, &one, x, m, w, k, &zero, y, m));
  }
  void read(const void* from) const { must(hipMemcpyAsync(spare, from, 4, hipMemcpyDeviceToDevice, stream)); }
  void write(void* to) const { must(hipMemsetAsync(to, 0, 4, stream)); }

  hipStream_t stream = nullptr;
  rocblas_handle blas = nullptr;
  float* spare = new_array();
};

struct Scene {
  bool is_wrong;
  Side a{};
  Side b{};
  float* x = new_array();
  float* w = new_array();
  float* y = new_array();
  float* z = new_array();

  void begin(const char* name) const {
    must(hipDeviceSynchronize());
    static_cast<void>(std::fprintf(stderr, "scenario %s\n", name));
  }

  /// The last element of something if the mode is wrong, and otherwise the one behind it.
  template <class T>
  T* edge(T* end) const {
    return is_wrong ? end - 1 : end;
  }
};

void multiply(const Scene& s) {
  constexpr std::ptrdiff_t square = std::ptrdiff_t{n} * n;
  s.begin("shared weights");
  s.a.multiply(s.x, s.w, s.y);
  s.b.multiply(s.is_wrong ? s.y : s.x, s.w, s.z);

  s.begin("end of the output");
  s.a.multiply(s.x, s.w, s.y, 101, 37, 53);
  s.b.read(s.edge(s.y + std::ptrdiff_t{101} * 37));

  s.begin("end of a transposed input with gaps");
  must(rocblas_sgemm(s.a.blas, rocblas_operation_transpose, as_it_is, 64, 32, 48, &one, s.x, 100, s.w, 48,
                     &zero, s.y, 64));
  s.b.write(s.edge(s.x + std::ptrdiff_t{63} * 100 + 48));

  s.begin("end of the other input, transposed");
  must(rocblas_sgemm(s.a.blas, as_it_is, rocblas_operation_transpose, 64, 32, 48, &one, s.x, 64, s.w, 100,
                     &zero, s.y, 64));
  s.b.write(s.edge(s.w + std::ptrdiff_t{47} * 100 + 32));

  s.begin("halves to floats");
  must(rocblas_gemm_ex(s.a.blas, as_it_is, as_it_is, n, n, n, &one, s.x, rocblas_datatype_f16_r, n, s.w,
                       rocblas_datatype_f16_r, n, &zero, s.y, rocblas_datatype_f32_r, n, s.y,
                       rocblas_datatype_f32_r, n, rocblas_datatype_f32_r, rocblas_gemm_algo_standard, 0, 0));
  s.b.write(s.x + square / 2);
  s.b.read(s.edge(s.y + square));

  s.begin("strided batch");
  must(rocblas_sgemm_strided_batched(s.a.blas, as_it_is, as_it_is, n, n, n, &one, s.x, n, square, s.w, n, 0,
                                     &zero, s.y, n, 2 * square, 3));
  s.b.read(s.y + square);
  s.b.read(s.edge(s.y + 5 * square));

  s.begin("batch in tables");
  const std::array<float*, 6> matrices{s.x, s.x, s.w, s.w, s.y, s.z};
  auto** const table = new_array<float*>();
  must(hipMemcpyAsync(table, matrices.data(), sizeof matrices, hipMemcpyHostToDevice, s.a.stream));
  must(rocblas_sgemm_batched(s.a.blas, as_it_is, as_it_is, n, n, n, &one, table, n, table + 2, n, &zero,
                             table + 4, n, 2));
  s.b.read(s.edge(s.z + square));

  s.begin("freed input");
  float* const input = new_array();
  if (s.is_wrong) must(hipFree(input));
  s.a.multiply(s.x, input, s.y);
}

void compute_otherwise(const Scene& s) {
  float* const out = s.is_wrong ? s.y : s.z;
  s.begin("gemv");
  must(rocblas_sgemv(s.a.blas, as_it_is, n, n, &one, s.w, n, s.x, 1, &zero, s.y, 1));
  must(rocblas_sgemv(s.b.blas, as_it_is, n, n, &one, s.w, n, s.x, 1, &zero, out, 1));
  using Primitive = std::pair<const char*, decltype(&reduce)>;
  for (const auto& [name, call] : {Primitive{"reduce", reduce}, Primitive{"scan", scan},
                                   Primitive{"sort", sort}, Primitive{"fill", fill_with_thrust}}) {
    s.begin(name);
    must(call(s.a.stream, {s.x, s.y, s.a.spare, length}));
    must(call(s.b.stream, {s.x, out, s.b.spare, length}));
  }
}

}  // namespace
}  // namespace test::libraries

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const test::libraries::Scene scene{std::string{argv[1]} == "wrong"};
  multiply(scene);
  if (argc == 2) compute_otherwise(scene);
  return hipDeviceSynchronize() == hipSuccess ? 0 : 1;
}
