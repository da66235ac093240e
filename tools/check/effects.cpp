#include "effects.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "assembly.hpp"

namespace vgpu::check {
namespace {

using EffectKind = Effect::Kind;
using Space = Effect::Space;

class Translator {
 public:
  explicit Translator(const std::vector<Instruction>& code) : code_{code} {}

  Effects translate() && {
    std::vector<std::size_t> starts;
    for (index_ = 0; index_ < code_.size(); ++index_) {
      starts.push_back(out_.list.size());
      add_instruction(code_[index_].text);
    }
    starts.push_back(out_.list.size());
    add({EffectKind::unknown});
    for (Effect& effect : out_.list) {
      effect.target = starts[effect.target];
    }
    return std::move(out_);
  }

 private:
  static constexpr int stack_bytes = 4096;  // Slots beyond these are not told apart.

  Effect& add(const Effect& effect) { return out_.list.emplace_back(effect); }

  void carry(Cells to, std::array<Cells, 3> from = {}, std::optional<std::int64_t> added = 0) {
    if (to.count != 0) {
      add({EffectKind::carry, to, from, added});
    }
  }

  Cells new_cells(int count) { return {std::exchange(out_.cells, out_.cells + count), count}; }

  void add_instruction(std::string_view text) {
    const std::size_t joint = text.find(" :: ");
    const Assembly line{text.substr(0, joint)};
    if (text.empty()) {
      add({EffectKind::unknown});
    } else if (joint != std::string_view::npos) {
      // The two halves of a dual instruction read their operands at once.
      const Assembly other{text.substr(joint + 4)};
      compute(line, spare_);
      compute(other, other.cells(0));
      carry(line.cells(0), {spare_});
    } else if (!add_control(line) && !add_access(line) && !add_shuffle(line)) {
      compute(line, line.cells(0));
      note_mask(line);
    }
  }

  // Control

  void go_to(EffectKind kind, std::int64_t offset) {
    const auto found = std::partition_point(code_.begin(), code_.end(), [&](const Instruction& each) {
      return static_cast<std::int64_t>(each.offset) < offset;
    });
    add({offset >= 0 ? kind : EffectKind::unknown}).target = static_cast<std::size_t>(found - code_.begin());
  }

  [[nodiscard]] std::int64_t end_of(std::size_t index) const {
    return static_cast<std::int64_t>(code_[index].offset) + 4;
  }

  /// A far jump adds a literal to the program counter. Tensile's kernels first add 4 to that literal.
  [[nodiscard]] std::int64_t far_target() const {
    constexpr std::size_t longest = 12;
    std::optional<std::int64_t> distance;
    for (std::size_t at = index_; at-- > 0 && index_ - at < longest;) {
      const Assembly line{code_[at].text};
      if (line.is("s_add_u32", "s_add_co_u32")) distance = line.number(2);
      if (line.is("s_add_i32", "s_add_co_i32") && line.number(1) && line.number(2))
        distance = *line.number(1) + *line.number(2);
      if (line.is("s_getpc") && distance) return end_of(at) + *distance;
    }
    return -1;
  }

  bool add_control(const Assembly& line) {
    if (line.is("s_branch", "s_cbranch")) {
      const std::int64_t words = static_cast<std::int16_t>(line.number(0).value_or(0));
      go_to(line.is("s_branch") ? EffectKind::jump : EffectKind::fork, end_of(index_) + 4 * words);
    } else if (line.is("s_setpc", "s_set_pc")) {
      go_to(EffectKind::jump, far_target());
    } else if (line.is("s_endpgm", "s_code_end", "s_trap")) {
      add({EffectKind::end});
    } else if (line.is("s_swappc", "s_swap_pc", "s_call")) {
      add({EffectKind::call});
    } else if (line.is("s_getpc", "s_get_pc")) {
      add({EffectKind::counter, line.cells(0)});
    } else {
      return false;
    }
    return true;
  }

