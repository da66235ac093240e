// The words for an operation and for memory in a finding.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "allocations.hpp"
#include "operation.hpp"

namespace vgpu::check {

std::string name_of(const Operation& operation);
std::string stream_of(const Operation& operation);

/// Its name and then its callers, in terms that stay the same when a compiler unrolls a loop.
std::vector<std::string> signature_of(const Operation& operation);

// Each line that these return has its line break in front.

/// The program's own lines, behind the functions through which it called a library.
std::string stack_of(const Operation& operation);
/// `verb` follows the name of work on a GPU.
std::string describe(const Operation& operation, const std::string& verb = "");
std::string describe(const Use& use);
/// `owner` is the allocation's own life, or that of the pool's block in question.
std::string describe(const Allocation& allocation, const Life& owner, std::uintptr_t address);

}  // namespace vgpu::check
