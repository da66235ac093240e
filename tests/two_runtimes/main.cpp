// Runs with every GPU hidden.
#include <cstdio>
#include <string>

#include "halves.hpp"

namespace {

bool names_the_cause(const streamguard::Status& status, const char* vendor_error) {
  std::puts(status.message().c_str());
  const bool no_gpu =
      status.code() == streamguard::Errc::unavailable || status.code() == streamguard::Errc::no_such_device;
  return no_gpu && status.message().find(vendor_error) != std::string::npos;
}

}  // namespace

int main() {
  const bool hip = names_the_cause(create_hip_stream(), "hipError");
  const bool cuda = names_the_cause(create_cuda_stream(), "cudaError");
  return hip && cuda ? 0 : 1;
}