  /// Threads that the mask leaves out keep their registers, as if they jumped to where it takes them back.
  void note_mask(const Assembly& line) {
    const bool sets_mask = line.text(0).substr(0, 4) == "exec" && line.is("s_") && !line.is("s_cmp");
    if (!sets_mask && !line.has("saveexec") && !line.is("v_cmpx")) return;
    if (narrowed_ && line.is("s_or_", "s_andn2_saveexec", "s_and_not1_saveexec")) {
      out_.list[*narrowed_].target = index_;
    }
    narrowed_.reset();
    if (!line.is("s_or_b")) {
      narrowed_ = out_.list.size();
      add({EffectKind::fork}).target = index_ + 1;
    }
  }

  // Memory

  Cells stack_slots(std::int64_t offset, int count) {
    if (offset < 0 || offset + std::int64_t{4} * count > stack_bytes) return {};
    if (stack_.count == 0) stack_ = new_cells(stack_bytes / 4);
    return {stack_.first + static_cast<int>(offset / 4), count};
  }

  bool add_access(const Assembly& line) {
    const bool stores = line.has("_store_") || line.has("_atomic_") || line.is("ds_write");
    if (!stores && !line.has("_load_") && !line.is("ds_read")) return false;
    Effect effect{stores ? EffectKind::store : EffectKind::load};
    effect.offset = static_cast<int>(line.offset());
    effect.is_atomic = line.has("_atomic_");
    const bool to_shared = line.has("_lds") || line.modifier("lds");
    if (line.is("s_")) {
      (stores ? effect.from[0] : effect.to) = line.cells(0);
      effect.address = line.cells(1);
      effect.offset += static_cast<int>(line.number(2).value_or(0));
      effect.is_indexed = !line.number(2);
    } else if (line.is("buffer_", "tbuffer_")) {
      const Cells data = to_shared ? Cells{} : line.cells(0);
      const auto scalar_offset = line.number(line.operands() - 1);
      (stores ? effect.from[0] : effect.to) = data;
      effect.space = Space::buffer;
      effect.address = line.cells(line.operands() - 2);
      if (line.text(1) == "off" && scalar_offset) {
        effect.slots = stack_slots(*scalar_offset + line.offset(), data.count);
      }
    } else if (line.is("global_", "flat_", "scratch_", "ds_")) {
      const std::size_t plain_operands = line.is("flat_") ? 2 : 3;
      const bool returns = stores ? effect.is_atomic && line.operands() > plain_operands : !to_shared;
      const std::size_t address_at = returns ? 1 : 0;
      const std::size_t base_at = address_at + (stores ? 2 : 1);
      effect.to = returns ? line.cells(0) : Cells{};
      if (stores) effect.from = {line.cells(address_at + 1), line.is("ds_") ? line.cells(2) : Cells{}};
      effect.space = line.is("global_") ? Space::global
                     : line.is("flat_") ? Space::flat
                     : line.is("ds_")   ? Space::shared
                                        : Space::stack;
      effect.is_indexed = line.cells(base_at).count == 2;
      effect.address = line.cells(effect.is_indexed ? base_at : address_at);
      if (line.text(address_at) == "off" && line.text(base_at) == "off") {
        effect.slots = stack_slots(line.offset(), std::max(effect.to.count, effect.from[0].count));
      }
    } else {
      return false;
    }
    add(effect);
    return true;
  }

  // Registers

