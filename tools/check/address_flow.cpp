#include "address_flow.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_map>
#include <utility>

#include "effects.hpp"

namespace vgpu::check {
namespace {

using Source = Origin::Kind;

/// Numbers each distinct set of origins, so that a cell holds only a number. The empty set is 0.
class OriginSets {
 public:
  using Id = std::uint32_t;

  OriginSets() { intern({}); }

  Id of(Origin origin) { return intern({origin}); }
  const Origins& operator[](Id id) const { return *sets_[id]; }

  [[nodiscard]] bool has(Id id, Source kind) const { return (kinds_[id] & bit(kind)) != 0; }

  Id join(Id one, Id other) {
    if (one == other || one == 0 || other == 0) return std::max(one, other);
    const auto [entry, is_new] = joins_.try_emplace(std::uint64_t{one} << 32 | other);
    if (is_new) {
      Origins both;
      std::set_union(sets_[one]->begin(), sets_[one]->end(), sets_[other]->begin(), sets_[other]->end(),
                     std::back_inserter(both));
      entry->second = intern(std::move(both));
    }
    return entry->second;
  }

  /// Joins `change(origin)` for each origin of the set.
  template <class Change>
  Id map(Id id, const Change& change) {
    Id result = 0;
    for (const Origin origin : *sets_[id]) result = join(result, change(origin));
    return result;
  }

 private:
  static unsigned bit(Source kind) { return 1U << static_cast<unsigned>(kind); }

  Id intern(Origins origins) {
    const auto [entry, is_new] = ids_.try_emplace(std::move(origins), static_cast<Id>(sets_.size()));
    if (is_new) {
      sets_.push_back(&entry->first);
      kinds_.push_back(0);
      for (const Origin origin : entry->first) kinds_.back() |= bit(origin.kind);
    }
    return entry->second;
  }

  std::map<Origins, Id> ids_;
  std::vector<const Origins*> sets_;
  std::vector<unsigned> kinds_;
  std::unordered_map<std::uint64_t, Id> joins_;
};

class Search {
 public:
  Search(const KernelInfo& kernel, Effects effects) : kernel_{kernel}, effects_{std::move(effects)} {}

  std::optional<std::set<Dereference>> run() {
    // A state is kept only where paths meet, and each grows until no path adds to it.
    for (const Effect& effect : effects_.list) states_.try_emplace(effect.target);
    start();
    reach(0);
    while (!pending_.empty()) {
      const std::size_t first = pending_.extract(pending_.begin()).value();
      cells_ = states_[first];
      if (!walk(first)) return std::nullopt;
    }
    return conclude();
  }

 private:
  using Id = OriginSets::Id;
  using State = std::vector<Id>;

  Id& cell(int index) { return cells_[static_cast<std::size_t>(index)]; }
  Id at(Cells cells, int index) { return index < cells.count ? cell(cells.first + index) : 0; }

  Id all_of(Cells cells) {
    Id all = 0;
    for (int i = 0; i < cells.count; ++i) all = sets_.join(all, at(cells, i));
    return all;
  }

  /// The kernel's descriptor says what the first scalar registers hold.
  void start() {
    cells_.assign(static_cast<std::size_t>(effects_.cells), 0);
    constexpr std::array<std::pair<int, Source>, 4> pointers{
        {{4, Source::stack}, {2, Source::runtime}, {2, Source::runtime}, {2, Source::arguments}}};
    int next = 0;
    for (std::size_t bit = 0; bit < pointers.size(); ++bit) {
      if ((kernel_.code_properties >> bit & 1) == 0) continue;
      if (pointers[bit].second == Source::arguments) cell(next) = sets_.of({Source::arguments_at});
      cell(next + 1) = sets_.of({pointers[bit].second});
      next += pointers[bit].first;
    }
  }

  void reach(std::size_t index) {
    State& state = states_[index];
    bool grew = state.empty();
    if (grew) state = cells_;
    for (std::size_t i = 0; i < state.size(); ++i) {
      if (state[i] == cells_[i] || cells_[i] == 0) continue;
      const Id before = std::exchange(state[i], sets_.join(state[i], cells_[i]));
      grew = grew || before != state[i];
    }
    if (grew) pending_.insert(index);
  }

