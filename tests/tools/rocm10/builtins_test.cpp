// The kernels that ROCm 10's HIP adds for its own use.
#include <algorithm>
#include <numeric>
#include <vector>

#include "builtins.hpp"
#include "tools/helpers.hpp"

namespace vgpu_test {
namespace {

using Bytes = std::vector<unsigned char>;

TEST_CASE("The unaligned fill starts its pattern at the first byte, and ends at the last") {
  const test::Buffer<unsigned char> memory{0, 8192};
  const test::Buffer<unsigned char> pattern{0, 16};
  std::iota(pattern.begin(), pattern.end(), 1);
  const Stream stream;
  for (const std::size_t pattern_bytes : {1U, 2U, 4U, 16U}) {
    for (const std::size_t offset : {0U, 1U, 8U, 13U}) {
      for (const std::size_t patterns : {1U, 7U, 14U, 27U, 300U}) {
        CAPTURE(pattern_bytes, offset, patterns);
        const std::size_t bytes = patterns * pattern_bytes;
        Bytes right(memory.size());
        for (std::size_t i = 0; i < bytes; ++i) right[offset + i] = pattern[i % pattern_bytes];
        std::fill(memory.begin(), memory.end(), 0);
        HIP_OK(launch_fill(stream, &memory[offset], bytes, pattern.data(), pattern_bytes));
        stream.sync();
        REQUIRE(std::equal(right.begin(), right.end(), memory.begin()));
      }
    }
  }
}

TEST_CASE("The batch kernel makes one copy for each row of blocks") {
  const test::Buffer<unsigned char> from{0, 128};
  const test::Buffer<unsigned char> to{0, 128};
  std::iota(from.begin(), from.end(), 1);
  const BatchEntry entries[] = {{&from[16], &to[0], 2, 16, 5},
                                {&from[1], &to[50], 3, 4, 0},
                                {&from[99], &to[70], 0, 4, 3},
                                {&from[0], &to[100], 1, 4, 0}};
  Bytes right(to.size());
  std::copy_n(&from[16], 37, right.begin());
  std::copy_n(&from[1], 12, &right[50]);
  std::copy_n(&from[99], 3, &right[70]);
  const Stream stream;
  HIP_OK(launch_copies(stream, entries, 3));
  stream.sync();
  CHECK(Bytes(to.begin(), to.end()) == right);
}

TEST_CASE("A stream adds to a word and subtracts from it, within the word's width") {
  const test::Buffer<std::uint32_t> narrow{0, 3};
  const test::Buffer<std::uint64_t> wide{0, 2};
  narrow[0] = 0xffff'ffff;
  narrow[1] = 5;
  wide[0] = 0xffff'ffff;
  wide[1] = 5;
  const Stream stream;
  HIP_OK(launch_increment(stream, narrow.data(), nullptr, 3));
  HIP_OK(launch_decrement(stream, &narrow[1], nullptr, 7));
  HIP_OK(launch_increment(stream, nullptr, wide.data(), 3));
  HIP_OK(launch_decrement(stream, nullptr, &wide[1], 7));
  stream.sync();
  CHECK(std::vector(narrow.begin(), narrow.end()) == std::vector<std::uint32_t>{2, 0xffff'fffe, 0});
  CHECK(std::vector(wide.begin(), wide.end()) ==
        std::vector<std::uint64_t>{0x1'0000'0002, ~std::uint64_t{1}});
}

}  // namespace
}  // namespace vgpu_test
