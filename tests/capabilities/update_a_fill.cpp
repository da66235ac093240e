// Prints the capabilities in effect, and what a fill writes after the library has changed its value from 1 to
// 2. The program is linked with a runtime that ignores updates, so the result is 2 only after a rebuild.
#include <cstdint>
#include <cstdio>

#include "streamguard/hip.hpp"
#include "support/buffer.hpp"

namespace sg = streamguard::hip;

int main() {
  const sg::DeviceId device{0};
  const test::Buffer<std::uint32_t> cell{0};
  const auto stream = sg::OwnedStream::create(device).value();
  auto buffer = sg::CommandBuffer::create(device).value();
  const auto run = [&] {
    buffer.finalize().or_abort();
    buffer.submit(stream).or_abort();
    stream.sync().or_abort();
  };
  const sg::Command fill = buffer.add_memset(cell.data(), std::uint32_t{1}, 1).value();
  run();
  buffer.begin_update().or_abort();
  buffer.update_memset(fill, cell.data(), std::uint32_t{2}, 1).or_abort();
  run();
  std::printf("in effect: %s\nfilled with %u\n", sg::graph_capabilities().value().to_string().c_str(),
              cell[0]);
}
