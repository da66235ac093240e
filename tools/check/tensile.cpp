// A kernel's name is as in Cijk_Ailk_Bljk_HHS_BH_GB_MT32x32x16_...: the order of each matrix's indices, the
// types of the inputs and of the output, and "GB" if it takes tables. Its arguments are D, C, A and B, then
// with tables an offset for each, then alpha and beta, two strides for each matrix, and the sizes I, J, K and
// L.
#include "tensile.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "text.hpp"

namespace vgpu::check {
namespace {

constexpr std::size_t matrix_count = 4;

struct Shape {
  std::array<std::array<std::uint32_t, 2>, matrix_count> strides;  // in elements
  std::uint32_t i, j, batch, l;
};

/// Takes the code of a type off the front of `types`, and returns its size, or 0.
std::size_t take_type(std::string_view& types) {
  constexpr std::array<std::pair<std::string_view, std::size_t>, 13> sizes{{{"4xi8", 4},
                                                                            {"F8B8", 1},
                                                                            {"B8F8", 1},
                                                                            {"I8", 1},
                                                                            {"F8", 1},
                                                                            {"B8", 1},
                                                                            {"H", 2},
                                                                            {"B", 2},
                                                                            {"S", 4},
                                                                            {"I", 4},
                                                                            {"D", 8},
                                                                            {"C", 8},
                                                                            {"Z", 16}}};
  for (const auto& [code, bytes] : sizes) {
    if (types.substr(0, code.size()) == code) {
      types.remove_prefix(code.size());
      return bytes;
    }
  }
  return 0;
}

}  // namespace

std::optional<Gemm> Gemm::of(const KernelInfo& kernel) {
  if (!matches("Cijk_A[il][il]k*_B[jl][jl]k*_*_MT*", kernel.symbol)) return std::nullopt;
  const std::vector<std::string_view> words = split(kernel.symbol, '_');
  Gemm gemm;
  gemm.kernel_ = &kernel;
  gemm.has_tables_ = std::count(words.begin(), words.end(), "GB") != 0;
  gemm.a_is_transposed_ = words[1][1] == 'l';
  gemm.b_is_transposed_ = words[2][1] == 'j';
  // One type is followed by the letter B, and three by a word that begins with it.
  std::string_view types = words[3];
  gemm.input_bytes_ = take_type(types);
  gemm.output_bytes_ = types == "B" || types == "BH" ? gemm.input_bytes_ : take_type(types);

  // A kernel in assembly names its arguments, and one from source declares its pointers.
  const std::vector<std::string>& names = kernel.names;
  const auto named = std::find(names.begin(), names.end(), "AddressD");
  gemm.first_ = named != names.end() ? static_cast<std::size_t>(named - names.begin()) : 0;
  gemm.beta_ = gemm.first_ + matrix_count * (gemm.has_tables_ ? 2 : 1) + 1;
  const std::size_t strides = gemm.beta_ + 1;
  const bool fits =
      named != names.end()
          ? strides + matrix_count + 1 < names.size() && names[strides] == "StridesD" &&
                kernel.sizes[strides] == 8 && names[strides + matrix_count] == "SizesFree"
          : matches(gemm.has_tables_ ? "p p p p 8 8 8 8 [0-9]*" : "p p p p [0-9]*", kernel.signature) &&
                strides + sizeof(Shape) / 4 <= names.size() && kernel.sizes[strides] == 4;
  return fits && gemm.input_bytes_ != 0 && gemm.output_bytes_ != 0 ? std::optional{gemm} : std::nullopt;
}

std::array<Gemm::Matrices, 4> Gemm::matrices(const char* arguments) const {
  Shape shape{};
  std::memcpy(&shape, arguments + kernel_->offsets[beta_ + 1], sizeof shape);
  const std::string_view beta{arguments + kernel_->offsets[beta_], kernel_->sizes[beta_]};
  const auto describe = [&](std::size_t index, std::size_t rows, std::size_t columns, bool is_transposed) {
    const std::size_t bytes = index < 2 ? output_bytes_ : input_bytes_;
    std::size_t offset = 0;
    if (has_tables_)
      std::memcpy(&offset, arguments + kernel_->offsets[first_ + matrix_count + index], sizeof offset);
    if (is_transposed) std::swap(rows, columns);
    const bool is_used =
        rows != 0 && columns != 0 && (index != 1 || beta.find_first_not_of('\0') != std::string_view::npos);
    return Matrices{static_cast<unsigned>(first_ + index + 1),
                    index == 0,
                    offset * bytes,
                    rows * bytes,
                    columns,
                    shape.strides[index][0] * bytes,
                    is_used ? shape.batch : 0,
                    shape.strides[index][1] * bytes};
  };
  return {describe(0, shape.i, shape.j, false), describe(1, shape.i, shape.j, false),
          describe(2, shape.i, shape.l, a_is_transposed_), describe(3, shape.l, shape.j, b_is_transposed_)};
}

}  // namespace vgpu::check
