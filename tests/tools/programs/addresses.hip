// Usage: addresses wrong|right|blind
// Kernels that get their addresses in other ways than as pointers to const or not. Each scenario runs two of
// them on unordered streams, and prints "scenario NAME" first. It has one mistake in the first mode and none
// in the second. In the third, each launch uses memory that the checker cannot know of.
#include <hip/hip_runtime.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace addresses {

void must(hipError_t error) {
  if (error != hipSuccess) std::abort();
}

/// What the program has made, for the end.
std::vector<void*> allocations;
std::array<hipStream_t, 2> streams;

float* new_array() {
  float* array = nullptr;
  must(hipMalloc(&array, 4096));
  allocations.push_back(array);
  return array;
}

struct Pair {
  int count;
  float* unused;
  float* in;
  float* out;
};

struct __attribute__((packed)) Packed {
  int count;
  float* in;
  float* out;
};

struct Many {
  float* ins[40];  // NOLINT(modernize-avoid-c-arrays): std::array is for the host
  float* out;
};

struct Sides {
  float* outs[8];  // NOLINT(modernize-avoid-c-arrays)
  float* ins[8];   // NOLINT(modernize-avoid-c-arrays)
};

template <class Arrays>
__global__ void twice(Arrays arrays) {
  for (int i = static_cast<int>(threadIdx.x); i < arrays.count; i += 64) arrays.out[i] = 2 * arrays.in[i];
}

template <class Work>
__global__ void call(Work work) {
  work();
}

__global__ void by_number(std::uintptr_t in, std::uintptr_t out) {
  reinterpret_cast<float*>(out)[threadIdx.x] = reinterpret_cast<float*>(in)[threadIdx.x];
}

__global__ void not_const(float* in, float* out) { out[threadIdx.x] = in[threadIdx.x]; }

__global__ void either(Pair pair, float* other) {
  float* const out = pair.in[threadIdx.x] > 0 ? pair.out : other;
  out[threadIdx.x] = 1;
}

__global__ void through_shared(Pair pair) {
  __shared__ float* volatile out;
  if (threadIdx.x == 0) out = pair.out;
  __syncthreads();
  out[threadIdx.x] = pair.in[threadIdx.x];
}

__global__ void gather(Many many) { many.out[threadIdx.x] = *many.ins[blockIdx.x]; }

__global__ void scatter(Sides sides, float* factor) {
  *sides.outs[blockIdx.x] = *sides.ins[blockIdx.x] * *factor;
}

__global__ void by_range(float* begin, const float* end, float* out) {
  for (float* each = begin + threadIdx.x; each < end; each += 64) out[each - begin] = *each;
}

__global__ void batched(float* const* ins, float* const* outs) {
  outs[blockIdx.x][threadIdx.x] = ins[blockIdx.x][threadIdx.x];
}

__global__ void pointed_to(const Pair* pair) { pair->out[threadIdx.x] = pair->in[threadIdx.x]; }

__global__ void count(Pair pair) { atomicAdd(pair.out, *pair.in); }

__device__ __attribute__((noinline)) float load(const float* from) { return from[threadIdx.x]; }

__global__ void calling(Pair pair) { pair.out[threadIdx.x] = load(pair.in); }

__device__ float* global_out;

__global__ void through_variable() { *global_out = 1; }

template <class T>
T* upload(const T& value, hipStream_t stream) {
  auto* const copy = reinterpret_cast<T*>(new_array());
  must(hipMemcpyAsync(copy, &value, sizeof value, hipMemcpyHostToDevice, stream));
  return copy;
}

template <class T>
T* pin(const T& value) {
  T* copy = nullptr;
  must(hipHostMalloc(&copy, sizeof value));
  allocations.push_back(copy);
  return &(*copy = value);
}

bool is_wrong = false;

/// Both launches read one input. In the wrong mode they also have one output.
template <class Launch>
void play(const char* name, const Launch& launch) {
  static_cast<void>(std::fprintf(stderr, "scenario %s\n", name));
  float* const in = new_array();
  float* const out = new_array();
  launch(streams[0], Pair{64, nullptr, in, out});
  launch(streams[1], Pair{64, nullptr, in, is_wrong ? out : new_array()});
  must(hipDeviceSynchronize());
}

