// Hardware queues: rings of packets, each run in order by a thread of its own.
#pragma once

namespace vgpu {

long count_queues();
long count_own_packets();

}  // namespace vgpu