  bool walk(std::size_t first) {
    const auto next = states_.upper_bound(first);
    for (std::size_t index = first; next == states_.end() || index < next->first; ++index) {
      const Effect& effect = effects_.list[index];
      switch (effect.kind) {
        case Effect::Kind::unknown:
          return false;
        case Effect::Kind::end:
          return true;
        case Effect::Kind::jump:
          reach(effect.target);
          return true;
        case Effect::Kind::fork:
          reach(effect.target);
          break;
        default:
          apply(effect);
      }
    }
    reach(next->first);
    return true;
  }

  void apply(const Effect& effect) {
    constexpr int most_indexed = 32;
    constexpr Cells parameters{Cells::first_vector, 32};
    if (effect.kind == Effect::Kind::carry) {
      fill(effect.to, [&](int i) {
        const Id sum =
            sets_.join(at(effect.from[0], i), sets_.join(at(effect.from[1], i), at(effect.from[2], i)));
        return effect.added != 0 && sets_.has(sum, Source::arguments_at) ? moved(sum, effect.added) : sum;
      });
    } else if (effect.kind == Effect::Kind::difference) {
      fill(effect.to, [&](int i) {
        return moved(subtract(at(effect.from[0], i), at(effect.from[1], i)), std::nullopt);
      });
    } else if (effect.kind == Effect::Kind::gather) {
      const int first = effect.from[0].first;
      fill(effect.to, [&](int) {
        return all_of({first, std::min(most_indexed, Cells::first_spill - first)});
      });
    } else if (effect.kind == Effect::Kind::counter) {
      fill(effect.to, [&](int i) { return i == 1 ? sets_.of({Source::variable}) : 0; });
    } else if (effect.kind == Effect::Kind::call) {
      found_[&effect] = sets_.join(sets_.of({Source::stash}), all_of(parameters));
      reads_stack_ = true;
    } else {
      access(effect);
    }
  }

  /// The results may replace their own operands.
  template <class Value>
  void fill(Cells to, const Value& value) {
    results_.clear();
    for (int i = 0; i < to.count; ++i) results_.push_back(value(i));
    std::copy(results_.begin(), results_.end(), cells_.begin() + to.first);
  }

  /// An offset that a loop moves meets its earlier self, and from then on counts as indexed.
  Id moved(Id id, std::optional<std::int64_t> added) {
    const bool is_known = added && sets_[id].size() == 1;
    return sets_.map(id, [&](Origin origin) {
      if (origin.kind == Source::arguments_at && is_known) origin.offset += static_cast<int>(*added);
      if (origin.kind == Source::arguments_at && !is_known) origin.kind = Source::arguments_from;
      return sets_.of(origin);
    });
  }

  /// The distance between two addresses in the same memory is no address.
  Id subtract(Id from, Id other) {
    const Origins& gone = sets_[other];
    return sets_.map(from, [&](Origin origin) {
      return std::binary_search(gone.begin(), gone.end(), origin) ? 0 : sets_.of(origin);
    });
  }

  void access(const Effect& effect) {
    using Space = Effect::Space;
    const bool stores = effect.kind == Effect::Kind::store;
    const Id base = effect.space == Space::stack || effect.space == Space::shared ? 0 : at(effect.address, 1);
    // The base of a flat address of the stack or of shared memory comes from the hardware or the runtime.
    const bool is_local = effect.space == Space::flat     ? base == 0 || sets_.has(base, Source::runtime)
                          : effect.space == Space::buffer ? sets_.has(base, Source::stack)
                                                          : effect.space != Space::global;
    if (base != 0 || !is_local) found_[&effect] = base;
    if (is_local && stores) {
      Id& kept = effect.slots.count != 0 ? spilled_ : stashed_;
      kept = sets_.join(kept, sets_.join(all_of(effect.from[0]), all_of(effect.from[1])));
      fill(effect.slots, [&](int i) { return at(effect.from[0], i); });
    }
    reads_stack_ =
        reads_stack_ || (is_local && !stores && effect.space != Space::shared && effect.slots.count == 0);
    const Id stash = is_local ? sets_.of({Source::stash}) : 0;
    const Id lower = at(effect.address, 0);
    fill(effect.to, [&](int i) {
      return is_local
                 ? sets_.join(stash, at(effect.slots, i))
                 : sets_.map(base, [&](Origin origin) { return loaded(origin, lower, effect, 4 * (i - 1)); });
    });
  }

