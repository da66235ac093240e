#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <type_traits>

#include "streamguard/core/words.hpp"
#include "streamguard/graph/blueprint.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

template <class T>
struct Exactly {
  using Type = T;
};

/// A kernel, its launch configuration and a copy of its arguments.
struct KernelState {
  static constexpr std::size_t max_arguments = 512;
  static constexpr std::size_t max_packed_bytes = 32768;

  const void* function;
  LaunchConfig config;
  /// Writes each argument's address. Null for a module function.
  void (*locate)(const char* arguments, void** addresses);
  std::size_t bytes;
  Words<16> arguments;

  friend bool operator==(const KernelState& a, const KernelState& b) noexcept {
    return a.function == b.function && a.bytes == b.bytes &&
           std::memcmp(&a.config, &b.config, sizeof a.config) == 0 && a.arguments == b.arguments;
  }

  Status validate() const noexcept {
    if (!function) return {Errc::invalid_argument, "the kernel's function is null"};
    if (!locate && bytes > 0 && arguments.size() == 0) {
      return error(Errc::invalid_argument,
                   "the kernel's %zu bytes of packed arguments are null, or more than %zu", bytes,
                   max_packed_bytes);
    }
    const auto& [grid, block, shared_bytes] = config;
    if (std::min({grid.x, grid.y, grid.z, block.x, block.y, block.z}) > 0) return {};
    return error(Errc::invalid_argument, "the kernel's grid (%u, %u, %u) or block (%u, %u, %u) has a zero",
                 grid.x, grid.y, grid.z, block.x, block.y, block.z);
  }

  /// Returns `use(KernelCall)`.
  template <class Use>
  Status with_call(const Use& use) const {
    void* addresses[max_arguments];
    char* data = const_cast<char*>(reinterpret_cast<const char*>(arguments.data()));
    if (!locate) return use(KernelCall{function, config, nullptr, data, bytes});
    addresses[0] = data;  // HIP 5.2 refuses a node without an argument list, even if the kernel takes none.
    locate(data, addresses);
    return use(KernelCall{function, config, addresses, nullptr, 0});
  }
};

}  // namespace detail

/// A kernel launch as a value: the function, its configuration and a copy of its arguments. Up to 16 words of
/// arguments need no allocation.
template <class Runtime>
class Kernel {
 public:
  /// A `__global__` function. The arguments convert to its parameters as in a call.
  template <class... Parameters>
  Kernel(void (*function)(Parameters...), const LaunchConfig& config,
         const typename detail::Exactly<Parameters>::Type&... arguments)
      : state_{reinterpret_cast<const void*>(function), config, &locate<Parameters...>, 0, {}} {
    static_assert((std::is_trivially_copyable_v<Parameters> && ...),
                  "streamguard: a kernel's parameters must be trivially copyable");
    static_assert(sizeof...(Parameters) <= detail::KernelState::max_arguments,
                  "streamguard: the kernel has too many parameters");
    [[maybe_unused]] std::uint64_t* next = state_.arguments.extend((words<Parameters>() + ... + 0));
    ((next = store(next, &arguments, size<Parameters>())), ...);
  }

  /// A module function, with its arguments laid out as in a struct of its parameters.
  static Kernel packed(typename Runtime::Function function, const LaunchConfig& config, const void* arguments,
                       std::size_t bytes) {
    Kernel kernel{function, config, bytes};
    if (arguments && bytes > 0 && bytes <= detail::KernelState::max_packed_bytes) {
      store(kernel.state_.arguments.extend((bytes + 7) / 8), arguments, bytes);
    }
    return kernel;
  }

  /// Queues the kernel, with the stream's device selected. On a capturing stream it is recorded or refused,
  /// never run at once.
  Status launch(BorrowedStream<Runtime> view) const {
    using Graphs = typename Runtime::Graphs;
    const auto stream = detail::ref(view);
    STREAMGUARD_TRY(stream.require_open());
    STREAMGUARD_TRY(state_.validate());
    // A successful launch would erase this before HIP 7, and a recording or a run would then miss it.
    STREAMGUARD_TRY(Runtime::take_last_error());
    detail::DeviceScope<Runtime> scope;
    STREAMGUARD_TRY(scope.enter(stream.device));
    auto capture = detail::CaptureState::none;
    if (!state_.locate && !Graphs::captures_module_launches()) {
      STREAMGUARD_TRY(Runtime::capture_state(stream.handle, capture));
    }
    return state_.with_call([&](const detail::KernelCall& call) {
      if (capture == detail::CaptureState::none) return Graphs::launch_kernel(stream.handle, call);
      return detail::append_to_capture(
          stream, [&](auto& node, const auto& at) { return Graphs::add(node, at, call); });
    });
  }

  /// Compares the arguments' bytes, so padding inside a struct can make equal launches differ.
  friend bool operator==(const Kernel& a, const Kernel& b) noexcept { return a.state_ == b.state_; }
  friend bool operator!=(const Kernel& a, const Kernel& b) noexcept { return !(a == b); }

 private:
  friend detail::Access;

  Kernel(const void* function, const LaunchConfig& config, std::size_t bytes) noexcept
      : state_{function, config, nullptr, bytes, {}} {}

  template <class T>
  static constexpr std::size_t size() noexcept {
    return sizeof(T);  // NOLINT(bugprone-sizeof-expression): a pointer argument is copied as a pointer
  }

  // Each argument starts a new word. The runtime copies it from there to its real place.
  template <class T>
  static constexpr std::size_t words() noexcept {
    return (size<T>() + 7) / 8;
  }

  static std::uint64_t* store(std::uint64_t* to, const void* from, std::size_t bytes) noexcept {
    // Whole words, which the comparison can read back without a stall.
    const std::size_t whole = bytes / 8;
    std::memcpy(to, from, whole * 8);
    if (bytes % 8 == 0) return to + whole;
    std::uint64_t last = 0;
    std::memcpy(&last, static_cast<const char*>(from) + whole * 8, bytes % 8);
    to[whole] = last;
    return to + whole + 1;
  }

  template <class... Parameters>
  static void locate([[maybe_unused]] const char* arguments, [[maybe_unused]] void** addresses) noexcept {
    ((*addresses++ = const_cast<char*>(arguments), arguments += 8 * words<Parameters>()), ...);
  }

  detail::KernelState state_;
};

STREAMGUARD_END_NAMESPACE
