#include "launches.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "virtual_gpu/stand_in.hpp"

namespace test::libraries {
namespace {

struct LaunchLog {
  std::mutex mutex;
  Launches launches;
};

// It is never destroyed, since a library may launch kernels while the process exits.
LaunchLog& launch_log = *new LaunchLog;

[[maybe_unused]] const bool logging = vgpu::stand_in("*", [](const vgpu::Launch& launch) {
  const std::lock_guard lock{launch_log.mutex};
  launch_log.launches.push_back({launch.name,
                                 {launch.threads.x, launch.threads.y, launch.threads.z},
                                 {launch.block.x, launch.block.y, launch.block.z},
                                 launch.dynamic_shared_bytes,
                                 launch.device,
                                 {launch.arguments, launch.argument_bytes}});
});

std::string text_of(const std::array<unsigned, 3>& size) {
  return std::to_string(size[0]) + "x" + std::to_string(size[1]) + "x" + std::to_string(size[2]);
}

std::string instead(const std::string& what, const std::string& got, const std::string& wanted) {
  return what + " " + got + " instead of " + wanted;
}

std::string difference(const Launch& got, const Launch& wanted) {
  using std::to_string;
  if (got.kernel != wanted.kernel) return instead("kernel", got.kernel, wanted.kernel);
  if (got.threads != wanted.threads) return instead("threads", text_of(got.threads), text_of(wanted.threads));
  if (got.block != wanted.block) return instead("block", text_of(got.block), text_of(wanted.block));
  if (got.shared_bytes != wanted.shared_bytes)
    return instead("shared bytes", to_string(got.shared_bytes), to_string(wanted.shared_bytes));
  if (got.gpu != wanted.gpu) return instead("GPU", to_string(got.gpu), to_string(wanted.gpu));
  if (got.arguments == wanted.arguments) return {};
  const auto first = std::mismatch(got.arguments.begin(), got.arguments.end(), wanted.arguments.begin(),
                                   wanted.arguments.end());
  return "other arguments from byte " + to_string(first.first - got.arguments.begin());
}

}  // namespace

Launches take_launches() {
  const std::lock_guard lock{launch_log.mutex};
  return std::exchange(launch_log.launches, {});
}

std::string difference(const Launches& got, const Launches& wanted) {
  if (got.size() != wanted.size())
    return instead("launches:", std::to_string(got.size()), std::to_string(wanted.size()));
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (const std::string found = difference(got[i], wanted[i]); !found.empty())
      return "launch " + std::to_string(i) + " has " + found + ", in " + wanted[i].kernel.substr(0, 100);
  }
  return {};
}

}  // namespace test::libraries
