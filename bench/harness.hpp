// Times cases in turn with Catch2's benchmarks, and reports their ratios.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace bench {

struct Case {
  int batch;                           ///< Operations in one sample.
  std::function<void(int)> run;        ///< Timed: does that many operations.
  std::function<void()> settle = {};   ///< Not timed: runs after each sample.
  std::function<void()> prepare = {};  ///< Not timed: runs before each sample.
};

/// A case whose operation is inlined into the loop.
template <class Operation>
Case repeat(int batch, Operation operation, std::function<void()> settle = {}) {
  const auto run = [operation = std::move(operation)](int count) mutable {
    for (int i = 0; i < count; ++i) operation();
  };
  return {batch, run, std::move(settle)};
}

/// Nanoseconds for one operation, in each round.
using Samples = std::vector<double>;

/// Each round takes one sample of every case, in shuffled order. `thinning` divides the number of rounds.
std::vector<Samples> interleave(const std::vector<Case>& cases, int thinning = 1);

double median(const Samples& samples);

struct Target {
  enum class Kind { none, at_most, at_least } kind = Kind::none;
  double bound = 0;
};
inline Target at_most(double bound) { return {Target::Kind::at_most, bound}; }
inline Target at_least(double bound) { return {Target::Kind::at_least, bound}; }

/// Prints and records the ratio of two cases, round by round. `family` gathers the rows that differ only in
/// `variant`. A missed target is shown, never asserted.
void figure(const std::string& family, const Samples& numerator, const Samples& denominator,
            Target target = {}, const std::string& variant = {}, const char* unit = "ns");

/// Whether this is the brief run that only shows that the benchmarks work.
bool quick();

}  // namespace bench
