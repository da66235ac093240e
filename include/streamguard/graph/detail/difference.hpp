#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdio>

#include "streamguard/graph/detail/contents.hpp"
#include "streamguard/graph/detail/dot.hpp"
#include "streamguard/graph/detail/signatures.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Returns `not_replayable` with the first thing in which two recordings differ. The graphs of `now` must be
/// alive, and the device current.
template <class Runtime>
STREAMGUARD_COLD Status name_difference(const Contents<Runtime>& before, const Contents<Runtime>& now,
                                        Signatures<Runtime>& signatures) {
  const auto differs = [&](const auto& entry) { return !now.is_equal_at(before, entry); };
  const auto entry = before.frame == now.frame ? std::find_if(now.entries.begin(), now.entries.end(), differs)
                                               : now.entries.end();
  if (entry == now.entries.end()) {
    return error(
        Errc::not_replayable,
        "its operations, their order or their kinds of memory change from call to call (%zu operations, "
        "then %zu)",
        before.entries.size(), now.entries.size());
  }
  const auto at = static_cast<std::size_t>(
      std::mismatch(now.words.begin() + entry->first, now.words.end(), before.words.begin() + entry->first)
          .first -
      now.words.begin());
  const bool kernel = entry->kind == NodeKind::kernel;
  char what[96] = {};
  std::snprintf(what, sizeof what, "%s", kernel ? "the grid, block or shared memory" : "the size or pattern");
  std::size_t argument = 0;
  now.for_each_argument(*entry, [&](std::size_t first, std::size_t bytes) {
    if (at >= first && !kernel) {
      std::snprintf(what, sizeof what, "%s",
                    entry->kind == NodeKind::host_step ? "what it captures" : "an address");
    } else if (at >= first && bytes > 8) {
      std::snprintf(what, sizeof what, "argument %zu, in the 8 bytes from byte %zu,", argument,
                    8 * (at - first));
    } else if (at >= first) {
      std::snprintf(what, sizeof what, "argument %zu", argument);
    }
    ++argument;
  });
  KernelCall call;
  Details unused;
  Status read = kernel ? Runtime::Graphs::read_kernel(entry->node, call, unused) : Status{};
  if (kernel && read.ok()) read = signatures.classify(call);
  report<Runtime>(read);
  const char* name = kernel && read.ok() ? Runtime::Graphs::kernel_name(call) : nullptr;
  return error(Errc::not_replayable,
               "in operation %zu (%s%s%.400s), %s changes from call to call (%#llx, then %#llx)",
               static_cast<std::size_t>(entry - now.entries.begin()), name_of(entry->kind), name ? " " : "",
               name ? name : "", what, static_cast<unsigned long long>(before.words[at]),
               static_cast<unsigned long long>(now.words[at]));
}

}  // namespace detail
STREAMGUARD_END_NAMESPACE
