#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "streamguard/core/detail/share.hpp"
#include "streamguard/core/detail/words.hpp"
#include "streamguard/runtime/detail/graph_types.hpp"
#include "streamguard/stream/detail/stream_entry.hpp"
#include "streamguard/stream/detail/unique_handle.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A kernel, its launch configuration and its arguments.
struct KernelState {
  static constexpr std::size_t max_arguments = 1024;  // XLA has the same limit.
  static constexpr std::size_t max_packed_bytes = 32768;

  /// What `arguments` holds.
  enum class Form : unsigned char {
    typed,      ///< Each argument starts at a new word.
    packed,     ///< The arguments are one block of `bytes` bytes.
    sized,      ///< Each argument is stored as the number of its words and then those words.
    addresses,  ///< Each word is the address of an argument, which the caller owns.
    held,       ///< `arguments` is empty, and the runtime has a copy in `held`.
    invalid,
  };
  enum class Origin : unsigned char { host, module, unknown };
  /// Some of the typed arguments. Each value includes those before it.
  enum class Arguments : unsigned char { none, pointers, pointers_and_numbers, all };

  const void* function;
  LaunchConfig config;
  Form form;
  Origin origin;
  /// Writes the addresses of the `wanted` arguments, and returns the end of the addresses written.
  void** (*locate)(const char* arguments, void** addresses, Arguments wanted);
  std::size_t bytes;
  Words<16> arguments;
  std::shared_ptr<void*> held{};

  /// Arguments that are known only by their addresses equal no other arguments.
  friend bool operator==(const KernelState& a, const KernelState& b) noexcept {
    return a.function == b.function && a.bytes == b.bytes && a.form == b.form && a.form != Form::addresses &&
           std::memcmp(&a.config, &b.config, sizeof a.config) == 0 && a.arguments == b.arguments &&
           a.held == b.held;
  }

  static std::uint64_t* store(std::uint64_t* to, const void* from, std::size_t size) noexcept {
    // Only whole words are written, so that the comparison can read them back without a stall.
    const std::size_t whole = size / 8;
    std::memcpy(to, from, whole * 8);
    if (size % 8 == 0) return to + whole;
    std::uint64_t last = 0;
    std::memcpy(&last, static_cast<const char*>(from) + whole * 8, size % 8);
    to[whole] = last;
    return to + whole + 1;
  }

  /// Stores untyped arguments. `sizes` may be null. The form is left invalid if the arguments are invalid.
  void take_arguments(const void* const* addresses, const std::size_t* sizes, std::size_t count) {
    form = Form::invalid;
    arguments = {};
    if (count > max_arguments || (count > 0 && !addresses)) return;
    for (std::size_t i = 0; i < count; ++i) {
      if (!addresses[i] || (sizes && sizes[i] > max_packed_bytes)) return;
      const std::size_t words = sizes ? (sizes[i] + 7) / 8 : 0;
      std::uint64_t* next = arguments.extend(1 + words);
      *next = sizes ? words : reinterpret_cast<std::uintptr_t>(addresses[i]);
      if (sizes) store(next + 1, addresses[i], sizes[i]);
    }
    form = sizes || count == 0 ? Form::sized : Form::addresses;
  }

  template <class Runtime>
  Status validate() const noexcept {
    if (!function) return {Errc::invalid_argument, "the kernel's function is null"};
    if (form == Form::invalid) return refuse_arguments();
    const auto& [grid, block, shared_bytes] = config;
    if ((std::min)({grid.x, grid.y, grid.z, block.x, block.y, block.z}) == 0) {
      return error(Errc::invalid_argument, "the kernel's grid (%u, %u, %u) or block (%u, %u, %u) has a zero",
                   grid.x, grid.y, grid.z, block.x, block.y, block.z);
    }
    // The device's own limit is lower, but the runtime's check of that limit overflows.
    if (std::uint64_t{block.x} * block.y > UINT16_MAX ||
        std::uint64_t{block.x} * block.y * block.z > UINT16_MAX) {
      return error(Errc::invalid_argument, "no device runs a block of (%u, %u, %u) threads", block.x, block.y,
                   block.z);
    }
    return Runtime::Graphs::validate(config);
  }

