#include "kernel_uses.hpp"

#include <algorithm>
#include <climits>
#include <map>
#include <set>
#include <utility>

#include "address_flow.hpp"
#include "rccl.hpp"

namespace vgpu::check {
namespace {

using Place = std::pair<int, int>;  // a slot's offset and entry
using Places = std::set<Place>;
constexpr int word_bytes = sizeof(void*);

/// The word at `first` and each that follows before `end`, if it lies within one argument.
Places words_from(const KernelInfo& kernel, int first, int end = INT_MAX) {
  Places words;
  for (std::size_t i = 0; i < kernel.offsets.size(); ++i) {
    const auto begin = static_cast<int>(kernel.offsets[i]);
    while (first < begin) first += word_bytes;
    for (; first + word_bytes <= std::min(end, begin + static_cast<int>(kernel.sizes[i]));
         first += word_bytes) {
      words.emplace(first, KernelUses::direct);
    }
  }
  return words;
}

/// An array ends where its argument does, or where another begins.
std::set<int> find_array_bounds(const KernelInfo& kernel, const std::set<Dereference>& dereferences) {
  std::set<int> bounds{kernel.offsets.begin(), kernel.offsets.end()};
  bounds.insert(INT_MAX);
  for (const Dereference& each : dereferences) {
    for (const Origin origin : each.origins) {
      if (origin.kind == Origin::Kind::element) bounds.insert(origin.offset);
    }
  }
  return bounds;
}

Route route_to(const KernelInfo& kernel, Place place) {
  const auto offset = static_cast<std::uint32_t>(place.first);
  std::size_t i = 0;
  while (offset < kernel.offsets[i] || offset >= kernel.offsets[i] + kernel.sizes[i]) ++i;
  return {static_cast<std::uint16_t>(i + 1), static_cast<std::uint16_t>(offset - kernel.offsets[i]),
          kernel.sizes[i] != word_bytes, place.second != KernelUses::direct};
}

/// What the machine code says.
struct Learnt {
  std::map<Place, bool> writes;
  std::set<std::pair<Place, bool>> certain;  // with whether it is written
  Places plainly_written;                    // and not only by atomics
  std::set<std::pair<Places, bool>> choices;

  void add(const KernelInfo& kernel, const std::set<int>& bounds, const Dereference& dereference) {
    const bool may_write = dereference.kind != Dereference::Kind::read;
    Places places;
    bool elsewhere = dereference.origins.empty();
    bool is_runtimes = false;
    for (const Origin origin : dereference.origins) {
      if (origin.kind == Origin::Kind::argument) places.emplace(origin.offset, KernelUses::direct);
      if (origin.kind == Origin::Kind::entry) places.emplace(origin.offset, origin.entry);
      if (origin.kind == Origin::Kind::any_argument) places.merge(words_from(kernel, 0));
      if (origin.kind == Origin::Kind::element) {
        const Places elements = words_from(kernel, origin.offset, *bounds.upper_bound(origin.offset));
        places.insert(elements.begin(), elements.end());
        elsewhere = elsewhere || elements.empty();
      }
      elsewhere = elsewhere || origin.kind == Origin::Kind::elsewhere ||
                  (origin.kind == Origin::Kind::variable && may_write);
      is_runtimes = is_runtimes || origin.kind == Origin::Kind::runtime;
    }
    if (dereference.kind != Dereference::Kind::unknown && places.size() == 1)
      certain.emplace(*places.begin(), may_write);
    if (may_write && dereference.kind != Dereference::Kind::atomic)
      plainly_written.insert(places.begin(), places.end());
    for (const Place& place : places) writes[place] = writes[place] || may_write;
    if (elsewhere || !(is_runtimes || places.empty())) choices.emplace(std::move(places), elsewhere);
  }
};

Learnt learn(const KernelInfo& kernel, const Disassembler& disassembler) {
  const auto dereferences = find_dereferences(kernel, disassembler.read(kernel.code));
  Learnt learnt;
  if (dereferences) {
    const std::set<int> bounds = find_array_bounds(kernel, *dereferences);
    for (const Dereference& each : *dereferences) learnt.add(kernel, bounds, each);
  }
  const bool has_lost_track = !dereferences || dereferences->count({Dereference::Kind::write, {}}) +
                                                       dereferences->count({Dereference::Kind::atomic, {}}) !=
                                                   0;
  // A kernel that uses no memory stands for one that a test has not written, or that has a stand-in.
  if (has_lost_track || dereferences->empty()) {
    learnt.plainly_written = words_from(kernel, 0);
    for (const Place& place : learnt.plainly_written) learnt.writes[place] = true;
  }
  if (has_lost_track) learnt.choices.emplace(Places{}, true);
  return learnt;
}

}  // namespace

KernelUses::KernelUses(const KernelName& kernel, const Disassembler& disassembler, const Declared& declared)
    : gemm{Gemm::of(kernel.info)}, is_rccl{is_rccls(kernel)} {
  if (gemm || is_rccl) return;
  const KernelInfo& info = kernel.info;
  Learnt learnt = learn(info, disassembler);
  // A pointer that the code leaves alone may be the end of a range, which is the start of another block.
  const bool has_gaps =
      std::any_of(learnt.choices.begin(), learnt.choices.end(), [](const auto& each) { return each.second; });
  for (const Place& place : words_from(info, 0)) {
    const Route route = route_to(info, place);
    if ((has_gaps && info.pointers[route.argument - 1U]) ||
        declared.use_of(kernel, route.argument, route.byte)) {
      learnt.writes.emplace(place, false);
    }
  }
  std::map<Place, std::size_t> indices;
  for (auto each = learnt.writes.begin(); each != learnt.writes.end(); ++each) {
    const auto& [place, written] = *each;
    Route route = route_to(info, place);
    const bool is_last =
        std::next(each) == learnt.writes.end() || std::next(each)->first.first != place.first;
    const bool is_table = !is_last && !route.in_table;
    bool writes = written && (route.in_table || !kernel.read_only[route.argument - 1U]);
    if (learnt.certain.count({place, writes}) != 0) route.basis = Route::Basis::code;
    route.is_shared = writes && learnt.plainly_written.count(place) == 0;
    auto use = declared.use_of(kernel, route.argument, route.byte);
    // To declare a table written is to speak of what it points to.
    if (is_table && use == Declaration::Use::written) use.reset();
    const bool is_checked = amend(use, writes, route);
    indices[place] = slots.size();
    slots.push_back({static_cast<std::uint32_t>(place.first), place.second, route, writes, is_checked,
                     is_last && route.in_table});
  }
  for (const auto& [places, elsewhere] : learnt.choices) {
    Choice& choice = choices.emplace_back(Choice{{}, elsewhere});
    for (const Place& place : places) choice.slots.push_back(indices[place]);
  }
}

}  // namespace vgpu::check
