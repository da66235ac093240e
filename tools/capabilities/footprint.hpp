// What a node whose order is checked leaves behind. Kernels use this file too, so it includes nothing.
#pragma once

namespace capabilities {

struct Footprint {
  unsigned slow;  ///< Set by the host, so that a node which fails to wait for this one is likely to show.
  unsigned runs;
  unsigned salt;
  unsigned began;  ///< By a clock that ticks whenever a node begins or ends.
  unsigned ended;
};

}  // namespace capabilities
