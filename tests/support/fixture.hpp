// GPU_TEST, a test case that fails if it leaves anything behind.
#pragma once

#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/compute_sanitizer.hpp"
#include "support/vendor.hpp"
#include "tap/tap.hpp"

namespace test {

/// Notes the state of the calling thread, and later says how it and the process differ from a clean one.
class Fixture {
 public:
  /// Disregards whatever was left behind before. On virtual GPUs it waits for a host callback that is
  /// running.
  Fixture();

  /// A sentence for each thing left behind. Puts it all right, so that the next test starts clean.
  [[nodiscard]] std::vector<std::string> finish() const;

 private:
  int device_ = -1;
  GPU(StreamCaptureMode) mode_ = GPU(StreamCaptureModeGlobal);
};

/// Destroys the closed events that the library keeps on HIP, so that any event which is left is a leak.
void destroy_closed_events();

bool on_virtual_gpus();

namespace detail {
/// Runs one pass of a test, which Catch2 repeats for each section, between the fixture's two halves.
void run_checked(void (*body)());
/// Tells the fixture how to take the unclaimed reports of api.hpp, whose types it does not know.
void set_report_source(std::vector<std::string> (*take_messages)()) noexcept;
}  // namespace detail

}  // namespace test

#define GPU_TEST_AS(body, ...)                                     \
  static void body();                                              \
  TEST_CASE(__VA_ARGS__) { ::test::detail::run_checked(&(body)); } \
  static void body()

#define GPU_TEST(...) GPU_TEST_AS(INTERNAL_CATCH_UNIQUE_NAME(gpu_test_), __VA_ARGS__)

#define NEED_GPUS(n)                    \
  do {                                  \
    if (::test::device_count() < (n)) { \
      SKIP("needs " << (n) << " GPUs"); \
    }                                   \
  } while (false)

#define NEED_VIRTUAL_GPUS()           \
  do {                                \
    if (!::test::on_virtual_gpus()) { \
      SKIP("needs the virtual GPUs"); \
    }                                 \
  } while (false)

/// For a test that waits for, queries or destroys one stream with kernels while another is held. tap_test.cpp
/// shows the reason with raw calls.
#define NEED_INDEPENDENT_WAITS()                                                                  \
  do {                                                                                            \
    if (::test::under_compute_sanitizer()) {                                                      \
      SKIP("under compute-sanitizer a call that finds kernels done also waits for held streams"); \
    }                                                                                             \
  } while (false)

template <>
struct Catch::StringMaker<tap::Live> {
  static std::string convert(const tap::Live& live) { return to_string(live); }
};
