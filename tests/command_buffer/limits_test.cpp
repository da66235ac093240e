// The largest buffers, and how costs grow on the way there.
#include <pthread.h>
#include <exception>

#include "command_buffer/helpers.hpp"
#include "support/allocations.hpp"

namespace test::commands {

namespace {

/// Runs `work` on a thread with the stack of a frugal thread pool.
void on_small_stack(const std::function<void()>& work) {
  struct Job {
    const std::function<void()>& work;
    std::exception_ptr thrown;
  } job{work, nullptr};
  const auto run = [](void* argument) -> void* {
    auto& self = *static_cast<Job*>(argument);
    try {
      self.work();
    } catch (...) {
      self.thrown = std::current_exception();
    }
    return nullptr;
  };
#if defined(__SANITIZE_THREAD__)
  constexpr std::size_t stack_bytes = std::size_t{2} << 20U;  // TSan keeps its own state there.
#else
  constexpr std::size_t stack_bytes = std::size_t{256} << 10U;
#endif
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, stack_bytes) == 0);
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &attributes, run, &job) == 0);
  pthread_attr_destroy(&attributes);
  pthread_join(thread, nullptr);
  if (job.thrown) std::rethrow_exception(job.thrown);
}

sg::Command add_chain(sg::CommandBuffer& buffer, const sg::Kernel& kernel, std::size_t length) {
  auto last = must(buffer.add_kernel(kernel));
  for (std::size_t i = 1; i < length; ++i) last = must(buffer.add_kernel(kernel, {last}));
  return last;
}

struct Cost {
  std::size_t allocations;
  std::size_t calls;
};

/// Of building, labelling, nesting, finalizing, drawing and updating a ladder of `count` commands.
Cost cost_of(std::size_t count) {
  Rig rig;
  const tap::Log log;
  const Allocations allocations;
  auto child = nested_buffer();
  std::vector<sg::Command> all;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t earlier = std::min<std::size_t>(i, 2);
    all.push_back(must(child.add_kernel(adding(rig.x, 1), {all.data() + i - earlier, earlier})));
    must(child.set_label(all.back(), "a label that is too long to be stored inline"));
  }
  must(child.finalize());
  const auto nested = must(rig.buffer.add_nested(child));
  must(rig.buffer.finalize());
  static_cast<void>(child.to_dot());
  must(child.begin_update());
  for (const sg::Command command : all) must(child.update_kernel(command, adding(rig.x, 2)));
  must(child.finalize());
  must(rig.buffer.begin_update());
  must(rig.buffer.update_nested(nested, child));
  must(rig.buffer.finalize());
  const std::size_t allocated = allocations.count();
  return {allocated, log.total()};
}

}  // namespace

GPU_TEST(
    "The longest chain is built, run, updated and destroyed on a small stack, and takes no more commands",
    "[load]") {
  constexpr std::size_t most = sg::CommandBuffer::max_commands;
  Rig rig;
  sg::Status one_more;
  on_small_stack([&] {
    const auto last = add_chain(rig.buffer, adding(rig.x, 1), most);
    one_more = rig.buffer.add_empty().error();
    must(rig.buffer.finalize());
    must(rig.buffer.begin_update());
    must(rig.buffer.update_kernel(last, adding(rig.y, 1)));
    rig.run();
    must(rig.buffer.close());
  });
  CHECK(one_more.code() == Errc::limit_exceeded);
  CHECK(rig.xyz() == Ints{most - 1, 1, 0});
}

GPU_TEST("Long paths beside a branch run on a small stack") {
  for (const int length : {120, 250, 500, 1000, 2000}) {
    Rig rig;
    on_small_stack([&] {
      add_chain(rig.buffer, adding(rig.x, 1), static_cast<std::size_t>(length));
      must(rig.buffer.add_kernel(adding(rig.y, 1), {rig.buffer.commands().front()}));
      rig.run();
      must(rig.buffer.close());
    });
    CHECK(rig.xyz() == Ints{length, 1, 0});
  }
}

GPU_TEST("Thousands of branches that join become a chain on HIP, whose scheduler is quadratic in them") {
  const Buffer<int> cells{0, 2000};
  Rig rig;
  for (int& cell : cells) must(rig.buffer.add_kernel(adding(&cell, 1)));
  must(rig.buffer.add_kernel({sum_predecessors, {}, rig.x, &cells[0], &cells[1], &cells[1998], &cells[1999]},
                             rig.buffer.commands()));
  const tap::Log log;
  CHECK(rig.run() == 5);
  CHECK(std::count(cells.begin(), cells.end(), 1) == 2000);
  CHECK(instantiated(log).is_chain == !is_cuda);
}

GPU_TEST("Nested commands count toward the limit") {
  auto half = nested_buffer();
  for (std::size_t i = 1; i < sg::CommandBuffer::max_commands / 2; ++i) must(half.add_empty());
  auto whole = nested_buffer();
  must(whole.add_nested(half));
  must(whole.add_nested(half));
  CHECK(code(whole.add_nested(nested_buffer())) == Errc::limit_exceeded);
  CHECK(code(whole.add_trace(launching({}), {}, allow_empty)) == Errc::limit_exceeded);
  CHECK(code(nested_buffer().add_nested(whole)) == Errc::limit_exceeded);
  CHECK(whole.size() == 2);
}

GPU_TEST("Buffers nest to the greatest depth and no deeper") {
  Rig rig;
  auto inner = nested_buffer();
  must(inner.add_kernel(adding(rig.x, 1)));
  const auto wrap = [&] {
    auto outer = nested_buffer();
    must(outer.add_kernel(adding(rig.x, 1), {must(outer.add_nested(inner))}));
    inner = std::move(outer);
  };
  for (std::size_t depth = 1; depth < sg::CommandBuffer::max_depth; ++depth) wrap();
  must(rig.buffer.add_nested(inner));
  wrap();
  CHECK(code(rig.buffer.add_nested(inner)) == Errc::limit_exceeded);
  CHECK(rig.run() == int{sg::CommandBuffer::max_depth});
}

GPU_TEST("Allocations and runtime calls grow linearly from 2,000 to 20,000 commands", "[load]") {
  const Cost small = cost_of(2'000);
  const Cost large = cost_of(20'000);
  CHECK(small.allocations >= 2'000);
  CHECK(small.calls >= 2'000);
  CHECK(large.allocations <= small.allocations * 101 / 10);
  CHECK(large.calls <= small.calls * 101 / 10);
}

}  // namespace test::commands
