#include <algorithm>
#include <array>
#include <random>
#include <utility>
#include <vector>

#include "memory/helpers.hpp"

namespace test::memory {
namespace {

using streamguard::detail::Block;
using streamguard::detail::BlockHeap;

struct PlainArena {
  BlockHeap heap;
  std::size_t in_use = 0;
  std::size_t segments = 0;
};
using Table = streamguard::detail::SegmentTable<PlainArena>;

/// Looks at every block, and throws unless they tile their segments with no two free ones side by side, and
/// no two segments could be joined.
Block* best_fit_by_search(Table& table, const PlainArena& arena, std::size_t bytes) {
  Block* best = nullptr;
  Table::Segment before;
  table.for_each([&](const Table::Segment& segment) {
    std::uintptr_t end = segment.first->address;
    if (before.arena == segment.arena && before.range == segment.range && before.end->address == end)
      give_up("two segments are not joined");
    before = segment;
    for (Block* block = segment.first; block != segment.end; block = block->after) {
      if (block->address != end || block->after->before != block || (block->free && block->after->free))
        give_up("the blocks of a segment are out of order or unmerged");
      end += block->bytes;
      if (segment.arena != &arena || !block->free || block->bytes < bytes ||
          block->for_small != BlockHeap::is_small(bytes))
        continue;
      if (best == nullptr || std::pair{block->bytes, block->address} < std::pair{best->bytes, best->address})
        best = block;
    }
    if (end != segment.end->address) give_up("a segment has lost memory");
  });
  return best;
}

TEST_CASE("Heaps pick the best fit at the lowest address, trade memory, and merge all that is freed") {
  std::mt19937 random{7};
  std::array<PlainArena, 2> arenas;
  Table table;
  std::vector<Block*> taken;
  std::uintptr_t next_address = 256;
  std::size_t ranges = 0;
  for (int step = 0; step < 6000 || !taken.empty(); ++step) {
    if (!taken.empty() && (step >= 6000 || random() % 100 < 44)) {
      std::swap(taken[random() % taken.size()], taken.back());
      BlockHeap& heap = table.find(taken.back()->address)->arena->heap;
      if (heap.find(taken.back()->pointer()) != taken.back()) give_up("a taken block is not found");
      heap.put(*taken.back());
      taken.pop_back();
      continue;
    }
    // Mostly a few sizes, which fill one bin. Now and then one beyond the last bin.
    const std::size_t scale = random() % 4 == 0 ? random() % 34 : 2;
    const std::size_t bytes = (1 + random() % 7) * std::size_t{256} << scale;
    const std::size_t own = random() % 2;
    PlainArena& arena = arenas.at(own);
    Block* const offer = arenas.at(1 - own).heap.best_fit(bytes);
    if (offer != nullptr && random() % 4 == 0) {
      const std::size_t skipped = random() % 2 * (offer->bytes - bytes) / 512 * 256;
      table.move(table.isolate(*offer, offer->address + skipped, bytes), arena);
    } else if (arena.heap.best_fit(bytes) == nullptr) {
      const std::size_t size = BlockHeap::segment_for(bytes);
      table.add(arena, ++ranges, std::exchange(next_address, next_address + size), size,
                BlockHeap::is_small(bytes));
    }
    Block* const block = arena.heap.best_fit(bytes);
    if (block == nullptr || block != best_fit_by_search(table, arena, bytes) ||
        block != arena.heap.first_fit(bytes, [](const Block& /*any*/) { return true; }))
      give_up("it is not the best fit");
    arena.heap.prepare();
    arena.heap.take(*block, bytes);
    taken.push_back(block);
  }
  table.for_each([&](Table::Segment& segment) {
    if (segment.arena != arenas.data()) table.move(segment, arenas[0]);
  });
  std::size_t unused = 0;
  table.for_each([&](const Table::Segment& segment) { unused += segment.is_unused() ? 1U : 0U; });
  CHECK((unused == ranges && arenas[0].segments == ranges));
}

TEST_CASE("The tail of a heap is used last, although it fits better") {
  PlainArena arena;
  Table table;
  table.add(arena, 1, 1000 * mib, 8 * mib, false);
  arena.heap.set_top(table.add(arena, 2, 2000 * mib, 4 * mib, false).end);
  CHECK(arena.heap.best_fit(3 * mib)->address == 1000 * mib);
  arena.heap.set_top(table.add(arena, 2, 2004 * mib, 6 * mib, false).end);
  CHECK(arena.heap.best_fit(10 * mib)->address == 2000 * mib);
  CHECK(arena.heap.free_bytes() == 18 * mib);
}

}  // namespace
}  // namespace test::memory
