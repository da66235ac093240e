#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "helpers.hpp"
#include "support/known_leak.hpp"

namespace vgpu_test {
namespace {

using Byte = unsigned char;
constexpr std::array<std::size_t, 12> sizes{1, 2, 3, 4, 7, 8, 16, 33, 255, 4096, 70'001, 1'200'000};
constexpr std::array<std::size_t, 5> offsets{0, 1, 4, 6, 16};
constexpr std::size_t margin = 64;
constexpr std::size_t room = sizes.back() + margin;
constexpr Byte untouched = 0xee;

enum class Place { gpu0, gpu1, pinned, pageable };

class Memory {
 public:
  explicit Memory(Place place) : on_gpu_{place == Place::gpu1 ? 1 : 0, room}, pageable_(room) {
    HIP_OK(test::pinned_alloc(&pinned_, room));
    data_ = place == Place::pinned ? static_cast<Byte*>(pinned_) : on_gpu_.data();
    data_ = place == Place::pageable ? pageable_.data() : data_;
  }
  ~Memory() { CHECK(test::pinned_free(pinned_) == hipSuccess); }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  [[nodiscard]] Byte* data() const { return data_; }

 private:
  test::Buffer<Byte> on_gpu_;
  std::vector<Byte> pageable_;
  void* pinned_ = nullptr;
  Byte* data_ = nullptr;
};

/// Bytes with no short period, so that a shifted copy differs.
const std::vector<Byte>& noise() {
  static const auto bytes = [] {
    std::vector<Byte> made(room);
    unsigned state = 1;
    std::generate(made.begin(), made.end(),
                  [&] { return static_cast<Byte>(state = test::combined(state, 1, 2)); });
    return made;
  }();
  return bytes;
}

/// Checks that `work` writes `size` bytes of `content` at `offset`, and nothing around them.
template <class Work>
void expect_written(Byte* target, std::size_t offset, const Byte* content, std::size_t size,
                    const Work& work) {
  std::vector<Byte> expected(size + margin);
  std::memset(expected.data(), untouched, expected.size());
  std::memcpy(target, expected.data(), expected.size());
  std::memcpy(expected.data() + offset, content, size);
  work();
  REQUIRE(std::memcmp(target, expected.data(), expected.size()) == 0);
}

/// HIP 5.2 takes the bytes up to the next multiple of 8 off a memset's size, even if it has fewer.
bool overflows_on_hip_5_2(std::size_t offset, std::size_t bytes) {
  return test::runtime_version() == 502 && bytes < (8 - offset % 8) % 8;
}

}  // namespace

TEST_CASE("Copies of every size and alignment move exactly their bytes") {
  struct Route {
    Place from, to;
    hipMemcpyKind kind;
  };
  const Stream stream;
  for (const Route& route : {Route{Place::gpu0, Place::gpu0, hipMemcpyDeviceToDevice},
                             Route{Place::gpu0, Place::gpu1, hipMemcpyDeviceToDevice},
                             Route{Place::gpu1, Place::gpu0, hipMemcpyDeviceToDevice},
                             Route{Place::pinned, Place::gpu0, hipMemcpyHostToDevice},
                             Route{Place::pageable, Place::gpu0, hipMemcpyHostToDevice},
                             Route{Place::gpu0, Place::pinned, hipMemcpyDeviceToHost},
                             Route{Place::gpu0, Place::pageable, hipMemcpyDeviceToHost}}) {
    const Memory source{route.from};
    const Memory target{route.to};
    std::memcpy(source.data(), noise().data(), room);
    for (const std::size_t size : sizes) {
      for (std::size_t i = 0; i < offsets.size(); ++i) {
        const std::size_t offset = offsets[i];
        const Byte* const from = source.data() + offsets[i * i % offsets.size()];
        Byte* const to = target.data() + offset;
        CAPTURE(route.from, route.to, size, offset);
        expect_written(target.data(), offset, from, size, [&] {
          HIP_OK(hipMemcpyAsync(to, from, size, route.kind, stream));
          stream.sync();
        });
        INFO("as a graph node");
        expect_written(target.data(), offset, from, size, [&] {
          const Graph graph{[&](hipGraph_t empty) {
            hipGraphNode_t node = nullptr;
            HIP_OK(hipGraphAddMemcpyNode1D(&node, empty, nullptr, 0, to, from, size, route.kind));
          }};
          graph.launch(stream);
          stream.sync();
        });
      }
    }
  }
}

TEST_CASE("Memsets of 1, 2 and 4 bytes fill exactly their range") {
  const Stream stream;
  const Memory target{Place::gpu0};
  for (const unsigned unit : {1U, 2U, 4U}) {
    const unsigned value = 0x12345678U >> (32 - 8 * unit);
    std::vector<Byte> pattern(room);
    for (std::size_t at = 0; at < room; at += unit) {
      std::memcpy(&pattern[at], &value, unit);
    }
    for (const std::size_t size : sizes) {
      for (const std::size_t offset : offsets) {
        const std::size_t count = size / unit;
        if (count == 0 || offset % unit != 0 || overflows_on_hip_5_2(offset, count * unit)) {
          continue;
        }
        Byte* const to = target.data() + offset;
        CAPTURE(unit, count, offset);
        expect_written(target.data(), offset, pattern.data(), count * unit, [&] {
          HIP_OK(unit == 1   ? hipMemsetD8Async(to, static_cast<Byte>(value), count, stream)
                 : unit == 2 ? hipMemsetD16Async(to, static_cast<unsigned short>(value), count, stream)
                             : hipMemsetD32Async(to, static_cast<int>(value), count, stream));
          stream.sync();
        });
        INFO("as a graph node");
        expect_written(target.data(), offset, pattern.data(), count * unit, [&] {
          const Graph graph{[&](hipGraph_t empty) {
            hipMemsetParams fill{};
            fill.dst = to;
            fill.elementSize = unit;
            fill.width = count;
            fill.height = 1;
            fill.value = value;
            hipGraphNode_t node = nullptr;
            HIP_OK(hipGraphAddMemsetNode(&node, empty, nullptr, 0, &fill));
          }};
          graph.launch(stream);
          stream.sync();
        });
      }
    }
  }
}

TEST_CASE("Pitched copies and memsets leave the gaps between rows alone") {
  constexpr std::size_t height = 5;
  constexpr std::size_t from_pitch = 48;
  constexpr std::size_t to_pitch = 64;
  const std::size_t width = GENERATE(7U, 12U, 32U);
  const Memory source{GENERATE(Place::gpu0, Place::pinned)};
  const Memory target{Place::gpu0};
  const Stream stream;
  std::memcpy(source.data(), noise().data(), from_pitch * height);
  std::vector<Byte> copied(to_pitch * height, untouched);
  std::vector<Byte> filled = copied;
  for (std::size_t y = 0; y < height; ++y) {
    std::memcpy(&copied[y * to_pitch], source.data() + y * from_pitch, width);
    std::memset(&filled[y * to_pitch], 9, width);
  }
  CAPTURE(width);
  expect_written(target.data(), 16, copied.data(), copied.size(), [&] {
    HIP_OK(hipMemcpy2DAsync(target.data() + 16, to_pitch, source.data(), from_pitch, width, height,
                            hipMemcpyDefault, stream));
    stream.sync();
  });
  expect_written(target.data(), 0, filled.data(), filled.size(), [&] {
    HIP_OK(hipMemset2DAsync(target.data(), to_pitch, 9, width, height, stream));
    stream.sync();
  });
}

TEST_CASE("Pitched memory has aligned rows") {
  if (test::runtime_version() < 600) {
    SKIP("HIP 5 gives pitched memory only to a GPU that has images");
  }
  void* rows = nullptr;
  std::size_t pitch = 0;
  HIP_OK(hipMallocPitch(&rows, &pitch, 300, 5));
  CHECK(pitch == 512);
  CHECK(vgpu::device_of(static_cast<char*>(rows) + 5 * pitch - 1) == 0);
  HIP_OK(hipFree(rows));
}

TEST_CASE("Freed memory is never the heap's, so a late kernel cannot harm that") {
  constexpr int count = 1000;
  const Stream stream;
  int* const stale = test::Buffer<int>{0, count}.data();
  const std::vector<std::vector<int>> heap(64, std::vector<int>(count, -1));
  HIP_OK(test::launch(stream, test::Shape{{count}, {1}}, test::fill_index, stale, count));
  stream.sync();
  CHECK(std::count(heap.begin(), heap.end(), std::vector<int>(count, -1)) == 64);
}

TEST_CASE("An allocation is known by its GPU and counted until it is freed") {
  constexpr long bytes = 8L << 20;
  for (int device = 0; device < test::device_count(); ++device) {
    static_cast<void>(test::Buffer<char>{device});  // the runtime sets a device up at first use
    const long before = vgpu::allocated_bytes();
    const char* address = nullptr;
    {
      const test::Buffer<char> buffer{device, bytes};
      address = buffer.data();
      CHECK(vgpu::device_of(address) == device);
      CHECK(vgpu::device_of(address + bytes - 1) == device);
      CHECK(vgpu::allocated_bytes() == before + bytes);
      int current = -1;
      HIP_OK(hipGetDevice(&current));
      CHECK(current == 0);
    }
    CHECK(vgpu::device_of(address) == -1);
    CHECK(vgpu::allocated_bytes() == before);
  }
  CHECK(vgpu::device_of(Memory{Place::pinned}.data()) == -1);
  CHECK(vgpu::device_of(nullptr) == -1);
}

TEST_CASE("A GPU runs out of memory") {
  const test::Buffer<char> small{0};
  void* first = nullptr;
  void* second = nullptr;
  HIP_OK(hipMalloc(&first, std::size_t{3} << 30));
  CHECK(hipMalloc(&second, std::size_t{3} << 30) == hipErrorOutOfMemory);
  HIP_OK(hipFree(first));
}

TEST_CASE("Stream-ordered allocations hold data, also inside a graph") {
  if (test::runtime_version() == 502) {
    SKIP("HIP 5.2 loops for ever in hipStreamDestroy once its pool holds freed memory");
  }
  const test::Buffer<int> result{0};
  const Stream stream;
  const auto work = [&] {
    void* memory = nullptr;
    HIP_OK(hipMallocAsync(&memory, sizeof(int), stream));
    int* const scratch = static_cast<int*>(memory);
    HIP_OK(test::launch(stream, test::set, scratch, 6));
    HIP_OK(test::launch(stream, test::sum_predecessors, result.data(), result.data(), scratch, nullptr,
                        nullptr));
    HIP_OK(hipFreeAsync(memory, stream));
  };
  work();
  stream.sync();
  CHECK(result[0] == 7);
  if (test::runtime_version() >= 600) {
    const Graph graph{stream, work};
    for (const int expected : {14, 21}) {
      const test::KnownLeak known;  // HIP 7.2 never releases what the launch allocates
      graph.launch(stream);
      stream.sync();
      CHECK(result[0] == expected);
    }
  }
}

TEST_CASE("Host memory is not taken for the memory behind a graph's allocation") {
  if (test::runtime_version() < 600) {
    SKIP("this runtime maps no memory for a graph");
  }
  const Stream stream;
  const test::KnownLeak known;  // HIP 7.2 never releases what the launch allocates
  const Graph graph{stream, [&] {
                      void* memory = nullptr;
                      HIP_OK(hipMallocAsync(&memory, std::size_t{64} << 20, stream));
                      HIP_OK(hipMemsetAsync(memory, 0, 8, stream));
                    }};
  graph.launch(stream);
  stream.sync();
  // Small blocks of the heap, some of which lie behind whatever the launch has put there.
  const std::vector<std::vector<char>> blocks(4096, std::vector<char>(16));
  const auto is_known = [](const std::vector<char>& block) {
    hipDeviceptr_t base = nullptr;
    std::size_t size = 0;
    return hipMemGetAddressRange(&base, &size, const_cast<char*>(block.data())) == hipSuccess;
  };
  CHECK(std::count_if(blocks.begin(), blocks.end(), is_known) == 0);
  static_cast<void>(hipGetLastError());
}

}  // namespace vgpu_test
