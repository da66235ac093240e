#include "kernel_name.hpp"

#include <cxxabi.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string_view>

namespace vgpu {
namespace {

/// Empty if `symbol` is not that of a C++ function.
std::string demangle(std::string symbol) {
  if (symbol.rfind("_Z", 0) != 0) {
    return {};
  }
  symbol = symbol.substr(0, symbol.find('.'));
  // Older C++ libraries know the 16-bit floating-point types only as "half".
  replace_all(symbol, "DF16_", "Dh");
  replace_all(symbol, "DF16b", "Dh");
  const std::unique_ptr<char, void (*)(void*)> text{
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free};
  std::string name = text != nullptr ? text.get() : "";
  replace_all(name, "(anonymous namespace)::", "");
  name.erase(0, name.rfind("void ", 0) == 0 ? 5 : 0);  // a template's instance has its return type
  return !name.empty() && name.back() == ')' ? name : "";
}

/// Takes the list of parameters off the end of `name`.
std::vector<std::string> take_parameters(std::string& name) {
  std::vector<std::string> parameters;
  std::size_t end = name.size() - 1;
  int depth = 0;
  for (std::size_t at = end; at-- > 0;) {
    const char c = name[at];
    if (depth == 0 && (c == ',' || c == '(')) {
      if (at + 1 < end) {
        parameters.insert(parameters.begin(), name.substr(at + 1, end - at - 1));
      }
      end = at;
      if (c == '(') {
        break;
      }
    } else if (c == ')' || c == '>') {
      ++depth;
    } else if (c == '(' || c == '<') {
      --depth;
    }
  }
  name.resize(end);
  return parameters;
}

bool points_to_const(std::string type) {
  replace_all(type, " volatile", "");
  replace_all(type, " restrict", "");
  const auto ends_with = [&](std::string_view end) {
    return type.size() >= end.size() && type.compare(type.size() - end.size(), end.size(), end) == 0;
  };
  return ends_with(" const*") || ends_with(" const&") ||
         (ends_with("]") && type.find(" const (*)") != std::string::npos);
}

/// The hash tells the kernels apart that differ only in what is left out, and is the same in every run.
std::string shorten(const std::string& plain, const std::string& symbol) {
  constexpr std::size_t longest = 64;
  const std::size_t arguments = plain.size() > longest ? plain.find('<') : std::string::npos;
  std::string name = plain.substr(0, arguments);
  if (name.size() > longest && name.find("::") != std::string::npos && name.rfind("::") > name.find("::")) {
    name.replace(name.find("::"), name.rfind("::") - name.find("::"), "::...");
  }
  name = name.size() > longest ? name.substr(0, longest / 2) + "..." : name;
  std::uint32_t hash = 2166136261;
  for (const char c : symbol) {
    hash = (hash ^ static_cast<unsigned char>(c)) * 16777619;
  }
  std::array<char, 10> tag{};
  static_cast<void>(std::snprintf(tag.data(), tag.size(), "#%08x", hash));
  return name + (arguments != std::string::npos ? "<...>" : "") + tag.data();
}

}  // namespace

KernelName::KernelName(const KernelInfo& described)
    : info{described}, full{demangle(info.symbol)}, plain{full}, read_only{info.read_only} {
  constexpr std::size_t longest_in_full = 100;
  if (full.empty()) {
    full = plain = info.symbol;
  } else if (const auto parameters = take_parameters(plain); parameters.size() == read_only.size()) {
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      read_only[i] = read_only[i] || points_to_const(parameters[i]);
    }
  }
  brief = full.size() <= longest_in_full ? full : shorten(plain, info.symbol);
}

}  // namespace vgpu
