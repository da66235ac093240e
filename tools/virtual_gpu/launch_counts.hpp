// Counts some launches by their kernel's name, for a list at the end of the process.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "messages.hpp"

namespace vgpu {

/// Thread-safe.
class LaunchCounts {
 public:
  std::atomic<unsigned long>& of(const std::string& name) {
    const std::lock_guard lock{mutex_};
    return by_name_[name];
  }

  /// Says `before` "3 launches of 2 kernels" `after`, and lists the most frequent. It says nothing if there
  /// are none, or in the child of a fork.
  void say_all(const std::string& before, const std::string& after) {
    if (getpid() != process_) {
      return;
    }
    constexpr std::size_t most_listed = 10;
    const std::lock_guard lock{mutex_};
    std::vector<std::pair<unsigned long, std::string>> counts;
    unsigned long total = 0;
    for (const auto& [name, launches] : by_name_) {
      total += counts.emplace_back(launches, name).first;
    }
    std::stable_sort(counts.begin(), counts.end(),
                     [](const auto& one, const auto& other) { return one.first > other.first; });
    std::string list;
    for (std::size_t i = 0; i < std::min(counts.size(), most_listed); ++i) {
      list += "\n  " + std::to_string(counts[i].first) + " of " + counts[i].second;
    }
    if (total != 0) {
      say(before + " " + counted(total, "launch", "launches") + " of " +
          counted(counts.size(), "kernel", "kernels") + after + ":" + list +
          (counts.size() > most_listed ? "\n  ..." : ""));
    }
  }

 private:
  pid_t process_ = getpid();
  std::mutex mutex_;
  std::map<std::string, std::atomic<unsigned long>> by_name_;
};

}  // namespace vgpu
