// One thread of the model test, and the operations that it draws from.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <random>

#include "robustness/model_chain.hpp"
#include "robustness/model_world.hpp"

namespace robustness {

/// Between operations, every step of the chain so far is ordered before the end of `here()`, which moves
/// between streams and devices. The seed fixes the choices; it cannot fix how threads interleave.
class Actor {
 public:
  Actor(World& world, Chain& chain, std::uint32_t seed);

  /// Takes one random operation. Throws, with its name, if the library and the model disagree.
  void act(const ThreadSetting& thread);

  /// Waits for the chain and compares it with the model.
  void verify();

 private:
  /// A stream of any of the kinds that can be held.
  struct Place {
    Site* site = nullptr;
    std::optional<sg::OwnedStream> owned;
    std::optional<sg::StreamLease> lease;
    std::optional<sg::RunStream> provided;
    [[nodiscard]] View view() const;
  };

  struct Recorded {
    sg::Graph graph;
    unsigned salt;
    Chain::Keepsake* keepsake;  ///< The graph owns it.
  };

  struct Buffered {
    sg::CommandBuffer buffer;
    sg::Command kernel;
    sg::Command trace;
    std::array<unsigned, 2> salts;
  };

  /// What this thread keeps for one device.
  struct Belongings {
    std::optional<Recorded> recorded;
    std::optional<Buffered> buffered;
  };

  unsigned below(std::size_t limit) { return static_cast<unsigned>(random_() % limit); }
  unsigned any_salt() { return static_cast<unsigned>(random_()); }
  unsigned even_salt() { return any_salt() & ~1U; }
  [[nodiscard]] View here() const { return place_.view(); }
  [[nodiscard]] Site& site() const { return *place_.site; }
  Belongings& belongings() { return belongings_.at(static_cast<std::size_t>(site().device.value())); }

  Place find_place();
  void order(View waiter, View producer);
  Body keeping(unsigned salt, Chain::Keepsake*& keepsake);
  Status record_or_run(sg::Run& run, unsigned salt);

  void launch();
  void stall();
  void move();
  void release();
  void use_memory_pool();
  void record();
  void capture();
  void fail_to_record();
  void replay();
  void update();
  void discard();
  void use_shared_graph();
  void use_cache();
  void use_cache_with_no_key();
  void use_eager_step();
  void use_timer();
  void use_provider();
  void use_buffer();
  void tidy();
  void renew();

  World& world_;
  Chain& chain_;
  std::mt19937 random_;
  Place place_;
  std::array<Belongings, 4> belongings_;
  std::optional<test::Gate> gate_;
};

}  // namespace robustness
