// Turns a vendor's typed call into a Call, and defines an entry point in one line.
#pragma once

#include <dlfcn.h>

#include <type_traits>

#include "../support/vendor.hpp"
#include "core.hpp"

namespace tap::detail {

template <class T>
void add_argument(Call& call, const T& value) {
  if constexpr (std::is_same_v<T, GPU(Stream_t)>) {
    call.stream = value;
  } else if constexpr (std::is_same_v<T, GPU(Event_t)>) {
    call.events.at(call.events[0] == nullptr ? 0 : 1) = value;
  } else if constexpr (std::is_same_v<T, GPU(GraphExec_t)>) {
    call.exec = value;
  } else if constexpr (std::is_same_v<T, GPU(Graph_t)>) {
    call.graph = call.graph != nullptr ? call.graph : value;
  }
#if defined(STREAMGUARD_TEST_CUDA)
  if constexpr (std::is_same_v<T, const cudaLaunchConfig_t*>) {
    call.stream = value != nullptr ? value->stream : nullptr;
  } else if constexpr (std::is_same_v<T, const CUlaunchConfig*>) {
    call.stream = value != nullptr ? value->hStream : nullptr;
  }
#endif
  if (call.arity < call.words.size()) {
    if constexpr (std::is_pointer_v<T>) {
      call.words.at(call.arity) = reinterpret_cast<std::uintptr_t>(value);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      call.words.at(call.arity) = static_cast<std::uintptr_t>(value);
    }
  }
  ++call.arity;
}

/// `real` takes no arguments, makes the vendor's call and returns its code.
template <class Real, class... Arguments>
int intercept(Id id, bool stores_error, Real real, const Arguments&... arguments) {
  if (inside_call()) {
    return real();
  }
  Call call;
  call.id = id;
  call.stores_error = stores_error;
  (add_argument(call, arguments), ...);
  return dispatch(
      call, [](void* context) -> int { return (*static_cast<Real*>(context))(); }, &real);
}

/// The runtime's own definition, in its default symbol version; null if it has none.
template <class Function>
Function* next_definition(const char* symbol) {
  const Inside inside;
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, symbol));
}

template <class... Parameters>
struct Forward {
  GPU(Error_t) (*real)(Parameters...);
  const char* symbol;
  Id id;

  GPU(Error_t) operator()(Parameters... arguments) const {
    const auto call = [&]() -> int {
      if (real == nullptr) {
        add_violation(std::string{symbol} + " is not in the loaded runtime");
        return error::not_supported;
      }
      return real(arguments...);
    };
    return static_cast<GPU(Error_t)>(intercept(id, true, call, arguments...));
  }
};

template <class... Parameters>
Forward<Parameters...> forward_to(GPU(Error_t) (*real)(Parameters...), const char* symbol, Id id) {
  return {real, symbol, id};
}

}  // namespace tap::detail

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define TAP_NAMED1(T) T a1
#define TAP_NAMED2(T, ...) T a2, TAP_NAMED1(__VA_ARGS__)
#define TAP_NAMED3(T, ...) T a3, TAP_NAMED2(__VA_ARGS__)
#define TAP_NAMED4(T, ...) T a4, TAP_NAMED3(__VA_ARGS__)
#define TAP_NAMED5(T, ...) T a5, TAP_NAMED4(__VA_ARGS__)
#define TAP_NAMED6(T, ...) T a6, TAP_NAMED5(__VA_ARGS__)
#define TAP_NAMED7(T, ...) T a7, TAP_NAMED6(__VA_ARGS__)
#define TAP_NAMED8(T, ...) T a8, TAP_NAMED7(__VA_ARGS__)
#define TAP_NAMED9(T, ...) T a9, TAP_NAMED8(__VA_ARGS__)
#define TAP_NAMED10(T, ...) T a10, TAP_NAMED9(__VA_ARGS__)
#define TAP_NAMED11(T, ...) T a11, TAP_NAMED10(__VA_ARGS__)
#define TAP_NAMES1 a1
#define TAP_NAMES2 a2, TAP_NAMES1
#define TAP_NAMES3 a3, TAP_NAMES2
#define TAP_NAMES4 a4, TAP_NAMES3
#define TAP_NAMES5 a5, TAP_NAMES4
#define TAP_NAMES6 a6, TAP_NAMES5
#define TAP_NAMES7 a7, TAP_NAMES6
#define TAP_NAMES8 a8, TAP_NAMES7
#define TAP_NAMES9 a9, TAP_NAMES8
#define TAP_NAMES10 a10, TAP_NAMES9
#define TAP_NAMES11 a11, TAP_NAMES10
#define TAP_TWELFTH(a, b, c, d, e, f, g, h, i, j, k, twelfth, ...) twelfth
#define TAP_BY_ARITY(M, ...) \
  TAP_TWELFTH(__VA_ARGS__, M##11, M##10, M##9, M##8, M##7, M##6, M##5, M##4, M##3, M##2, M##1, unused)

#define TAP_DEFINE(symbol, name, parameters, arguments)                                   \
  extern "C" GPU(Error_t) symbol parameters {                                             \
    using namespace tap::detail;                                                          \
    static const auto forward =                                                           \
        forward_to(next_definition<GPU(Error_t) parameters>(#symbol), #symbol, Id::name); \
    return forward arguments;                                                             \
  }

/// Defines the vendor's `symbol` as the call `name`, given its parameter types. The compiler holds them
/// against the vendor's declaration.
#define TAP(symbol, name, ...)                                                  \
  TAP_DEFINE(symbol, name, (TAP_BY_ARITY(TAP_NAMED, __VA_ARGS__)(__VA_ARGS__)), \
             (TAP_BY_ARITY(TAP_NAMES, __VA_ARGS__)))
#define TAP_NULLARY(symbol, name) TAP_DEFINE(symbol, name, (), ())
// NOLINTEND(bugprone-macro-parentheses)
