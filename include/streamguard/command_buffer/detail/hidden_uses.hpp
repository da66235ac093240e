#pragma once

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "streamguard/command_buffer/detail/operation.hpp"
#include "streamguard/graph/detail/capture_context.hpp"
#include "streamguard/graph/detail/contents_reader.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Calls `visit(range)` for a callback's data, and for whatever could be an address among a kernel's
/// arguments other than the `skipped` ones.
template <class Runtime, class Visit>
void for_each_word(const Operation<Runtime>& operation, KernelState::Arguments skipped, const Visit& visit) {
  if (const auto* call = operation.template as<HostCall>()) visit(Range::of(call->data, 1));
  const auto* kernel = operation.template as<KernelState>();
  if (!kernel) return;
  const std::uint64_t* words = kernel->arguments.data();
  std::bitset<KernelState::max_packed_bytes / 8> is_skipped;
  kernel->for_each(skipped, [&](const std::uint64_t& word) {
    is_skipped[static_cast<std::size_t>(&word - words) % is_skipped.size()] = true;
  });
  for (std::size_t first = 0, end = 0; first < kernel->arguments.size(); first = ++end) {
    while (end < kernel->arguments.size() && !is_skipped[end % is_skipped.size()]) ++end;
    for_each_address_in(words + first, 8 * (end - first), [&](std::uintptr_t address) {
      visit(Range{address, 1});
    });
  }
}

/// Finds the memory that an operation may use and `rebind` cannot move: what a trace names, and the addresses
/// in a struct, a packed block, an untyped argument or a callback's data. Those are told from numbers only by
/// their values, so they are never changed. A wrong guess only ever leads to a refusal.
template <class Runtime>
class HiddenUses {
 public:
  /// Stands for the memory of an operation that cannot be read, and whose user has declared none.
  static constexpr Range anywhere() noexcept { return {1, SIZE_MAX - 1}; }

  explicit HiddenUses(const CaptureContext<Runtime>& context) noexcept
      : context_(context), signatures_(context.known_sizes) {}

  /// Adds the ranges to `uses`.
  Status find(const Operation<Runtime>& operation, std::vector<Range>& uses) {
    for_each_word(operation, KernelState::Arguments::pointers_and_numbers,
                  [&](Range word) { uses.push_back(word); });
    Status status;
    if (const auto* trace = operation.template as<Trace<Runtime>>()) {
      status = find(*trace, uses);
      if (trace->content->key)
        for_each_buffer(*trace->content->key, [&](Range range) { uses.push_back(range); });
    } else if (const auto* kernel = operation.template as<KernelState>(); kernel && kernel->held) {
      signatures_.begin_recording();
      status = reading([&] {
        return kernel->template with_call<Runtime>([&](KernelCall call) {
          return signatures_.for_each_argument(call, [&](const void* data, std::size_t bytes) {
            for_each_address_in(data, bytes, [&](std::uintptr_t address) { uses.push_back({address, 1}); });
          });
        });
      });
    }
    if (status.code() != Errc::unsupported) return status;
    const auto* trace = operation.template as<Trace<Runtime>>();
    if (!operation.declared && !(trace && trace->content->key)) uses.push_back(anywhere());
    return {};
  }

  /// Adds what the trace's nodes name. Fails with `unsupported` if some of them cannot be read.
  Status find(const Trace<Runtime>& trace, std::vector<Range>& uses) {
    const auto& content = *trace.content;
    uses.insert(uses.end(), content.recorded->uses.begin(), content.recorded->uses.end());
    if (!content.addresses.find()) {
      Contents<Runtime> contents;
      STREAMGUARD_TRY(reading([&] {
        Signatures<Runtime> signatures{context_.known_sizes};
        ContentsReader<Runtime> reader{contents, signatures};
        for (const auto& part : content.recorded->parts) {
          // A function object may hold stale bytes, so a key speaks for it.
          if (part.step && !content.key) reader.add_step(*part.step);
          if (part.source) STREAMGUARD_TRY(reader.add_graph(part.source->outline.graph, {}));
        }
        return Status{};
      }));
      content.addresses.get([&] { return share<std::vector<std::uintptr_t>>(contents.addresses()); });
    }
    for (const std::uintptr_t address : *content.addresses.find()) uses.push_back({address, 1});
    return {};
  }

 private:
  template <class Read>
  Status reading(const Read& read) {
    report_pending_error<Runtime>("a rebind");
    return relaxed_on<Runtime>(context_.device(), read);
  }

  const CaptureContext<Runtime>& context_;
  Signatures<Runtime> signatures_;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
