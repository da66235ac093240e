#include "tally.hpp"

#include <cerrno>
#include <cstring>

#include "settings.hpp"

namespace vgpu::check {

Tally& tally() {
  static Tally* const shared = [] {
    const char* const path = std::getenv(settings::tally);
    Tally* const mapped = path != nullptr ? Tally::map(path) : new Tally{};
    if (mapped == nullptr) {
      settings::refuse(settings::tally,
                       std::string{"findings cannot be counted there: "} + std::strerror(errno));
    }
    return mapped;
  }();
  return *shared;
}

}  // namespace vgpu::check
