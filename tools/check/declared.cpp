#include "declared.hpp"

#include <algorithm>

#include "settings.hpp"
#include "source_lines.hpp"
#include "tally.hpp"

namespace vgpu::check {

namespace {

/// People leave out a namespace, and the space behind a comma.
bool names(std::string pattern, const KernelName& kernel) {
  replace_all(pattern, ", ", ",");
  replace_all(pattern, ",", ", ");
  return kernel.is(pattern) || matches("*::" + pattern, kernel.plain) ||
         matches("*::" + pattern, kernel.plain.substr(0, kernel.plain.find('<')));
}

}  // namespace

Declared::Declared() {
  try {
    all_ = read_declarations(settings::lines_of(settings::declare));
  } catch (const std::runtime_error& error) {
    settings::refuse(settings::declare, error.what());
  }
  names_memory_ = std::any_of(all_.begin(), all_.end(), [](const auto& each) { return each.argument == 0; });
}

Declaration::Use Declared::apply(std::size_t index) const {
  tally().applied[index] = true;
  return all_[index].use;
}

std::optional<Declaration::Use> Declared::use_of(const KernelName& kernel, unsigned argument,
                                                 std::uint64_t byte) const {
  std::optional<Declaration::Use> use;
  for (std::size_t i = 0; i < all_.size(); ++i) {
    if (all_[i].argument == argument && all_[i].covers(byte, sizeof(void*)) && names(all_[i].name, kernel)) {
      use = apply(i);
    }
  }
  return use;
}

std::optional<Declaration::Use> Declared::find(const Allocation& allocation, Range range) {
  const Life& life = allocation.owner_at(range.begin);
  const auto [entry, is_new] = by_site_.try_emplace(life.made.site);
  for (std::size_t i = 0; is_new && i < all_.size(); ++i) {
    if (all_[i].argument == 0 && passes_through(*life.made.site, all_[i].name)) {
      entry->second.push_back(i);
    }
  }
  std::optional<Declaration::Use> use;
  for (const std::size_t i : entry->second) {
    if (all_[i].covers(range.begin - life.range.begin, range.end - range.begin)) {
      use = apply(i);
    }
  }
  return use;
}

}  // namespace vgpu::check
