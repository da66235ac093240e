// The arguments of Tensile's kernels, with which rocBLAS multiplies matrices, say exactly which bytes they
// use.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "metadata.hpp"

namespace vgpu::check {

class Gemm {
 public:
  /// A batch of matrices that are stored column by column. All distances are in bytes.
  struct Matrices {
    unsigned argument;  // from 1; it points to the first matrix, or to a table with the address of each
    bool is_written;
    std::size_t offset;  // from each address in the table
    std::size_t column_bytes;
    std::size_t columns;
    std::size_t column_stride;
    std::size_t count;
    std::size_t stride;
  };

  /// Returns nothing for any other kernel, and for one of Tensile's with other arguments.
  static std::optional<Gemm> of(const KernelInfo& kernel);

  [[nodiscard]] bool has_tables() const { return has_tables_; }

  /// Returns D, C, A and B, where D = alpha * A * B + beta * C. The count is 0 for one that is not used.
  [[nodiscard]] std::array<Matrices, 4> matrices(const char* arguments) const;

 private:
  const KernelInfo* kernel_ = nullptr;
  std::size_t first_ = 0;  // the index of the argument D
  std::size_t beta_ = 0;
  bool has_tables_ = false;
  bool a_is_transposed_ = false;
  bool b_is_transposed_ = false;
  std::size_t input_bytes_ = 0;  // of an element
  std::size_t output_bytes_ = 0;
};

}  // namespace vgpu::check