  /// Returns `use(KernelCall)`. The device must be current.
  template <class Runtime, class Use>
  Status with_call(const Use& use) const {
    char* data = const_cast<char*>(reinterpret_cast<const char*>(arguments.data()));
    if (form == Form::packed) return use(KernelCall{function, config, true, nullptr, data, bytes});
    void* addresses[max_arguments];
    addresses[0] = data;  // HIP 5.2 refuses a node without an argument list, even if the kernel takes none.
    if (form == Form::typed) {
      locate(data, addresses, Arguments::all);
      return use(KernelCall{function, config, false, addresses});
    }
    const std::size_t count = list_untyped(addresses);
    bool module = origin == Origin::module;
    if (origin == Origin::unknown) {
      // The runtime answers with an error, which would replace a pending error.
      report_pending_error<Runtime>("a kernel with untyped arguments");
      STREAMGUARD_TRY(Runtime::Graphs::is_module_function(function, module));
    }
    const KernelCall call{function, config, module, held ? held.get() : addresses};
    if constexpr (Runtime::Graphs::tells_argument_sizes) STREAMGUARD_TRY(check_untyped<Runtime>(call, count));
    return use(call);
  }

  /// Copies the arguments, so that this state no longer refers to those of the caller. The device must be
  /// current.
  template <class Runtime>
  Status own_arguments() {
    using Graphs = typename Runtime::Graphs;
    return with_call<Runtime>([&](const KernelCall& call) {
      origin = call.module ? Origin::module : Origin::host;
      if constexpr (Graphs::tells_argument_sizes) {
        std::vector<std::size_t> sizes;
        STREAMGUARD_TRY(Graphs::argument_sizes(call, sizes));
        take_arguments(call.arguments, sizes.data(), sizes.size());
      } else {
        const auto graph = share<GraphHandle<Runtime>>();
        typename Runtime::Node node = nullptr;
        KernelCall copied;
        Details none;
        STREAMGUARD_TRY(graph->create(Graphs::create_graph));
        STREAMGUARD_TRY(Graphs::add(node, {graph->get()}, call));
        STREAMGUARD_TRY(Graphs::read_kernel(node, copied, none));
        held = {graph, copied.arguments};
        form = Form::held;
        arguments = {};
      }
      return Status{};
    });
  }

  /// Calls `visit(word)` for the first word of each typed argument that is `wanted`.
  template <class Visit>
  void for_each(Arguments wanted, const Visit& visit) const {
    if (form != Form::typed) return;
    void* addresses[max_arguments];
    void** const end = locate(reinterpret_cast<const char*>(arguments.data()), addresses, wanted);
    std::for_each(addresses, end, [&](void* word) { visit(*static_cast<std::uint64_t*>(word)); });
  }

 private:
  STREAMGUARD_COLD Status refuse_arguments() const noexcept {
    if (bytes > 0) {
      return error(Errc::invalid_argument,
                   "the kernel's %zu bytes of packed arguments are null, or more than %zu", bytes,
                   max_packed_bytes);
    }
    return error(Errc::invalid_argument,
                 "the kernel has more than %zu arguments, or one that is null or over %zu bytes",
                 max_arguments, max_packed_bytes);
  }

  std::size_t list_untyped(void** addresses) const noexcept {
    std::size_t count = 0;
    auto* words = const_cast<std::uint64_t*>(arguments.data());
    for (std::size_t at = 0; at < arguments.size(); at += form == Form::sized ? words[at] + 1 : 1) {
      addresses[count++] = form == Form::sized ? words + at + 1 : reinterpret_cast<void*>(words[at]);
    }
    return count;
  }

  template <class Runtime>
  Status check_untyped(const KernelCall& call, std::size_t count) const {
    std::vector<std::size_t> sizes;
    STREAMGUARD_TRY(Runtime::Graphs::argument_sizes(call, sizes));
    if (sizes.size() != count)
      return error(Errc::invalid_argument, "the kernel takes %zu arguments, not %zu", sizes.size(), count);
    for (std::size_t i = 0; form == Form::sized && i < count; ++i) {
      if (static_cast<const std::uint64_t*>(call.arguments[i])[-1] == (sizes[i] + 7) / 8) continue;
      return error(Errc::invalid_argument,
                   "the kernel's argument %zu has %zu bytes, which is not the size given", i, sizes[i]);
    }
    return {};
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
