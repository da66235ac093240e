#include "findings.hpp"

#include <algorithm>

#include "messages.hpp"
#include "source_lines.hpp"
#include "tally.hpp"
#include "wording.hpp"

namespace vgpu::check {
namespace {

bool is_guess(const Use& use) { return use.route.argument != 0 && use.route.basis == Route::Basis::guess; }

std::string declaration(const std::string& verb, const Use& use) {
  return "\n      " + verb + " " + use.route.name() + " of kernel " + use.operation.kernel->brief;
}

/// Names the declarations that drop a race which may be a false one.
std::string advise_declaring(const Use& earlier, const Use& later) {
  const auto lines = [&](const char* verb, const auto& applies) {
    const std::string one = applies(earlier) ? declaration(verb, earlier) : "";
    const std::string other = applies(later) ? declaration(verb, later) : "";
    return "put this in a file for --declare:" + one + (other != one ? other : "");
  };
  const auto may_only_read = [](const Use& use) { return !use.writes || is_guess(use); };
  const auto has_one_byte = [](const Use& use) {
    return use.route.argument != 0 && use.route.basis != Route::Basis::convention;
  };
  if (may_only_read(earlier) && may_only_read(later)) {
    return "\n    The code does not show whether it writes, as at -O0 or behind a call. If both only read, "
           "pass a pointer\n    to const, or " +
           lines("read", [](const Use& use) { return use.writes; });
  }
  if (has_one_byte(earlier) && has_one_byte(later)) {
    return "\n    If each keeps to a part of its own, " +
           lines("shared", [](const Use& use) { return !use.route.is_shared; });
  }
  if (has_one_byte(earlier) || has_one_byte(later)) {
    return "\n    If the kernel keeps to another part, pass it that part's address, or " +
           lines("unchecked", has_one_byte);
  }
  return "";
}

std::string advise_if_unused(const Use& use) {
  return is_guess(use) ? "\n    If the kernel does not use that address, put this in a file for --declare:" +
                             declaration("unchecked", use)
                       : "";
}

/// `is_reused` says whether a pool has given the memory out again between the two.
std::string cure_for_race(const Use& earlier, const Use& later, bool is_reused) {
  const Operation& first = earlier.operation;
  const Operation& second = later.operation;
  if (is_reused) {
    return "the pool gave the block out again while " + stream_of(first) +
           " could still use it. Before the free, call the pool's\n    use_on with that stream, or make the "
           "stream that frees wait for it.";
  }
  std::string cure;
  if (first.graph_launch != 0 && first.graph_launch == second.graph_launch) {
    cure = "add a dependency between the two nodes of the graph.";
  } else if (second.stream == Operation::no_stream) {
    cure = "wait for " + stream_of(first) + " before freeing, which waits only for the memory's own GPU.";
  } else {
    cure = "record an event on " + stream_of(first) + " after the first, and make " + stream_of(second) +
           " wait for it before the second.";
    if (first.graph_launch != 0 && second.graph_launch != 0) {
      cure += "\n    If they are commands of one CommandBuffer, make the second depend on the first.";
    }
    if (first.stream == Operation::null_stream || second.stream == Operation::null_stream) {
      cure += "\n    The null stream is not ordered with non-blocking streams or with those of other GPUs.";
    }
  }
  return cure + advise_declaring(earlier, later);
}

std::string size_of(const std::array<unsigned, 3>& size) {
  return std::to_string(size[0]) +
         (size[1] * size[2] != 1 ? " x " + std::to_string(size[1]) + " x " + std::to_string(size[2]) : "");
}

void print(const std::string& report, const std::string& cure) {
  say("finding: " + report + "\n  What to do: " + cure);
  ++tally().findings;
}

std::string cure_for_freed(const Operation& use) {
  if (use.graph_launch != 0) {
    return "a graph keeps the addresses that it was made with. Keep the memory, or update the graph.";
  }
  return use.kind == Work::Kind::nothing ? "free it only once."
                                         : "free the memory only after its last use has been submitted.";
}

}  // namespace

bool Findings::suppressed(const Operation& operation) const {
  return std::any_of(suppressions_.begin(), suppressions_.end(), [&](const std::string& pattern) {
    return (operation.kernel != nullptr && operation.kernel->is(pattern)) ||
           passes_through(*operation.site, pattern);
  });
}

bool Findings::is_news(Kind kind, const Operation& one, const Operation& other) {
  if (!met_.emplace(kind, Identity{one.kind, one.kernel, one.site},
                    Identity{other.kind, other.kernel, other.site})
           .second ||
      suppressed(one) || suppressed(other)) {
    return false;
  }
  std::vector<std::string> first = signature_of(one);
  std::vector<std::string> second = signature_of(other);
  // A function that holds both is one mistake, whoever calls it.
  while (first != second && first.size() > 1 && second.size() > 1 && first.back() == second.back()) {
    first.pop_back();
    second.pop_back();
  }
  return printed_.emplace(kind, std::min(first, second), std::max(first, second)).second;
}

void Findings::race(const Use& earlier, const Use& later, const Allocation& allocation,
                    std::uintptr_t address) {
  if (is_news(Kind::race, earlier.operation, later.operation)) {
    const Life& owner = allocation.owner_at(address);
    const bool is_reused = &owner != &allocation.life && earlier.operation.tick < owner.made.tick;
    print("race: nothing orders these two uses of the same memory" + describe(earlier) + describe(later) +
              describe(allocation, owner, address),
          cure_for_race(earlier, later, is_reused));
  }
}

void Findings::use_after_free(const Use& use, const Allocation& allocation, const Life& freed,
                              std::uintptr_t address) {
  if (is_news(Kind::use_after_free, use.operation, *freed.freed)) {
    print("use of freed memory" + describe(use) + "\n  after it was freed by " +
              (&freed == &allocation.life ? freed.freed->call : "its pool") + stack_of(*freed.freed) +
              describe(allocation, freed, address),
          cure_for_freed(use.operation) + advise_if_unused(use));
  }
}

void Findings::new_owner(const Use& use, const Allocation& allocation, const Life& former,
                         std::uintptr_t address) {
  if (is_news(Kind::new_owner, use.operation, former.made)) {
    print("a graph is replayed into memory that has a new owner" + describe(use) +
              describe(allocation, allocation.owner_at(address), address) +
              "\n  the graph was made for another that lay there, and that has been freed" +
              stack_of(former.made),
          "keep that memory for as long as the graph, or record or update the graph again.\n    If the new "
          "owner is meant, declare it in a cache's key, rebind a command buffer, or call "
          "streamguard_check_meant.");
  }
}

void Findings::wrong_gpu(const Use& use, const Allocation& allocation, std::uintptr_t address) {
  if (is_news(Kind::wrong_gpu, use.operation, use.operation)) {
    const std::string home = std::to_string(allocation.gpu);
    const std::string user = std::to_string(use.operation.gpu);
    print("a kernel uses the memory of another GPU without peer access" + describe(use) +
              describe(allocation, allocation.owner_at(address), address),
          "launch on a stream of GPU " + home + ", allocate on GPU " + user +
              ", or call hipDeviceEnablePeerAccess(" + home + ", 0) there." + advise_if_unused(use));
  }
}

void Findings::left_out(const Operation& work, bool was_capturing, const Operation& capture) {
  if (!is_news(Kind::left_out, work, capture)) {
    return;
  }
  const std::string both = describe(work, " ran at once, and will be missing from each replay") +
                           "\n  during the capture that began with" + describe(capture);
  if (was_capturing) {
    print("a capture leaves out a call" + both,
          std::string{"this HIP does not capture "} + work.call +
              ". Make the call between graphs, as an eager step,\n    or use one that is captured, such as "
              "hipMemcpyAsync for a copy.");
  } else {
    print("a capturing thread sends work to a stream that is not capturing" + both,
          "queue it on the capturing stream. A library's handle needs that stream too, as by "
          "rocblas_set_stream.\n    If it is to run only once, do it before the capture or in a StreamLocal, "
          "or turn to the relaxed mode\n    during the capture, with hipThreadExchangeStreamCaptureMode.");
  }
}

void Findings::resized(const Operation& captured, const std::array<unsigned, 3>& asked,
                       const Operation& replayed, const std::array<unsigned, 3>& got) {
  if (is_news(Kind::resized, captured, replayed)) {
    print("a capture has changed a launch" + describe(replayed, " runs " + size_of(got) + " threads") +
              "\n  but " + captured.call + " asked for " + size_of(asked) + stack_of(captured),
          "this graph has lost the partial last block. Launch whole blocks, or keep this launch out of "
          "graphs.");
  }
}

}  // namespace vgpu::check
