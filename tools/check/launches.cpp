#include "launches.hpp"

#include <algorithm>
#include <cstring>

#include "lasting.hpp"
#include "launch_counts.hpp"
#include "rccl.hpp"
#include "tally.hpp"

namespace vgpu::check {
namespace {

struct BlindLaunches : LaunchCounts {};

__attribute__((destructor)) void list_blind_launches() {
  the<BlindLaunches>().say_all("--check could not see into",
                               "; they may use memory that it does not know of");
}

std::uintptr_t word_at(const char* bytes) {
  std::uintptr_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

/// Calls `visit` with indices below `count`: with all, or with `most` that are spread from the first to the
/// last.
template <class Visit>
void sample(std::size_t count, std::size_t most, const Visit& visit) {
  for (std::size_t i = 0; i < std::min(count, most); ++i) {
    visit(count <= most ? i : i * (count - 1) / (most - 1));
  }
}

}  // namespace

void Launches::admit(const Work& work, Deed& deed) {
  const KernelUses& uses =
      uses_.try_emplace(work.kernel, *work.kernel, *disassembler_, memory_.declared).first->second;
  tally().launches.fetch_add(1, std::memory_order_relaxed);
  const bool found_all = uses.gemm      ? admit_gemm(*uses.gemm, work, deed)
                         : uses.is_rccl ? admit_rccl(work, deed)
                                        : admit_slots(uses, work.arguments, deed);
  if (!found_all) {
    count_blind(work);
  }
}

bool Launches::admit_slots(const KernelUses& uses, const char* arguments, Deed& deed) {
  found_.clear();
  bool has_more_entries = false;
  for (const KernelUses::Slot& slot : uses.slots) {
    const std::uintptr_t word = word_at(arguments + slot.offset);
    const bool is_address = could_be_address(word);
    const std::uintptr_t address = is_address && slot.route.in_table
                                       ? memory_.table_entry(word + static_cast<unsigned>(slot.entry))
                                       : word;
    const bool is_known = !slot.is_checked || (is_address && memory_.admit({address, address + 1},
                                                                           slot.writes, slot.route, deed));
    found_.push_back(is_known ? Found::known_memory : is_address ? Found::other_memory : Found::nothing);
    has_more_entries = has_more_entries || (slot.is_last_entry && slot.is_checked && is_address &&
                                            memory_.table_goes_on(word + static_cast<unsigned>(slot.entry)));
  }
  return !has_more_entries &&
         std::all_of(uses.choices.begin(), uses.choices.end(), [&](const KernelUses::Choice& choice) {
           const auto finds = [&](Found what) {
             return std::any_of(choice.slots.begin(), choice.slots.end(),
                                [&](std::size_t i) { return found_[i] == what; });
           };
           return finds(Found::known_memory) || (!choice.or_elsewhere && !finds(Found::other_memory));
         });
}

// To note each column of a matrix with gaps would take far longer than the launch.
bool Launches::admit_gemm(const Gemm& gemm, const Work& work, Deed& deed) {
  constexpr std::size_t most_matrices = 16;
  constexpr std::size_t most_columns = 3;
  bool found_all = true;
  for (Gemm::Matrices each : gemm.matrices(work.arguments)) {
    Route route{static_cast<std::uint16_t>(each.argument), 0, false, gemm.has_tables(),
                Route::Basis::convention};
    if (each.count == 0 ||
        !amend(memory_.declared.use_of(*work.kernel, each.argument, 0), each.is_written, route))
      continue;
    const std::uintptr_t first = word_at(work.arguments + work.kernel->info.offsets[each.argument - 1]);
    if (each.column_stride == each.column_bytes) each.column_bytes *= std::exchange(each.columns, 1);
    if (gemm.has_tables()) {
      memory_.admit({first, first + each.count * sizeof first}, false, {route.argument}, deed);
    } else if (each.columns == 1 && each.stride == each.column_bytes) {
      each.column_bytes *= std::exchange(each.count, 1);
    }
    sample(each.count, most_matrices, [&](std::size_t index) {
      const std::uintptr_t matrix =
          gemm.has_tables() ? memory_.table_entry(first + index * sizeof first) : first + index * each.stride;
      sample(each.columns, most_columns, [&](std::size_t column) {
        const std::uintptr_t begin = matrix + each.offset + column * each.column_stride;
        found_all =
            memory_.admit({begin, begin + each.column_bytes}, each.is_written, route, deed) && found_all;
      });
    });
  }
  return found_all;
}

bool Launches::admit_rccl(const Work& work, Deed& deed) {
  const auto buffers = find_rccl_buffers({work.arguments, work.kernel->info.sizes.front()});
  for (RcclBuffer buffer : buffers) {
    Route route{1, buffer.offset, true, false, Route::Basis::convention};
    const std::uintptr_t address = word_at(work.arguments + buffer.offset);
    if (amend(memory_.declared.use_of(*work.kernel, 1, buffer.offset), buffer.is_written, route)) {
      memory_.admit({address, address + 1}, buffer.is_written, route, deed);
    }
  }
  return !buffers.empty();
}

void Launches::count_unseen(const Work& work) {
  tally().launches.fetch_add(1, std::memory_order_relaxed);
  count_blind(work);
}

void Launches::count_blind(const Work& work) {
  tally().blind_launches.fetch_add(1, std::memory_order_relaxed);
  ++the<BlindLaunches>().of(work.kernel != nullptr ? work.kernel->brief : "HIP's own copies and fills");
}

}  // namespace vgpu::check
