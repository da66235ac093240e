#include "site.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <map>
#include <mutex>
#include <unordered_map>

#include "lasting.hpp"

namespace vgpu::check {
namespace {

constexpr std::size_t most_frames = 1024;
constexpr std::size_t most_stacks = 16384;
constexpr std::size_t most_latest = 64;

/// A return address, and the word of the stack that held it.
struct Return {
  const std::uintptr_t* word;
  std::uintptr_t address;
};

/// Unwinding takes longer than a launch. But a stack whose words still hold the same return addresses is
/// the same stack.
struct Stack {
  std::vector<Return> returns;
  const Site* site = nullptr;

  // From the inside out: each match shows that the next word lies in a live frame.
  __attribute__((no_sanitize("address", "thread"))) bool is_current() const {
    for (const Return& each : returns) {  // NOLINT(readability-use-anyofallof): that would be instrumented
      if (*each.word != each.address) {
        return false;
      }
    }
    return true;
  }
};

struct Known {
  std::mutex mutex;
  std::unordered_multimap<std::uintptr_t, Stack> stacks;
  std::map<Site::Frames, Site> sites;
  std::deque<const Site*> latest;
};

/// The frames above `frame`, which is the address of one.
std::vector<Return> unwind_above(const void* frame) {
  std::vector<Return> returns;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* data) {
        auto& found = *static_cast<std::vector<Return>*>(data);
        if (_Unwind_GetIP(context) != 0) {
          found.push_back(
              {reinterpret_cast<const std::uintptr_t*>(_Unwind_GetCFA(context)) - 1, _Unwind_GetIP(context)});
        }
        return found.size() < most_frames ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &returns);
  returns.erase(returns.begin(), std::find_if(returns.begin(), returns.end(),
                                              [&](const Return& each) { return each.word > frame; }));
  return returns;
}

const link_map* module_of(const void* address) {
  Dl_info symbol{};
  void* module = nullptr;
  return dladdr1(address, &symbol, &module, RTLD_DL_LINKMAP) != 0 ? static_cast<const link_map*>(module)
                                                                  : nullptr;
}

// At once, since a plugin may be gone by the time of a report.
Site::Frames locate(const std::vector<Return>& returns) {
  const link_map* const own = module_of(&most_frames);
  std::error_code unknown;
  const std::string program = std::filesystem::read_symlink("/proc/self/exe", unknown);
  Site::Frames frames;
  for (const Return& each : returns) {
    const std::uintptr_t call = each.address - 1;
    const link_map* const module = module_of(reinterpret_cast<const void*>(call));
    if (module != nullptr && module != own) {
      frames.push_back({*module->l_name != '\0' ? module->l_name : program, call - module->l_addr});
    }
  }
  return frames;
}

}  // namespace

__attribute__((noinline)) const Site& Site::here(const void* caller) {
  const void* const frame = __builtin_frame_address(0);
  const auto key = reinterpret_cast<std::uintptr_t>(frame) * 31 + reinterpret_cast<std::uintptr_t>(caller);
  auto& known = the<Known>();
  {
    const std::lock_guard lock{known.mutex};
    for (auto [entry, end] = known.stacks.equal_range(key); entry != end; ++entry) {
      if (entry->second.is_current()) {
        return *entry->second.site;
      }
    }
  }
  // Not under the mutex: these take the loader's lock, under which a constructor may call HIP.
  Stack stack{unwind_above(frame)};
  const Frames frames = locate(stack.returns);
  const std::lock_guard lock{known.mutex};
  const auto [entry, is_new] = known.sites.try_emplace(frames, Site{frames});
  const Site& site = entry->second;
  if (is_new) known.latest.push_back(&site);
  if (known.latest.size() > most_latest) known.latest.pop_front();
  if (known.stacks.size() == most_stacks) {
    known.stacks.clear();
  }
  stack.site = &site;
  if (stack.is_current()) {  // it is not across a signal's frame
    known.stacks.emplace(key, std::move(stack));
  }
  return site;
}

std::vector<const Site*> Site::latest() {
  auto& known = the<Known>();
  const std::lock_guard lock{known.mutex};
  return {known.latest.begin(), known.latest.end()};
}

}  // namespace vgpu::check
