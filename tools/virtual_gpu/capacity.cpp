#include "capacity.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <string>
#include <string_view>

#include "address_space.hpp"
#include "agents.hpp"
#include "settings.hpp"
#include "text.hpp"

namespace vgpu {
namespace {

constexpr double mebibyte = 1 << 20;
constexpr double least_capacity = 64 * mebibyte;  // HIP takes some for itself, and does not check that it can
constexpr double most_capacity = mebibyte * mebibyte;

/// The bytes in one `unit`, or 0. As on a GPU's data sheet, a GB is a GiB.
double size_of_unit(std::string unit) {
  std::transform(unit.begin(), unit.end(), unit.begin(), [](unsigned char c) { return std::toupper(c); });
  double bytes = 1;
  for (const std::string prefix : {"", "K", "M", "G", "T"}) {
    if (unit == prefix || unit == prefix + "B" ||
        (!prefix.empty() && (unit == prefix + "I" || unit == prefix + "IB"))) {
      return bytes;
    }
    bytes *= 1024;
  }
  return 0;
}

std::size_t read_size(const std::string& text) {
  double number = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  const double bytes =
      number * size_of_unit(std::string{trimmed({rest, static_cast<std::size_t>(end - rest)})});
  if (error != std::errc{} || !(bytes >= least_capacity && bytes <= most_capacity)) {
    settings::refuse(settings::memory, "\"" + text +
                                           "\" is not a size from 64MiB to 1TiB; expected one such as 16GiB "
                                           "or 1.5G, or one for each GPU with commas between them");
  }
  return static_cast<std::size_t>(bytes) / page_size * page_size;
}

std::vector<std::size_t> read_capacities() {
  const char* const setting = std::getenv(settings::memory);
  std::vector<std::size_t> capacities;
  for (const std::string_view size : split(setting != nullptr ? setting : "4GiB", ',')) {
    capacities.push_back(read_size(std::string{trimmed(size)}));
  }
  const auto gpus = static_cast<std::size_t>(gpu_count());
  if (capacities.size() != 1 && capacities.size() != gpus) {
    settings::refuse(settings::memory, "it has " + std::to_string(capacities.size()) + " sizes for " +
                                           counted(gpus, "GPU", "GPUs") + "; give one, or set VGPU_COUNT");
  }
  capacities.resize(gpus, std::size_t{capacities.front()});
  return capacities;
}

}  // namespace

const std::vector<std::size_t>& gpu_capacities() {
  static const auto& capacities = *new std::vector<std::size_t>{read_capacities()};
  return capacities;
}

}  // namespace vgpu
