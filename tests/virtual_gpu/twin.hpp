// Turns a kernel's body into a twin: unpacks the arguments and walks the grid. Used by kernel.hpp.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "abi.hpp"

#pragma GCC visibility push(hidden)
namespace vgpu::detail {

/// The GPU thread that the calling host thread is standing in for.
struct Position {
  const Dispatch* dispatch;
  Dim3 block;
  Dim3 thread;
};
inline thread_local Position position{};

template <class Visit>
void for_each_index(Dim3 size, Dim3& index, const Visit& visit) {
  for (index.z = 0; index.z < size.z; ++index.z) {
    for (index.y = 0; index.y < size.y; ++index.y) {
      for (index.x = 0; index.x < size.x; ++index.x) {
        visit();
      }
    }
  }
}

/// An aligned copy of an argument, whose type need not have a default constructor.
template <class T>
class Argument {
 public:
  explicit Argument(const char* source) { std::memcpy(bytes_.data(), source, bytes_.size()); }
  [[nodiscard]] const T& get() const { return *reinterpret_cast<const T*>(bytes_.data()); }

 private:
  alignas(T) std::array<char, sizeof(T)> bytes_{};  // NOLINT(bugprone-sizeof-expression)
};

template <auto Body>
class TwinOf;

template <class... Args, void (*Body)(Args...)>
class TwinOf<Body> {
 public:
  static Twin describe(const char* symbol, const char* name, const char* file) {
    return {
        symbol,       name,
        file,         sizes.data(),
        sizes.size(), [](const Dispatch& dispatch) {
              unpack(dispatch, std::index_sequence_for<Args...>{}); }};
  }

 private:
  // NOLINTNEXTLINE(bugprone-sizeof-expression)
  static constexpr std::array<std::uint32_t, sizeof...(Args)> sizes{sizeof(Args)...};

  template <std::size_t... I>
  static void unpack(const Dispatch& dispatch, std::index_sequence<I...> /*indices*/) {
    run(dispatch, Argument<Args>{dispatch.arguments + dispatch.offsets[I]}.get()...);
  }

  static void run(const Dispatch& dispatch, const Args&... arguments) {
    Position& at = position;
    at.dispatch = &dispatch;
    for_each_index(dispatch.grid, at.block,
                   [&] { for_each_index(dispatch.block, at.thread, [&] { Body(arguments...); }); });
  }
};

}  // namespace vgpu::detail
#pragma GCC visibility pop
