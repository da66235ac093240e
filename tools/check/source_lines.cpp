#include "source_lines.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <map>
#include <sstream>

#include "lasting.hpp"
#include "symbols.hpp"
#include "text.hpp"

namespace vgpu::check {
namespace {

/// Empty if the command cannot be run. It gets no environment, so nothing is preloaded into it.
std::string output_of(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return {};
  }
  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const bool started =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), &arguments.back()) == 0;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output;
  std::array<char, 4096> buffer{};
  for (ssize_t got = 0;
       (got = read(ends[0], buffer.data(), buffer.size())) > 0 || (got < 0 && errno == EINTR);) {
    output.append(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
  }
  close(ends[0]);
  if (started) {
    waitpid(child, nullptr, 0);
  }
  return output;
}

std::string hex(std::uintptr_t number) {
  std::ostringstream text;
  text << "0x" << std::hex << number;
  return text.str();
}

/// The qualified name alone: no return type, template arguments or parameters.
std::string short_name(std::string function) {
  replace_all(function, "(anonymous namespace)::", "");
  std::string name;
  int depth = 0;
  for (const char c : function) {
    if (c == '<' || c == '(' || c == '{' || c == '[') {
      ++depth;
    } else if (c == '>' || c == ')' || c == '}' || c == ']') {
      depth -= depth > 0 ? 1 : 0;
    } else if (depth == 0) {
      name += c;
    }
  }
  replace_all(name, " const", "");
  replace_all(name, "::::", "::");
  name.erase(name.find_last_not_of(" &") + 1);
  if (matches("*operator", name)) name += "()";
  return name == "??" ? "" : name.substr(name.rfind(' ') + 1);
}

using ByFrame = std::map<Site::Frame, std::vector<SourceLine>>;

SourceLine in_binary(const Site::Frame& frame, std::string function) {
  return {std::move(function),
          std::filesystem::path{frame.module}.filename().string() + "+" + hex(frame.offset), false};
}

/// Without debug information, addr2line names the nearest symbol that a stripped module has left, which may
/// be of another function. So this returns the frames that lie within a symbol.
std::vector<bool> find_symbols(const Site::Frames& frames) {
  std::vector<bool> found(frames.size());
  std::error_code unknown;
  const auto bytes = static_cast<std::size_t>(std::filesystem::file_size(frames.front().module, unknown));
  const int file = open(frames.front().module.c_str(), O_RDONLY | O_CLOEXEC);
  void* const image = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (image == MAP_FAILED) {
    return found;
  }
  try {
    for_each_symbol({static_cast<const char*>(image), bytes}, [&](const ElfSymbol& symbol) {
      for (std::size_t i = 0; symbol.type == STT_FUNC && i < frames.size(); ++i) {
        found[i] = found[i] || frames[i].offset - symbol.address < symbol.bytes;
      }
    });
  } catch (const std::runtime_error&) {
    found.assign(frames.size(), false);
  }
  munmap(image, bytes);
  return found;
}

/// For each address, addr2line prints it and then a function and a place for each level of inlining.
void look_up(const Site::Frames& frames, ByFrame& known) {
  std::vector<std::string> command{"addr2line", "-aCfi", "-e", frames.front().module};
  for (const Site::Frame& frame : frames) {
    command.push_back(hex(frame.offset));
  }
  std::istringstream output{output_of(command)};
  const std::vector<bool> has_symbol = find_symbols(frames);
  std::size_t count = 0;
  for (std::string function, place; std::getline(output, function);) {
    if (function.rfind("0x", 0) == 0) {
      ++count;
    } else if (std::getline(output, place) && count != 0 && count <= frames.size()) {
      const Site::Frame& frame = frames[count - 1];
      place = std::filesystem::path{place.substr(0, place.find(" (discriminator"))}.lexically_normal();
      const bool exact = place.find('?') == std::string::npos;
      known[frame].push_back(exact ? SourceLine{short_name(function), place, true}
                                   : in_binary(frame, has_symbol[count - 1] ? short_name(function) : ""));
    }
  }
}

}  // namespace

// The checker's mutex guards what this keeps.
const std::vector<SourceLine>& source_lines(const Site& site) {
  const auto [entry, is_new] = the<std::map<const Site*, std::vector<SourceLine>>>().try_emplace(&site);
  std::vector<SourceLine>& lines = entry->second;
  if (!is_new) {
    return lines;
  }
  auto& known = the<ByFrame>();
  std::error_code no_path;
  const std::string program = std::filesystem::read_symlink("/proc/self/exe", no_path);
  std::map<std::string, Site::Frames> unknown;  // by module
  for (const Site::Frame& frame : site.frames) {
    if (known.try_emplace(frame).second) {
      unknown[frame.module].push_back(frame);
    }
  }
  // Each start of addr2line may take seconds, and the other sites of a finding are mostly recent ones.
  for (const Site* const other : Site::latest()) {
    for (const Site::Frame& frame : other->frames) {
      if (unknown.count(frame.module) != 0 && known.try_emplace(frame).second) {
        unknown[frame.module].push_back(frame);
      }
    }
  }
  for (const auto& [module, frames] : unknown) {
    look_up(frames, known);
  }
  for (const Site::Frame& frame : site.frames) {
    std::vector<SourceLine>& found = known[frame];
    if (found.empty()) {
      found.push_back(in_binary(frame, ""));
    }
    const bool is_systems = matches("/usr/lib*", frame.module) || matches("/lib*", frame.module) ||
                            matches("/opt/rocm*", frame.module);
    for (SourceLine line : found) {
      line.library = frame.module != program && (is_systems || !line.exact) ? frame.module : "";
      lines.push_back(std::move(line));
    }
    if (lines.back().function == "main") {
      break;
    }
  }
  return lines;
}

// Debug information may name an inlined function without its namespace, and so may a user.
bool passes_through(const Site& site, std::string pattern) {
  if (matches("*()", pattern) && !matches("*operator()", pattern)) pattern.resize(pattern.size() - 2);
  if (matches("./*", pattern)) pattern.erase(0, 2);
  const std::vector<SourceLine>& lines = source_lines(site);
  const std::string last_name = pattern.substr(pattern.rfind(':') + 1);
  return std::any_of(lines.begin(), lines.end(), [&](const SourceLine& line) {
    const bool is_function =
        !line.function.empty() && (matches(pattern, line.function) ||
                                   matches("*::" + pattern, line.function) || last_name == line.function);
    return is_function || (line.exact && pattern.find('.') != std::string::npos &&
                           matches("*/" + pattern, "/" + line.place));
  });
}

}  // namespace vgpu::check
