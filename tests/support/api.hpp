// The library as the tests see it: `sg`, on a runtime that collects reports, and assertions on its results.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "support/library.hpp"

namespace test {

inline streamguard::Status status_of(const streamguard::Status& status) { return status; }

template <class T>
streamguard::Status status_of(const streamguard::Result<T>& result) {
  return result.has_value() ? streamguard::Status{} : result.error();
}

/// The category of a Status or a Result.
template <class Outcome>
streamguard::Errc code(const Outcome& outcome) {
  return status_of(outcome).code();
}

/// For a stream that is held while graphs are destroyed. To destroy one, HIP 5 itself waits for a hardware
/// queue of normal priority.
inline streamguard::StreamOptions apart_from_graphs() {
  const bool waits = !is_cuda && runtime_version() < 600;
  return {{}, waits ? streamguard::Priority::high : streamguard::Priority::normal};
}

namespace detail {

/// Lets Catch2 print the message of a failure where it would print "false".
struct Succeeded {
  streamguard::Status status;
  explicit operator bool() const { return status.ok(); }
};

template <class Outcome>
Succeeded succeeded(const Outcome& outcome) {
  return {status_of(outcome)};
}

}  // namespace detail
}  // namespace test

using sg = streamguard::Api<test::Runtime>;

/// For a Status or a Result, which is evaluated once and not consumed.
#define REQUIRE_OK(...) REQUIRE(::test::detail::succeeded(__VA_ARGS__))
#define CHECK_OK(...) CHECK(::test::detail::succeeded(__VA_ARGS__))

template <>
struct Catch::StringMaker<streamguard::Status> {
  static std::string convert(const streamguard::Status& status) {
    return status.ok() ? "ok" : status.message();
  }
};

template <>
struct Catch::StringMaker<streamguard::Errc> {
  static std::string convert(streamguard::Errc code) { return streamguard::to_string(code); }
};

template <>
struct Catch::StringMaker<test::detail::Succeeded> {
  static std::string convert(const test::detail::Succeeded& outcome) {
    return StringMaker<streamguard::Status>::convert(outcome.status);
  }
};
