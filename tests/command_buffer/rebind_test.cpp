// Buffers that move: what follows by itself, and what has to be declared and restated.
#include <memory>

#include "command_buffer/helpers.hpp"
#include "support/allocations.hpp"

namespace test::commands {
namespace {

/// A Rig with three places for a buffer of 8 ints, side by side.
struct Moving : Rig {
  using Rig::Rig;

  static constexpr std::size_t bytes = 8 * sizeof(int);
  Buffer<int> places{0, 24};
  int* const a = &places[0];
  int* const b = &places[8];
  int* const c = &places[16];

  /// Finalizes if need be, and begins an update with a move.
  void move(int* now, int* before) {
    if (buffer.state() == sg::CommandBufferState::create) must(buffer.finalize());
    must(buffer.begin_update());
    must(buffer.rebind(now, before, bytes));
  }

  /// Runs the buffer on zeroes, and gives the first int of each place.
  Ints firsts() {
    std::fill(places.begin(), places.end(), 0);
    run();
    return {*a, *b, *c};
  }
};

/// The forms in which a kernel hides a pointer.
enum class Hidden { packed, sized, unsized, in_struct };

sg::Kernel hiding(Hidden form, int* const& p, const int& by) {
  const void* const addresses[] = {&p, &by};
  const std::size_t sizes[] = {sizeof(int*), sizeof by};
  if (form == Hidden::packed) return adding_from_module(p, by);
  if (form == Hidden::in_struct) return {add_in_struct, {}, Arrays{p, p + by, p}};
  return sg::Kernel::from_arguments(reinterpret_cast<const void*>(add), {}, addresses, 2,
                                    form == Hidden::sized ? sizes : nullptr);
}

}  // namespace

GPU_TEST("A rebind moves copies, fills, pointers and predicates at any depth, and keeps offsets") {
  for (const auto& way : each_way()) {
    Moving rig{way};
    int* const a = rig.a;
    auto* const flag = reinterpret_cast<bool*>(a + 7);
    auto inner = chain_of({adding(a + 2, 1)});
    must(inner.add_copy(a + 3, a + 2, sizeof(int), inner.commands()));
    auto body = nested_buffer();
    must(body.add_repeat(2, inner));
    const auto first = chain_of({setting(a + 4, -1)});
    const auto second = chain_of({setting(a + 4, 9)});
    const auto filled = must(rig.buffer.add_memset(a, 1U, 2));
    const auto loop = must(rig.buffer.add_while(flag, chain_of({{count_below, {}, a + 6, flag, 3}}), body));
    must(rig.buffer.add_case(a + 1, {&first, &second}, {filled}));
    must(rig.buffer.add_nested(chain_of({{add_arrays, {}, a + 3, a, a + 5}, adding(rig.x, 1)}),
                               {filled, loop}));
    int* before = a;
    for (const std::ptrdiff_t place : {2, 1, 0}) {
      rig.move(a + 8 * place, std::exchange(before, a + 8 * place));
      rig.firsts();
      Ints expected(24);
      std::copy_n(Ints{1, 1, 6, 6, 9, 7, 4, 0}.begin(), 8, expected.begin() + 8 * place);
      CHECK(Ints(rig.places.begin(), rig.places.end()) == expected);
    }
    CHECK(*rig.x == 3);
  }
}

GPU_TEST("A rebind takes no scalar for a pointer, and leaves the bytes on either side of its range") {
  Moving rig;
  const Buffer<MixedArguments> echo{0};
  const auto scalar = reinterpret_cast<std::uintptr_t>(rig.b);
  must(rig.buffer.add_kernel({echo_arguments, {}, 'c', echo.data(), 1, 0.5, {}, 2, scalar}));
  for (int* const p : {rig.b - 1, rig.b, rig.b + 7, rig.c}) must(rig.buffer.add_kernel(adding(p, 1)));
  must(rig.buffer.add_memset(rig.c + 1, 1U, 1));
  rig.move(rig.x, rig.b);
  rig.run();
  CHECK(echo[0].u == scalar);
  CHECK(Ints{rig.b[-1], rig.b[0], rig.b[7], rig.c[0], rig.c[1], rig.x[0], rig.x[7]} ==
        Ints{1, 0, 0, 1, 1, 1, 1});
}

GPU_TEST("Rebinds apply in turn, a list applies at once, and a cancelled one is forgotten") {
  Moving rig;
  auto& buffer = rig.buffer;
  const auto one = must(buffer.add_kernel(setting(rig.a, 1)));
  must(buffer.add_copy(rig.b + 1, rig.a, sizeof(int), {one, must(buffer.add_memset(rig.b, 2U, 1))}));
  rig.move(rig.c, rig.a);
  must(buffer.cancel_update());
  CHECK(rig.firsts() == Ints{1, 2, 0});
  must(buffer.begin_update());
  must(buffer.rebind({{rig.b, rig.a, rig.bytes}, {rig.a, rig.b, rig.bytes}, {nullptr, nullptr, 0}}));
  CHECK((rig.firsts() == Ints{2, 1, 0} && rig.a[1] == 1));
  rig.move(rig.c, rig.b);
  must(buffer.rebind(rig.b, rig.a, rig.bytes));
  must(buffer.rebind(rig.a, rig.c, rig.bytes));
  CHECK((rig.firsts() == Ints{1, 2, 0} && rig.b[1] == 1));
  // It finds a command that an update has brought into the range.
  must(buffer.begin_update());
  must(buffer.update_kernel(one, setting(rig.x, 1)));
  must(buffer.rebind(rig.c, rig.x, sizeof(int)));
  CHECK(rig.firsts() == Ints{0, 2, 1});
}

GPU_TEST("A rebind that cannot be right fails the whole update") {
  Moving rig;
  auto& buffer = rig.buffer;
  must(buffer.add_kernel(setting(rig.a, 1)));
  must(buffer.add_memset(rig.a + 6, 2U, 2));
  must(buffer.add_copy(rig.c + 4, rig.a + 2, 8));
  CHECK(code(buffer.rebind(rig.b, rig.a, 4)) == Errc::invalid_state);
  must(buffer.finalize());
  const std::pair<std::vector<sg::BufferMove>, const char*> wrong[] = {
      {{{rig.b, rig.a, 28}}, "command 1 (memset): it uses 8 bytes"},
      {{{nullptr, rig.a, 4}}, "null"},
      {{{rig.b, rig.a, SIZE_MAX}}, "too many"},
      {{{rig.b, rig.a, 8}, {rig.c, rig.a + 1, 4}}, "twice"},
      {{{rig.a + 3, rig.c + 4, 8}}, "overlap"},
      {{{reinterpret_cast<char*>(rig.b) + 1, rig.a + 6, 8}}, "command 1 (memset)"},
  };
  for (const auto& [moves, text] : wrong) {
    rig.move(rig.b, rig.x);
    static_cast<void>(buffer.rebind(moves));
    CHECK(naming(buffer.finalize(), text) == Errc::invalid_argument);
    CHECK(rig.firsts() == Ints{1, 0, 0});
  }
}

GPU_TEST("A kernel that hides a declared buffer must be restated with its new place") {
  for (const Hidden form : {Hidden::packed, Hidden::sized, Hidden::unsized, Hidden::in_struct}) {
    CAPTURE(form);
    Moving rig;
    auto& buffer = rig.buffer;
    const auto kernel = must(buffer.add_kernel(hiding(form, rig.a, 1)));
    must(buffer.declare_buffers(kernel, {{rig.a, rig.bytes}}));
    const auto touched = [&] {
      std::fill(rig.places.begin(), rig.places.end(), 1);
      rig.run();
      return Ints{*rig.a - 1, *rig.b - 1, *rig.c - 1};
    };
    rig.move(rig.b, rig.a);
    CHECK(naming(buffer.finalize(), "command 0 (kernel): it still uses") == Errc::incompatible);
    // HIP does not tell the sizes of arguments, so there the library cannot read them.
    for (const int by : form != Hidden::unsized || is_cuda ? Ints{1, 2} : Ints{}) {
      rig.move(rig.b, rig.a);
      must(buffer.update_kernel(kernel, hiding(form, rig.a, by)));
      CHECK(code(buffer.finalize()) == Errc::incompatible);
    }
    CHECK(touched() == Ints{1, 0, 0});
    rig.move(rig.b, rig.a);
    must(buffer.update_kernel(kernel, hiding(form, rig.b, 1)));
    CHECK(touched() == Ints{0, 1, 0});
    // The declaration has moved along.
    rig.move(rig.c, rig.a);
    must(buffer.finalize());
    rig.move(rig.c, rig.b);
    CHECK(code(buffer.finalize()) == Errc::incompatible);
  }
}

GPU_TEST("A rebind refuses a hidden address by its command, though nothing declares it") {
  for (const Hidden form : {Hidden::packed, Hidden::sized, Hidden::unsized, Hidden::in_struct}) {
    for (const bool traced : {false, true}) {
      CAPTURE(form, traced);
      Moving rig;
      auto& buffer = rig.buffer;
      must(buffer.add_kernel(setting(rig.x, 1)));
      const auto command = must(traced ? buffer.add_trace(launching({hiding(form, rig.a + 2, 1)}))
                                       : buffer.add_kernel(hiding(form, rig.a + 2, 1)));
      rig.move(rig.c, rig.b);
      CHECK_OK(buffer.finalize());
      rig.move(rig.b, rig.a);
      CHECK(naming(buffer.finalize(), traced ? "command 1 (trace)" : "command 1 (kernel)") ==
            Errc::incompatible);
      rig.move(rig.b, rig.a);
      must(traced ? buffer.update_trace(command, launching({hiding(form, rig.b + 2, 1)}))
                  : buffer.update_kernel(command, hiding(form, rig.b + 2, 1)));
      std::fill(rig.places.begin(), rig.places.end(), 1);
      rig.run();
      CHECK((rig.a[2] == 1 && rig.b[2] == 2));
    }
  }
}

GPU_TEST("No later call of an update brings back an address that has moved") {
  Moving rig;
  auto& buffer = rig.buffer;
  const auto body = chain_of({adding(rig.a, 1)});
  const auto loop = must(buffer.add_repeat(1, body));
  const auto kernel = must(buffer.add_kernel(adding(rig.a + 1, 1)));
  rig.move(rig.b, rig.a);
  must(buffer.update_repeat(loop, 2, body));
  CHECK(naming(buffer.finalize(), "command 0") == Errc::incompatible);
  rig.move(rig.b, rig.a);
  must(buffer.update_kernel(kernel, adding(rig.a + 1, 2)));
  CHECK(naming(buffer.finalize(), "command 1") == Errc::incompatible);
  rig.move(rig.b, rig.a);
  must(buffer.rebind(rig.c, rig.b, rig.bytes));
  must(buffer.update_kernel(kernel, adding(rig.b + 1, 2)));
  CHECK(naming(buffer.finalize(), "command 1") == Errc::incompatible);
  CHECK(rig.firsts() == Ints{1, 0, 0});
  rig.move(rig.b, rig.a);
  must(buffer.update_repeat(loop, 2, chain_of({adding(rig.b, 1)})));
  CHECK(rig.firsts() == Ints{0, 2, 0});
}

GPU_TEST("Declared buffers may change places, and are checked inside a nested buffer") {
  Moving rig;
  auto& buffer = rig.buffer;
  const auto child = [&](int* from, int* to, int offset) {
    auto made = chain_of({{add_in_struct, {}, Arrays{from, from + offset, to}}});
    must(made.declare_buffers(made.commands()[0], {{from, rig.bytes}, {to, rig.bytes}}));
    return made;
  };
  const auto nested = must(buffer.add_nested(child(rig.a, rig.b, 0)));
  rig.move(rig.c, rig.a);
  must(buffer.update_nested(nested, child(rig.a, rig.b, 1)));
  CHECK(code(buffer.finalize()) == Errc::incompatible);
  for (const bool restated : {false, true}) {
    must(buffer.begin_update());
    must(buffer.rebind({{rig.b, rig.a, rig.bytes}, {rig.a, rig.b, rig.bytes}}));
    must(buffer.update_nested(nested, restated ? child(rig.b, rig.a, 0) : child(rig.a, rig.b, 0)));
    CHECK(buffer.finalize().ok() == restated);
  }
  *rig.b = 4;
  rig.run();
  CHECK(*rig.a == 8);
}

GPU_TEST("A typed kernel follows its declared buffer, and a callback is restated as it was") {
  Moving rig;
  auto& buffer = rig.buffer;
  int* current = rig.a;
  const auto doubling = [](void* data) { double_it(*static_cast<int**>(data)); };
  const auto kernel = must(buffer.add_kernel(adding(rig.a, 1)));
  const auto callback = must(buffer.add_host_callback(doubling, &current, {kernel}));
  for (const auto command : {kernel, callback}) must(buffer.declare_buffers(command, {{rig.a, rig.bytes}}));
  CHECK(code(buffer.declare_buffers(must(buffer.add_empty()), {})) == Errc::invalid_argument);
  CHECK(code(buffer.declare_buffers({}, {})) == Errc::foreign_command);
  rig.move(rig.b, rig.a);
  CHECK(naming(buffer.finalize(), "command 1 (host_callback)") == Errc::incompatible);
  rig.move(current = rig.b, rig.a);
  must(buffer.update_host_callback(callback, doubling, &current));
  CHECK(rig.firsts() == Ints{0, 2, 0});
}

GPU_TEST("A callback whose data has moved is stale, also after its child was restated without declarations") {
  Moving rig;
  auto& buffer = rig.buffer;
  const auto child = [&](int* data, bool declares) {
    auto made = must(sg::CommandBuffer::create(gpu0, {sg::CommandBufferMode::nested}));
    const auto callback = must(made.add_host_callback(double_it, data));
    if (declares) must(made.declare_buffers(callback, {{data, rig.bytes}}));
    return made;
  };
  const auto nested = must(buffer.add_nested(child(rig.a, true)));
  rig.move(rig.b, rig.a);
  must(buffer.update_nested(nested, child(rig.a, false)));
  CHECK(code(buffer.finalize()) == Errc::incompatible);
  rig.move(rig.b, rig.a);
  must(buffer.update_nested(nested, child(rig.b, false)));
  CHECK_OK(buffer.finalize());
  rig.move(rig.c, rig.b);
  CHECK(code(buffer.finalize()) == Errc::incompatible);
}

GPU_TEST("A kept trace does not come back once memory that its key leaves out has moved") {
  Moving rig;
  auto& buffer = rig.buffer;
  const auto filling = [](int* to) {
    return [to](sg::BorrowedStream stream) { return stream.fill(to, std::uint32_t{1}, 8); };
  };
  const auto trace = must(buffer.add_trace(sg::GraphKey{1}, filling(rig.a)));
  must(buffer.finalize());
  must(buffer.begin_update());
  must(buffer.update_trace(trace, sg::GraphKey{2}, filling(rig.c)));
  must(buffer.finalize());
  rig.move(rig.b, rig.a);
  must(buffer.update_trace(trace, sg::GraphKey{1}, filling(rig.b)));
  CHECK(rig.firsts() == Ints{0, 1, 0});
}

GPU_TEST("A trace is stale if a later row of one of its copies has moved") {
  Moving rig;
  const Staging to{2 * rig.bytes};
  must(rig.buffer.add_trace([&](sg::BorrowedStream stream) {
    return sg::check(
        GPU(Memcpy2DAsync)(to.get(), rig.bytes, rig.a, rig.bytes, 8, 2, GPU(MemcpyDefault), stream.get()));
  }));
  rig.move(rig.c, rig.b);
  CHECK(code(rig.buffer.finalize()) == Errc::incompatible);
}

GPU_TEST("A trace is stale if its key, its declaration or one of its fills names the moved buffer") {
  enum Known { by_key, by_declaration, by_fill };
  for (const Known known : {by_key, by_declaration, by_fill}) {
    CAPTURE(known);
    Moving rig;
    auto& buffer = rig.buffer;
    int* target = rig.a;
    int captures = 0;
    const Body body = [&](sg::Recording& recording) {
      ++captures;
      return known == by_fill ? recording.stream().fill(target, 1U, 1)
                              : setting(target, 1).launch(recording.stream());
    };
    const auto key = [&](int id) {
      return known == by_key ? sg::GraphKey{id}.buffer(target, 4) : sg::GraphKey{id};
    };
    const auto trace = must(buffer.add_trace(key(1), body));
    if (known == by_declaration) must(buffer.declare_buffers(trace, {{rig.a, 4}}));
    rig.move(rig.b, rig.a);
    CHECK(naming(buffer.finalize(), "command 0 (trace)") == Errc::incompatible);
    rig.move(rig.b, rig.a);
    must(buffer.update_trace(trace, key(2), body));
    CHECK(code(buffer.finalize()) == Errc::incompatible);  // It was captured with the old address again.
    rig.run();

    // No kept trace comes back with the old address.
    for (const int id : {1, 2}) {
      id == 1 ? rig.move(target = rig.c, rig.a) : must(buffer.begin_update());
      must(buffer.update_trace(trace, key(id), body));
      CHECK(rig.firsts() == Ints{0, 0, 1});
    }
    const int before = captures;
    rig.move(target = rig.a, rig.c);
    must(buffer.update_trace(trace, key(1), body));
    CHECK(rig.firsts() == Ints{1, 0, 0});
    CHECK(captures - before == (known == by_key ? 0 : 1));
  }
}

GPU_TEST("A rebind's calls and allocations depend on the commands that it touches") {
  const auto cost = [](int size) {
    Moving rig;
    std::vector<sg::Command> last;
    for (int i = 0; i < size; ++i)
      last = {must(rig.buffer.add_kernel(adding(i < 2 ? rig.a : rig.x, 1), last))};
    rig.move(rig.b, rig.a);
    must(rig.buffer.finalize());
    const tap::Log log;
    const Allocations allocations;
    rig.move(rig.c, rig.b);
    must(rig.buffer.finalize());
    std::vector<std::size_t> counts{allocations.count(), log.total(),
                                    log.count("GraphExecKernelNodeSetParams")};
    CHECK(rig.firsts() == Ints{0, 0, 2});
    return counts;
  };
  if (!must(sg::graph_capabilities()).kernel_updates) SKIP("every update is a rebuild");
  const auto few = cost(8);
  CHECK((cost(512) == few && few.back() == 2));
}

}  // namespace test::commands
