// The file of --declare, in which a user says what kernels do with an argument or with some memory.
#pragma once

#include <regex.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

#include "text.hpp"

namespace vgpu::check {

inline constexpr std::size_t most_declarations = 4096;

struct Declaration {
  enum class Use { read, written, shared, unchecked };

  Use use = Use::read;
  std::uint64_t first_byte = 0;  // of the argument or of the memory
  std::uint64_t last_byte = std::numeric_limits<std::uint64_t>::max();
  unsigned argument = 0;  // from 1; 0 for memory
  std::string name;       // of the kernel, or of the function or line that allocates the memory
  std::string place;      // "file:line"

  /// Whether it names any of these bytes.
  [[nodiscard]] bool covers(std::uint64_t first, std::uint64_t count) const {
    return first <= last_byte && first_byte < first + count;
  }

  /// Throws std::runtime_error with the cause.
  static Declaration parse(const std::string& line, const std::string& place) {
    constexpr const char* grammar =
        "^((read)|(written)|(shared)|unchecked) +(bytes? +([0-9]{1,18})( *- *([0-9]{1,18}))? +of +)?"
        "(argument +([0-9]{1,4}) +of +kernel|memory +from) +[\"']?([^\"']+)[\"']?$";
    enum Part : std::uint8_t {
      read = 2,
      written = 3,
      shared = 4,
      first = 6,
      last = 8,
      number = 10,
      named = 11,
      parts
    };
    regex_t pattern{};
    std::array<regmatch_t, parts> found{};
    const bool fits = regcomp(&pattern, grammar, REG_EXTENDED | REG_ICASE) == 0 &&
                      regexec(&pattern, line.c_str(), found.size(), found.data(), 0) == 0;
    regfree(&pattern);
    const auto refusal = [&](const char* why) {
      return std::runtime_error{place + ": '" + line + "' " + why};
    };
    if (!fits) {
      throw refusal(
          "is no declaration; expected 'read', 'written', 'shared' or 'unchecked', then perhaps 'bytes 8-15 "
          "of', then "
          "'argument 2 of kernel NAME' or 'memory from FUNCTION'");
    }
    const auto has = [&](Part part) { return found[part].rm_so >= 0; };
    const auto text = [&](Part part) {
      return std::string{&line.c_str()[found[part].rm_so], &line.c_str()[found[part].rm_eo]};
    };
    Declaration made;
    made.use = has(read)      ? Use::read
               : has(written) ? Use::written
               : has(shared)  ? Use::shared
                              : Use::unchecked;
    made.name = text(named);
    made.place = place;
    if (has(first)) {
      made.first_byte = std::stoull(text(first));
      made.last_byte = std::stoull(text(has(last) ? last : first));
    }
    made.argument = has(number) ? static_cast<unsigned>(std::stoul(text(number))) : 0;
    if (made.last_byte < made.first_byte) throw refusal("has a range that ends before it begins");
    if (has(number) && made.argument == 0) throw refusal("names argument 0, but arguments count from 1");
    return made;
  }
};

/// Throws std::runtime_error with the cause.
inline std::vector<Declaration> read_declarations(const std::vector<std::string>& paths) {
  std::vector<Declaration> all;
  for (const std::string& path : paths) {
    std::ifstream file{path};
    int number = 0;
    for (std::string line; std::getline(file, line);) {
      const std::string place = path + ":" + std::to_string(++number);
      if (line.find('\0') != std::string::npos) throw std::runtime_error{place + ": save the file as UTF-8"};
      replace_all(line, "\xef\xbb\xbf", "");
      replace_all(line, "\t", " ");
      // A kernel's name may hold a '#', but not behind a space.
      line.insert(0, " ");
      line = trimmed(line.substr(0, line.find(" #")));
      if (!line.empty()) all.push_back(Declaration::parse(line, place));
    }
    if (!file.eof()) throw std::runtime_error{"cannot read " + path + ": " + std::strerror(errno)};
  }
  if (all.size() > most_declarations) {
    throw std::runtime_error{"there are more than " + std::to_string(most_declarations) + " declarations"};
  }
  return all;
}

}  // namespace vgpu::check
