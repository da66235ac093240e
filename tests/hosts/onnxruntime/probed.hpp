// The plugins' side of the Probe.
#pragma once

#include <streamguard/hosts/onnxruntime_declarations.hpp>

#if defined(STREAMGUARD_TEST_CUDA)
#include <streamguard/cuda.hpp>
using Vendor = streamguard::Cuda;
#else
#include <streamguard/hip.hpp>
using Vendor = streamguard::Hip;
#endif

// After the library's header, which includes the C API that this wraps.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include "kernels.hpp"
#include "probe.hpp"

namespace sg = streamguard;
namespace ort = streamguard::ort;

extern test::Probe* probe;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

inline void find_probe(const char* registered_name) {
  probe = reinterpret_cast<test::Probe*>(std::stoull(registered_name));
}

inline void reach(const char* place) {
  if (probe->reached) probe->reached(place);
}

struct Probed : Vendor {
  static void report(const sg::Status& status) noexcept { probe->reports.push_back(status.message()); }
};

using Stream = sg::BorrowedStream<Probed>;
