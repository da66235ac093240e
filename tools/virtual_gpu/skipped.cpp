#include "skipped.hpp"

#include "lasting.hpp"
#include "launch_counts.hpp"
#include "settings.hpp"

namespace vgpu {
namespace {

struct Skipped : LaunchCounts {};

// Runs after the destructors of the program and of HIP, which depend on this library.
__attribute__((destructor)) void list_skipped_launches() {
  the<Skipped>().say_all("skipped", " with no twin; they computed nothing");
}

}  // namespace

bool skipping_unknown_kernels() {
  static const bool skipping = std::getenv(settings::skip_unknown_kernels) != nullptr;
  return skipping;
}

std::atomic<unsigned long>& skipped_launches(const std::string& name) { return the<Skipped>().of(name); }

}  // namespace vgpu