  /// Returns the origin of the 8 bytes at `shift` from what a load reads, whose upper half it gets.
  Id loaded(Origin base, Id lower, const Effect& load, int shift) {
    constexpr int largest_entry = 56;
    const int offset = load.offset + shift;
    if (base.kind == Source::runtime) return sets_.of(base);
    if (base.kind == Source::arguments) {
      return sets_.map(lower, [&](Origin origin) -> Id {
        if (origin.kind == Source::arguments_at && !load.is_indexed)
          return argument_at(origin.offset + offset);
        const bool is_within = origin.kind == Source::arguments_at || origin.kind == Source::arguments_from;
        return is_within && shift % 8 == 0 ? sets_.of({Source::element, origin.offset + offset}) : 0;
      });
    }
    if (shift % 8 != 0) return 0;
    const bool is_entry = base.kind == Source::argument && offset >= 0 && offset <= largest_entry;
    return sets_.of(is_entry ? Origin{Source::entry, base.offset, offset} : Origin{Source::elsewhere});
  }

  Id argument_at(int offset) {
    bool is_hidden = true;
    for (std::size_t i = 0; i < kernel_.offsets.size(); ++i) {
      const auto begin = static_cast<int>(kernel_.offsets[i]);
      const int end = begin + static_cast<int>(kernel_.sizes[i]);
      if (begin <= offset && offset + 8 <= end) return sets_.of({Source::argument, offset});
      is_hidden = is_hidden && offset + 4 >= end;
    }
    return is_hidden ? sets_.of({Source::runtime}) : 0;
  }

  std::set<Dereference> conclude() {
    const Id stashed = reads_stack_ ? sets_.join(stashed_, spilled_) : stashed_;
    std::set<Dereference> all;
    for (const auto& [effect, id] : found_) {
      const auto kind = effect->kind == Effect::Kind::load    ? Dereference::Kind::read
                        : effect->is_atomic                   ? Dereference::Kind::atomic
                        : effect->kind == Effect::Kind::store ? Dereference::Kind::write
                                                              : Dereference::Kind::unknown;
      if (effect->kind == Effect::Kind::call) all.insert({kind, {{Source::elsewhere}}});
      const auto publish = [&, of_call = kind == Dereference::Kind::unknown](Origin origin) -> Id {
        if (origin.kind == Source::arguments)
          return sets_.of({of_call ? Source::any_argument : Source::runtime});
        return origin.kind == Source::stack      ? sets_.of({Source::runtime})
               : origin.kind < Source::arguments ? sets_.of(origin)
                                                 : 0;
      };
      const Id direct = sets_.map(id, publish);
      const bool uses_stash = sets_.has(id, Source::stash);
      if (direct != 0 || !uses_stash) all.insert({kind, sets_[direct]});
      // Nothing tells which of the stashed addresses it is.
      if (const Id kept = uses_stash ? sets_.map(stashed, publish) : 0; kept != 0) {
        all.insert({kind == Dereference::Kind::read ? kind : Dereference::Kind::unknown,
                    sets_[sets_.join(kept, direct)]});
      }
    }
    return all;
  }

  const KernelInfo& kernel_;
  const Effects effects_;
  OriginSets sets_;
  std::map<std::size_t, State> states_;  // by the index of an effect; empty until a path reaches it
  std::set<std::size_t> pending_;
  State cells_;
  State results_;
  std::map<const Effect*, Id> found_;  // Each visit knows as much as the one before, or more.
  Id stashed_ = 0;                     // at offsets that vary
  Id spilled_ = 0;                     // in slots of the stack
  bool reads_stack_ = false;           // at an offset that varies
};

}  // namespace

std::optional<std::set<Dereference>> find_dereferences(const KernelInfo& kernel,
                                                       const std::vector<Instruction>& code) {
  return Search{kernel, effects_of(code)}.run();
}

}  // namespace vgpu::check
