#include "wording.hpp"

#include <algorithm>
#include <initializer_list>

#include "messages.hpp"
#include "source_lines.hpp"

namespace vgpu::check {
namespace {

bool is_from(const SourceLine& line, std::initializer_list<std::string> headers) {
  return std::any_of(headers.begin(), headers.end(), [&](const std::string& name) {
    return line.function.rfind(name + "::", 0) == 0 ||
           line.place.find("/include/" + name + "/") != std::string::npos;
  });
}

bool is_from_amds_headers(const SourceLine& line) {
  return is_from(line, {"rocprim", "thrust", "hipcub", "rocrand"});
}

/// Frames of headers that stand between the program and HIP, and those that start a thread.
bool is_plumbing(const SourceLine& line) {
  return matches("*/libc.so*", line.library) || matches("*/libstdc++.so*", line.library) ||
         line.function.find("__device_stub__") != std::string::npos ||
         is_from(line, {"streamguard", "std", "c++", "hip"}) || is_from_amds_headers(line);
}

/// Of a library's frames in a row, only the outermost that has a name is kept.
std::vector<SourceLine> callers_of(const Operation& operation) {
  std::vector<SourceLine> callers;
  for (const SourceLine& line : source_lines(*operation.site)) {
    if (is_plumbing(line)) continue;
    if (line.library.empty() || callers.empty() || callers.back().library != line.library) {
      callers.push_back(line);
    } else if (!line.function.empty() || callers.back().function.empty()) {
      callers.back() = line;
    }
  }
  return callers;
}

std::string describe(const Life& life, const std::string& what, std::uintptr_t address) {
  return "\n  the memory is byte " + std::to_string(address - life.range.begin) + " of " + what + " of " +
         counted(life.range.end - life.range.begin, "byte", "bytes");
}

}  // namespace

std::string name_of(const Operation& operation) {
  switch (operation.kind) {
    case Work::Kind::kernel:
      return "kernel " + operation.kernel->brief;
    case Work::Kind::copy:
      return "a copy";
    case Work::Kind::fill:
      return "a fill";
    case Work::Kind::values:
      return "a write of a value or a wait for one";
    default:
      return operation.call;
  }
}

std::string stream_of(const Operation& operation) {
  if (operation.stream == Operation::no_stream) {
    return "the host";
  }
  return operation.stream == Operation::null_stream ? "the null stream"
                                                    : "stream " + std::to_string(operation.stream);
}

std::vector<std::string> signature_of(const Operation& operation) {
  // All the work of one call of a library counts as one, if the program itself has made the call.
  const std::vector<SourceLine>& lines = source_lines(*operation.site);
  const auto own = std::find_if(lines.begin(), lines.end(), [](const SourceLine& line) {
    return line.library.empty() && !is_plumbing(line);
  });
  const bool is_one_call = own != lines.end() && operation.graph_launch == 0 &&
                           std::any_of(lines.begin(), own, [](const SourceLine& line) {
                             return !line.library.empty() || is_from_amds_headers(line);
                           });
  std::vector<std::string> signature{is_one_call ? "" : name_of(operation)};
  for (const SourceLine& line : callers_of(operation)) {
    if (is_one_call && !line.library.empty()) continue;
    signature.push_back(line.exact || line.function.empty() ? line.place : line.function);
  }
  return signature;
}

std::string stack_of(const Operation& operation) {
  constexpr std::size_t most_lines = 4;
  constexpr std::size_t most_libraries = 2;
  std::string text;
  std::size_t own_lines = 0;
  std::size_t libraries = 0;
  bool has_exact_line = false;
  for (const SourceLine& line : callers_of(operation)) {
    const bool is_own = line.library.empty();
    if (is_own ? own_lines++ < most_lines || (line.exact && !has_exact_line)
               : own_lines == 0 && libraries++ < most_libraries) {
      text += "\n      " + (line.function.empty() ? "" : "in " + line.function + " ") + "at " + line.place;
      has_exact_line = has_exact_line || (is_own && line.exact);
    }
  }
  return text;
}

std::string describe(const Operation& operation, const std::string& verb) {
  if (operation.kind == Work::Kind::nothing) {
    return "\n  " + name_of(operation) + " on " + stream_of(operation) + stack_of(operation);
  }
  return "\n  " + name_of(operation) + verb + "\n    on GPU " + std::to_string(operation.gpu) + ", " +
         (operation.queue != 0 ? "queue " + std::to_string(operation.queue) : "copy engine") + ", from " +
         operation.call + " on " + stream_of(operation) + stack_of(operation);
}

std::string describe(const Use& use) {
  const Route& route = use.route;
  if (route.argument == 0) {
    return describe(use.operation, use.operation.kind == Work::Kind::values ? " uses it"
                                   : use.writes                             ? " writes it"
                                                                            : " reads it");
  }
  return describe(use.operation, std::string{!use.writes                               ? " reads"
                                             : route.basis == Route::Basis::convention ? " writes"
                                                                                       : " may write"} +
                                     " it through " + (route.in_table ? "a table in " : "") + route.name());
}

std::string describe(const Allocation& allocation, const Life& owner, std::uintptr_t address) {
  const std::string home =
      (allocation.gpu >= 0 ? " on GPU " + std::to_string(allocation.gpu) : " on the host") + ", from " +
      allocation.life.made.call;
  if (&owner == &allocation.life) {
    return describe(owner, "an allocation", address) + home + stack_of(owner.made);
  }
  return describe(owner, "a pool's block", address) + stack_of(owner.made) + "\n    in an allocation" + home;
}

}  // namespace vgpu::check
