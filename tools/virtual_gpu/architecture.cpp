#include "architecture.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "hip_module.hpp"
#include "settings.hpp"
#include "text.hpp"

namespace vgpu {
namespace {

struct Feature {
  std::string_view name;
  std::uint32_t elf_flag;
};

/// In the order in which HIP expects them.
constexpr std::array features{Feature{"sramecc", 0x400}, Feature{"xnack", 0x100}};

// The flags are those of the ELF header of what `clang -mcpu=NAME` compiles.
// clang-format off
constexpr std::array<Processor, 35> processors{{
    {"gfx801", 0x128, ""},                  {"gfx802", 0x029, ""},
    {"gfx803", 0x02a, ""},                  {"gfx900", 0x12c, "gfx9-generic"},
    {"gfx902", 0x12d, "gfx9-generic"},      {"gfx904", 0x12e, "gfx9-generic"},
    {"gfx906", 0x52f, "gfx9-generic"},      {"gfx908", 0x530, ""},
    {"gfx90a", 0x53f, ""},                  {"gfx90c", 0x132, "gfx9-generic"},
    {"gfx942", 0x54c, "gfx9-4-generic"},    {"gfx950", 0x54f, "gfx9-4-generic"},
    {"gfx1010", 0x133, "gfx10-1-generic"},  {"gfx1011", 0x134, "gfx10-1-generic"},
    {"gfx1012", 0x135, "gfx10-1-generic"},  {"gfx1013", 0x142, "gfx10-1-generic"},
    {"gfx1030", 0x036, "gfx10-3-generic"},  {"gfx1031", 0x037, "gfx10-3-generic"},
    {"gfx1032", 0x038, "gfx10-3-generic"},  {"gfx1033", 0x039, "gfx10-3-generic"},
    {"gfx1034", 0x03e, "gfx10-3-generic"},  {"gfx1035", 0x03d, "gfx10-3-generic"},
    {"gfx1036", 0x045, "gfx10-3-generic"},
    {"gfx1100", 0x041, "gfx11-generic"},    {"gfx1101", 0x046, "gfx11-generic"},
    {"gfx1102", 0x047, "gfx11-generic"},    {"gfx1103", 0x044, "gfx11-generic"},
    {"gfx1150", 0x043, "gfx11-generic"},    {"gfx1151", 0x04a, "gfx11-generic"},
    {"gfx1152", 0x055, "gfx11-generic"},    {"gfx1153", 0x058, "gfx11-generic"},
    {"gfx1200", 0x048, "gfx12-generic"},    {"gfx1201", 0x04e, "gfx12-generic"},
    {"gfx1250", 0x549, ""},                 {"gfx1251", 0x55a, ""},
}};
// clang-format on

[[noreturn]] void refuse_architecture(const std::string& why) {
  settings::refuse(settings::architecture, why);
}

const Processor& find_processor(std::string_view name) {
  std::string known;
  for (const Processor& processor : processors) {
    if (processor.name == name) {
      return processor;
    }
    known += " " + std::string{processor.name};
  }
  refuse_architecture("expected a target such as gfx942 or gfx90a:xnack+, whose processor is one of" + known);
}

Architecture read_architecture() {
  const char* const setting = std::getenv(settings::architecture);
  const std::string_view text = setting != nullptr ? setting : "gfx906";
  if (text.find("gfx") != text.rfind("gfx")) {
    refuse_architecture("expected one target and not a list, since all virtual GPUs have one architecture");
  }
  if (text.find_first_of(" \t\r\n") != std::string_view::npos) {
    refuse_architecture("expected a target with no blank in or around it, such as gfx942");
  }
  std::vector<std::string_view> given = split(text, ':');
  const Processor& processor = find_processor(given.front());
  given.erase(given.begin());

  std::string target{processor.name};
  std::string possible;
  for (const Feature& feature : features) {
    if ((processor.elf_flags & feature.elf_flag) == 0) {
      continue;
    }
    const std::string name{feature.name};
    const auto choice = std::find_if(given.begin(), given.end(), [&](std::string_view each) {
      return each == name + "+" || each == name + "-";
    });
    target += ":" + (choice != given.end() ? std::string{*choice} : name + "-");
    possible += (possible.empty() ? "" : " and ") + name;
    if (choice != given.end()) {
      given.erase(choice);
    }
  }
  if (!given.empty()) {
    refuse_architecture("\"" + std::string{given.front()} + "\" does not fit, since " +
                        std::string{processor.name} + " takes " +
                        (possible.empty() ? "no features" : possible + ", once and with + or - at the end"));
  }
  return {processor, target};
}

bool holds_string(const HipModule& hip, std::string_view text) {
  const std::string ended{text};
  return std::any_of(hip.segments.begin(), hip.segments.end(), [&](std::string_view segment) {
    return memmem(segment.data(), segment.size(), ended.c_str(), ended.size() + 1) != nullptr;
  });
}

}  // namespace

bool Architecture::runs(std::string_view compiled_for) const {
  const std::vector<std::string_view> parts = split(compiled_for, ':');
  const auto is_set = [&](std::string_view feature) { return target.find(feature) != std::string::npos; };
  return (parts.front() == processor.name || parts.front() == processor.family) &&
         std::all_of(parts.begin() + 1, parts.end(), is_set);
}

const Architecture& architecture() {
  static const Architecture& chosen = *new Architecture{read_architecture()};
  return chosen;
}

// HIP has no call that lists the processors it knows, but its table of them names each.
void require_hip_to_know_architecture() {
  const HipModule hip = find_hip_module();
  if (!hip.path.empty() && !holds_string(hip, architecture().processor.name)) {
    refuse_architecture(hip.path + " does not know that processor, so name another or use a later HIP");
  }
}

}  // namespace vgpu