  /// These move values between lanes, or between registers by other rules than those of their operands.
  bool add_shuffle(const Assembly& line) {
    const Cells to = line.cells(0);
    const Cells from = line.cells(1);
    const auto lane = line.number(2);
    if (line.is("v_writelane")) {
      if (lane) carry(lanes_.try_emplace({to.first, *lane}, Cells{out_.cells++, 1}).first->second, {from});
      carry(to, {to, from});
    } else if (line.is("v_readlane")) {
      const auto spilled = lanes_.find({from.first, lane.value_or(-1)});
      carry(to, {spilled != lanes_.end() ? spilled->second : from});
    } else if (line.is("ds_bpermute", "ds_permute", "ds_swizzle")) {
      carry(to, {line.cells(line.operands() - 1)});
    } else if (line.is("v_swap_b32")) {
      carry(spare_, {to});
      carry(to, {from});
      carry(from, {spare_});
    } else if (line.is("v_pk_mov_b32")) {
      const std::string_view halves = line.modifier("op_sel:[").value_or("0,0");
      carry(spare_, {line.cells(2).part(halves[2] - '0')});
      carry(to.part(0), {from.part(halves[0] - '0')});
      carry(to.part(1), {spare_});
    } else if (line.is("s_set_gpr_idx")) {
      indexes_ = line.is("s_set_gpr_idx_on") && line.text(1).find("SRC0") != std::string_view::npos;
    } else if (line.has("_movrels_") || (indexes_ && line.is("v_mov"))) {
      add({EffectKind::gather, to, {from}});
    } else {
      return false;
    }
    return true;
  }

  void compute(const Assembly& line, Cells to) {
    if (line.is("s_cmp", "s_bitcmp", "v_cmpx", "s_prefetch", "s_wait", "s_setreg") ||
        (line.is("ds_") && !line.has("_rtn"))) {
      return;  // The first operand is an input.
    }
    if (line.has("_f16") || line.has("_f32") || line.has("_f64")) return carry(to);
    const bool is_sum =
        line.is("v_add_", "v_addc_", "v_dual_add_nc", "s_add_", "s_addc_", "s_or_b", "v_or_b");
    const bool is_difference = line.is("v_sub", "s_sub");
    const bool is_wide_product = line.is("v_mad_") && (line.has("_u64_") || line.has("_i64_"));
    // The operands of a sum follow the register that gets its carry.
    const std::size_t at = is_wide_product || ((is_sum || is_difference) && line.operands() > 3) ? 2 : 1;
    const Cells one = line.cells(at);
    const Cells other = line.cells(at + 1);
    const Cells last = line.cells(line.operands() - 1);
    if (line.is("s_mov_", "v_mov_", "v_dual_mov", "v_accvgpr", "v_readfirstlane", "s_sext", "v_permlane")) {
      carry(to, {one});
    } else if (line.is("s_cselect", "v_cndmask", "v_dual_cndmask")) {
      carry(to, {one, other});
    } else if (line.is("s_cmov", "s_addk", "s_bitset")) {
      carry(to, {to, one}, line.is("s_addk") ? line.number(1) : 0);
    } else if (is_sum) {
      carry(to, {one, other}, line.number(one.count != 0 ? at + 1 : at));
    } else if (is_difference) {
      add({EffectKind::difference, to, {line.has("rev") ? other : one, line.has("rev") ? one : other}});
    } else if (line.is("s_and_b", "v_and_b", "v_dual_and", "v_add3", "v_or3", "v_and_or")) {
      carry(to, {one, other, last}, std::nullopt);
    } else if (line.is("v_lshl_add_u64") && line.number(2) == 0) {
      carry(to, {one, last}, line.number(3));
    } else if (is_wide_product || (line.has("_lshl") && line.has("_add_"))) {
      carry(to, {last}, std::nullopt);
    } else {
      carry(to);
    }
    if (at == 2) carry(line.cells(1));
  }

  const std::vector<Instruction>& code_;
  std::size_t index_ = 0;
  Effects out_;
  const Cells spare_ = new_cells(1);
  Cells stack_;
  std::map<std::pair<int, std::int64_t>, Cells> lanes_;
  std::optional<std::size_t> narrowed_;  // the fork behind the latest instruction that left threads out
  bool indexes_ = false;
};

}  // namespace

Effects effects_of(const std::vector<Instruction>& code) { return Translator{code}.translate(); }

}  // namespace vgpu::check
