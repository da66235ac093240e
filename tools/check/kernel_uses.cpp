#include "kernel_uses.hpp"

#include <algorithm>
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

/// The word at that offset and each that follows, if it lies within one argument.
Places words_from(const KernelInfo& kernel, int first) {
  Places words;
  for (std::size_t i = 0; i < kernel.offsets.size(); ++i) {
    const auto begin = static_cast<int>(kernel.offsets[i]);
    while (first < begin) first += word_bytes;
    for (; first + word_bytes <= begin + static_cast<int>(kernel.sizes[i]); first += word_bytes) {
      words.emplace(first, KernelUses::direct);
    }
  }
  return words;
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
  Places stored_to;  // for certain
  std::set<std::pair<Places, bool>> choices;

  void add(const KernelInfo& kernel, const Dereference& dereference) {
    const bool may_write = dereference.kind != Dereference::Kind::read;
    Places places;
    bool elsewhere = dereference.origins.empty();
    bool is_runtimes = false;
    for (const Origin origin : dereference.origins) {
      if (origin.kind == Origin::Kind::argument) places.emplace(origin.offset, KernelUses::direct);
      if (origin.kind == Origin::Kind::entry) places.emplace(origin.offset, origin.entry);
      if (origin.kind == Origin::Kind::any_argument) places.merge(words_from(kernel, origin.offset));
      elsewhere = elsewhere || origin.kind == Origin::Kind::elsewhere ||
                  (origin.kind == Origin::Kind::variable && may_write);
      is_runtimes = is_runtimes || origin.kind == Origin::Kind::runtime;
    }
    if (dereference.kind == Dereference::Kind::write && places.size() == 1) stored_to.insert(*places.begin());
    for (const Place& place : places) writes[place] = writes[place] || may_write;
    if (elsewhere || !(is_runtimes || places.empty())) choices.emplace(std::move(places), elsewhere);
  }
};

Learnt learn(const KernelInfo& kernel, const Disassembler& disassembler) {
  const auto dereferences = find_dereferences(kernel, disassembler.read(kernel.code));
  Learnt learnt;
  for (const Dereference& each : dereferences.value_or(std::set<Dereference>{})) learnt.add(kernel, each);
  const bool has_lost_track = !dereferences || dereferences->count({Dereference::Kind::write, {}}) != 0;
  // A kernel that uses no memory stands for one that a test has not written, or that has a stand-in.
  if (has_lost_track || dereferences->empty()) {
    for (const Place& place : words_from(kernel, 0)) learnt.writes[place] = true;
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
  for (const Place& place : words_from(info, 0)) {
    const Route route = route_to(info, place);
    if (info.pointers[route.argument - 1U] || declared.use_of(kernel, route.argument, route.byte)) {
      learnt.writes.emplace(place, false);
    }
  }
  std::map<Place, std::size_t> indices;
  for (auto each = learnt.writes.begin(); each != learnt.writes.end(); ++each) {
    const auto& [place, written] = *each;
    Route route = route_to(info, place);
    if (learnt.stored_to.count(place) != 0) route.basis = Route::Basis::code;
    const bool is_table = std::next(each) != learnt.writes.end() &&
                          std::next(each)->first.first == place.first && !route.in_table;
    bool writes = written && (route.in_table || !kernel.read_only[route.argument - 1U]);
    const auto use = declared.use_of(kernel, route.argument, route.byte);
    // To declare a table written is to speak of what it points to.
    if (use) writes = use == Declaration::Use::written && (writes || !is_table);
    indices[place] = slots.size();
    slots.push_back({static_cast<std::uint32_t>(place.first), place.second, route, writes,
                     use != Declaration::Use::unchecked});
  }
  for (const auto& [places, elsewhere] : learnt.choices) {
    Choice& choice = choices.emplace_back(Choice{{}, elsewhere});
    for (const Place& place : places) choice.slots.push_back(indices[place]);
  }
}

}  // namespace vgpu::check
