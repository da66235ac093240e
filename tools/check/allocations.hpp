// The memory that the program got from HIP, live and freed. HIP's own is not here, and so is never checked.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "history.hpp"
#include "operation.hpp"

namespace vgpu::check {

/// The life of an allocation, or of a block that a pool carved out of one.
struct Life {
  Range range;
  Operation made;
  std::optional<Operation> freed;
};

class Allocation : public std::enable_shared_from_this<Allocation> {
 public:
  enum class Peers { by_device, by_grant };  // what may open it to other GPUs, besides peer access

  Allocation(const Life& own_life, int own_gpu, int own_device, Peers own_peers)
      : life{own_life}, gpu{own_gpu}, device{own_device}, peers{own_peers} {}

  /// Puts a pool's block in the place of whatever blocks were there.
  void set_block(const Life& block);

  /// The pool's block at that address, or null.
  [[nodiscard]] const Life* block_at(std::uintptr_t address) const;

  /// The pool's block at that address, or else the allocation.
  [[nodiscard]] const Life& owner_at(std::uintptr_t address) const {
    const Life* const block = block_at(address);
    return block != nullptr ? *block : life;
  }

  /// The allocation if it is freed, or else a freed block that overlaps `range`, or null.
  [[nodiscard]] const Life* freed_in(Range range) const;

  Life life;
  int gpu;     // negative for host memory
  int device;  // as HIP numbers them: the one whose streams freeing waits for
  Peers peers;
  bool is_mapped = false;  // into reserved addresses
  History history;

 private:
  struct Part {
    std::uintptr_t end;
    Life block;
  };
  using Parts = std::map<std::uintptr_t, Part>;  // by beginning: what later blocks have left of each

  [[nodiscard]] Parts::const_iterator first_after(std::uintptr_t address) const;

  Parts parts_;
};

class Allocations {
 public:
  /// Replaces those that it overlaps.
  void add(std::shared_ptr<Allocation> allocation);
  /// Lets the mappings that reach the start of `range` reach its end. Returns false if there are none.
  bool extend_mappings(Range range, int gpu);
  /// A run of mappings goes only as a whole, since a pool maps its end again.
  void remove(Range range);

  /// Refers to null if no allocation holds the address. Valid until the next change.
  [[nodiscard]] const std::shared_ptr<Allocation>& at(std::uintptr_t address) const;

 private:
  std::map<std::uintptr_t, std::shared_ptr<Allocation>> by_end_;
  std::shared_ptr<Allocation> none_;
};

}  // namespace vgpu::check