void play_seen() {
  float* const freed = new_array();
  must(hipFree(freed));
  allocations.pop_back();
  play("member", [](hipStream_t on, Pair pair) { twice<<<1, 64, 0, on>>>(pair); });
  play("packed", [](hipStream_t on, Pair pair) { twice<<<1, 64, 0, on>>>(Packed{64, pair.in, pair.out}); });
  play("closure", [](hipStream_t on, Pair pair) {
    call<<<1, 64, 0, on>>>([=] __device__() { pair.out[threadIdx.x] = pair.in[threadIdx.x]; });
  });
  play("number", [](hipStream_t on, Pair pair) {
    by_number<<<1, 64, 0, on>>>(reinterpret_cast<std::uintptr_t>(pair.in),
                                reinterpret_cast<std::uintptr_t>(pair.out));
  });
  play("not_const", [](hipStream_t on, Pair pair) { not_const<<<1, 64, 0, on>>>(pair.in, pair.out); });
  play("either", [](hipStream_t on, Pair pair) { either<<<1, 64, 0, on>>>(pair, new_array()); });
  play("or_other", [](hipStream_t on, Pair pair) {
    either<<<1, 64, 0, on>>>({64, nullptr, pair.in, new_array()}, pair.out);
  });
  play("shared", [](hipStream_t on, Pair pair) { through_shared<<<1, 64, 0, on>>>(pair); });
  play("indexed", [](hipStream_t on, Pair pair) {
    gather<<<2, 64, 0, on>>>({{pair.in, pair.in}, pair.out});
  });
  play("two_arrays", [](hipStream_t on, Pair pair) {
    scatter<<<1, 1, 0, on>>>({{pair.out}, {pair.in}}, pair.in);
  });
  play("range", [freed](hipStream_t on, Pair pair) { by_range<<<1, 64, 0, on>>>(pair.in, freed, pair.out); });
  play("table", [](hipStream_t on, Pair pair) {
    batched<<<1, 64, 0, on>>>(upload(pair.in, on), upload(pair.out, on));
  });
  play("pinned_table",
       [](hipStream_t on, Pair pair) { batched<<<1, 64, 0, on>>>(pin(pair.in), pin(pair.out)); });
  play("uploaded_struct", [](hipStream_t on, Pair pair) { pointed_to<<<1, 64, 0, on>>>(upload(pair, on)); });
  float* const sum = new_array();
  int launches = 0;
  play("atomic", [&](hipStream_t on, Pair pair) {
    if (is_wrong && ++launches == 2) return not_const<<<1, 1, 0, on>>>(sum, pair.out);
    count<<<1, 64, 0, on>>>(Pair{64, nullptr, pair.in, sum});
  });
  play("freed", [&](hipStream_t on, Pair pair) {
    twice<<<1, 64, 0, on>>>(Pair{64, freed, is_wrong ? freed : pair.in, new_array()});
  });
}

void play_blind() {
  play("calling", [](hipStream_t on, Pair pair) { calling<<<1, 64, 0, on>>>(pair); });
  play("variable", [](hipStream_t on, Pair /*pair*/) { through_variable<<<1, 1, 0, on>>>(); });
  play("overwritten_table", [](hipStream_t on, Pair pair) {
    float** const table = upload(pair.in, on);
    must(hipMemsetAsync(table, 0, sizeof *table, on));
    batched<<<1, 64, 0, on>>>(upload(pair.in, on), table);
  });
  play("long_table", [](hipStream_t on, Pair pair) {
    batched<<<2, 64, 0, on>>>(upload(Sides{{pair.in, pair.in}, {}}, on)->outs, upload(pair.out, on));
  });
  play("pageable", [](hipStream_t on, Pair pair) {
    float local = 0;
    not_const<<<1, 1, 0, on>>>(&local, pair.out);
  });
}

}  // namespace addresses

int main(int argc, char** argv) {
  using namespace addresses;
  const std::string mode = argc == 2 ? argv[1] : "";
  if (mode != "wrong" && mode != "right" && mode != "blind") return 2;
  is_wrong = mode == "wrong";
  for (hipStream_t& stream : streams) must(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  mode == "blind" ? play_blind() : play_seen();
  for (void* const each : allocations) must(hipFree(each));
  for (hipStream_t stream : streams) must(hipStreamDestroy(stream));
}
