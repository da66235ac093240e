// The argument has a header, then a batch for each channel, then the works to which the batches point, and
// then whatever was in RCCL's memory before. Sizes change with the version, so few are relied on.
#include "rccl.hpp"

#include <algorithm>
#include <map>

#include "bytes.hpp"
#include "history.hpp"

namespace vgpu::check {
namespace {

struct Batch {
  std::uint32_t flags;
  std::uint32_t first_work;  // its offset in the argument
  std::uint64_t works;       // a bit for each

  [[nodiscard]] bool is_collective() const { return (flags >> 15 & 3) != 0; }

  /// The offset behind the last work's addresses, at the most.
  [[nodiscard]] std::size_t end() const {
    const auto last = static_cast<std::size_t>(63 - __builtin_clzll(works | 1));
    return first_work + (is_collective() ? 128 * last + 40 : 64 * last + 16);
  }
};

/// Returns the batch that reaches furthest from each first work.
std::map<std::size_t, Batch> read_batches(std::string_view argument) {
  constexpr std::uint64_t works_are_here = 0xffffffff00000000;  // the last word but one of the header
  constexpr std::size_t longest_header = 128;
  std::size_t at = 0;
  while (at < longest_header && read_at<std::uint64_t>(argument, at) != works_are_here) at += 8;
  std::map<std::size_t, Batch> batches;
  std::size_t end = at < longest_header ? argument.size() : 0;
  for (at = (at + 31) / 16 * 16; at + sizeof(Batch) <= end; at += sizeof(Batch)) {
    const auto batch = read_at<Batch>(argument, at);
    Batch& kept = batches.try_emplace(batch.first_work, batch).first->second;
    kept.works |= batch.works;
    end = std::min<std::size_t>(end, batch.first_work);
  }
  return batches;
}

}  // namespace

bool is_rccls(const KernelName& kernel) {
  return matches("*(ncclDevKernelArgsStorage<4096*>)", kernel.full) && kernel.info.sizes.size() == 1;
}

// A collective has its output's address and then its input's, and a send its input's and then its output's.
std::vector<RcclBuffer> find_rccl_buffers(std::string_view argument) {
  const auto has_address = [&](std::size_t at) {
    return at + 8 <= argument.size() && could_be_address(read_at<std::uintptr_t>(argument, at));
  };
  const std::map<std::size_t, Batch> batches = read_batches(argument);
  std::vector<RcclBuffer> buffers;
  for (auto each = batches.begin(); each != batches.end(); ++each) {
    const auto& [begin, batch] = *each;
    const std::size_t end = std::next(each) != batches.end() ? std::next(each)->first : batch.end();
    for (std::size_t at = begin; at < std::min(end, batch.end()); at += 8) {
      const bool is_even = at % 16 == 0;
      const bool is_output =
          batch.is_collective() ? !has_address(at - 8) && (has_address(at + 8) || is_even) : !is_even;
      if (has_address(at)) buffers.push_back({static_cast<std::uint16_t>(at), is_output});
    }
  }
  return buffers;
}

}  // namespace vgpu::check
