#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "streamguard/stream/borrowed_stream.hpp"
#include "streamguard/stream/detail/kernel_state.hpp"
#include "streamguard/stream/detail/recording_finder.hpp"

STREAMGUARD_BEGIN_NAMESPACE

namespace detail {

template <class T>
struct Exactly {
  using Type = T;
};

}  // namespace detail

/// A kernel launch as a value: the function, its configuration and a copy of its arguments. Up to 16 words of
/// arguments need no allocation. The function's limit of dynamic shared memory is raised where a launch needs
/// a higher limit.
template <class Runtime>
class Kernel {
  using State = detail::KernelState;

 public:
  /// Describes a launch of a `__global__` function. The arguments convert to its parameters as in a call.
  template <class... Parameters>
  Kernel(void (*function)(Parameters...), const LaunchConfig& config,
         const typename detail::Exactly<Parameters>::Type&... arguments)
      : state_{reinterpret_cast<const void*>(function),
               config,
               State::Form::typed,
               State::Origin::host,
               &locate<Parameters...>,
               0,
               {}} {
    static_assert((std::is_trivially_copyable_v<Parameters> && ...),
                  "streamguard: a kernel's parameters must be trivially copyable");
    static_assert(sizeof...(Parameters) <= State::max_arguments,
                  "streamguard: the kernel has too many parameters");
    [[maybe_unused]] std::uint64_t* next = state_.arguments.extend((words<Parameters>() + ... + 0));
    ((next = State::store(next, &arguments, size<Parameters>())), ...);
  }

  /// Describes a launch of a module function, with its arguments laid out as in a struct of its parameters.
  static Kernel packed(typename Runtime::Function function, const LaunchConfig& config, const void* arguments,
                       std::size_t bytes) {
    const bool valid = bytes == 0 || (arguments && bytes <= State::max_packed_bytes);
    Kernel kernel{{function,
                   config,
                   valid ? State::Form::packed : State::Form::invalid,
                   State::Origin::module,
                   nullptr,
                   bytes,
                   {}}};
    if (valid && bytes > 0) State::store(kernel.state_.arguments.extend((bytes + 7) / 8), arguments, bytes);
    return kernel;
  }

  /// Describes a launch of a module function, or of a `__global__` function given by its address, with the
  /// address of each of its `count` arguments. The arguments' values are read by `launch`, `add_kernel` or
  /// `update_kernel`, and must live until then. HIP does not tell a kernel's parameters, so it cannot check
  /// `count`, and an update cannot see that it changes nothing.
  static Kernel from_arguments(const void* function, const LaunchConfig& config, const void* const* addresses,
                               std::size_t count) {
    return from_arguments(function, config, addresses, count, nullptr);
  }

  /// Does what the overload above does, given also the size of each argument. The values are then copied now,
  /// and restating them unchanged is cheap.
  static Kernel from_arguments(const void* function, const LaunchConfig& config, const void* const* addresses,
                               std::size_t count, const std::size_t* sizes) {
    Kernel kernel{{function, config, State::Form::invalid, State::Origin::unknown, nullptr, 0, {}}};
    kernel.state_.take_arguments(addresses, sizes, count);
    return kernel;
  }

  /// Queues the kernel, with the stream's device selected. On a capturing stream the kernel is recorded or
  /// refused, never run at once. On HIP a launch with 2^32 threads or more in one dimension fails with
  /// `invalid_argument`, so spread it over two.
  Status launch(BorrowedStream<Runtime> view) const {
    const auto stream = detail::ref(view);
    STREAMGUARD_TRY(state_.template validate<Runtime>());
    detail::StreamEntry<Runtime> entry;
    STREAMGUARD_TRY(entry.enter(stream, {"launch a kernel on", detail::OnPending::return_any}));
    return state_.template with_call<Runtime>([&](const detail::KernelCall& call) {
      STREAMGUARD_TRY(Runtime::Graphs::launch_kernel(stream.handle, call));
      return entry.capturing() && call.module ? note_whole_blocks(stream) : Status{};
    });
  }

  /// Compares the arguments' bytes, so padding inside a struct can make equal launches differ. Arguments
  /// without sizes equal no others.
  friend bool operator==(const Kernel& a, const Kernel& b) noexcept { return a.state_ == b.state_; }
  /// Whether the two launches differ.
  friend bool operator!=(const Kernel& a, const Kernel& b) noexcept { return !(a == b); }

 private:
  friend detail::Access;

  explicit Kernel(State state) noexcept : state_(std::move(state)) {}

  /// Tells the stream's recording that its latest node has no partial block, which the node may not show.
  static Status note_whole_blocks(detail::StreamRef<Runtime> stream) {
    typename Runtime::CaptureInfo capture;
    if (Runtime::Graphs::drops_partial_blocks())
      STREAMGUARD_TRY(Runtime::open_capture(stream.handle, capture));
    const auto recording = detail::RecordingFinder<Runtime>{}.find(capture.graph);
    if (recording && capture.tip_count == 1) recording->add_whole_launch(capture.tips[0]);
    return {};
  }

  template <class T>
  static constexpr std::size_t size() noexcept {
    return sizeof(T);  // NOLINT(bugprone-sizeof-expression): a pointer argument is copied as a pointer
  }

  // Each argument starts a new word. The runtime copies it from there to its real place.
  template <class T>
  static constexpr std::size_t words() noexcept {
    return (size<T>() + 7) / 8;
  }

  template <class T>
  static constexpr State::Arguments group_of() noexcept {
    if (std::is_pointer_v<T>) return State::Arguments::pointers;
    return std::is_scalar_v<T> ? State::Arguments::pointers_and_numbers : State::Arguments::all;
  }

  template <class... Parameters>
  static void** locate([[maybe_unused]] const char* arguments, void** addresses,
                       [[maybe_unused]] State::Arguments wanted) noexcept {
    [[maybe_unused]] const auto next = [&](State::Arguments group, std::size_t count) {
      if (group <= wanted) *addresses++ = const_cast<char*>(arguments);
      arguments += 8 * count;
    };
    (next(group_of<Parameters>(), words<Parameters>()), ...);
    return addresses;
  }

  State state_;
};

STREAMGUARD_END_NAMESPACE
