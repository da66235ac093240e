// Labels, descriptions and DOT output.
#include <string>

#include "command_buffer/helpers.hpp"

namespace test::commands {

GPU_TEST("A buffer describes and draws its commands as they were given, whatever the schedule") {
  Rig rig{sg::CommandSchedule::serial};
  auto child = nested_buffer();
  must(child.add_empty({must(child.add_empty())}));
  const auto fill = must(rig.buffer.add_memset(rig.x, std::uint32_t{1}, 1));
  const auto nested = must(rig.buffer.add_nested(child));
  const auto kernel = must(rig.buffer.add_kernel(adding(rig.x, 1), {nested, fill, nested}));
  must(rig.buffer.set_label(kernel, "first try"));
  CHECK(rig.run() == 2);
  must(rig.buffer.set_label(kernel, "bias"));

  CHECK(rig.buffer.commands() == std::vector{fill, nested, kernel});
  const sg::CommandInfo info = must(rig.buffer.describe(kernel));
  CHECK(info.kind == sg::CommandKind::kernel);
  CHECK(info.label == "bias");
  CHECK(info.dependencies == std::vector{fill, nested});
  CHECK(rig.buffer.to_dot() == R"(digraph streamguard {
  node [shape=box, style=rounded];
  n0 [label="memset"];
  n1 [label="nested"];
  n2 [label="bias\nkernel"];
  n0 -> n2;
  n1 -> n2;
}
)");
}

GPU_TEST("An error from the runtime names the command and its label") {
  Rig rig;
  auto child = nested_buffer();
  must(child.add_kernel(oversized(rig.x)));
  must(rig.buffer.add_empty());
  must(rig.buffer.set_label(must(rig.buffer.add_nested(child)), "attention"));
  const sg::Status status = rig.buffer.finalize();
  CHECK(status.native() != 0);
  CHECK_THAT(status.message(), ContainsSubstring(R"(command 1 (nested, "attention"))"));
  CHECK(rig.buffer.state() == sg::CommandBufferState::create);
}

GPU_TEST("A label stays text in DOT output and in errors") {
  using namespace std::string_literals;
  Rig rig;
  const auto command = must(rig.buffer.add_empty());
  must(rig.buffer.set_label(command, "a\"]; b\\N &lt; 100%s\n\0\xff é"s));
  CHECK_THAT(rig.buffer.to_dot(),
             ContainsSubstring(R"(n0 [label="a\"]; b\\N &amp;lt; 100%s\\x0a\\x00\\xff é\nempty"];)"));
  must(rig.buffer.finalize());
  must(rig.buffer.begin_update());
  CHECK_THAT(rig.buffer.update_copy(command, rig.y, rig.x, 4).message(),
             ContainsSubstring(R"(b\N &lt; 100%s\x0a\x00\xff é)"));
  CHECK_THAT(rig.buffer.finalize().message(), ContainsSubstring(R"(100%s\x0a\x00\xff é)"));
}

GPU_TEST("A label of more than 256 bytes is refused") {
  auto buffer = nested_buffer();
  const auto command = must(buffer.add_empty());
  must(buffer.set_label(command, std::string(256, 'a')));
  CHECK(code(buffer.set_label(command, std::string(257, 'b'))) == Errc::invalid_argument);
  CHECK(must(buffer.describe(command)).label == std::string(256, 'a'));
}

}  // namespace test::commands
