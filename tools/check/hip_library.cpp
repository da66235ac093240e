#include "hip_library.hpp"

#include <sstream>
#include <tuple>

#include "hip_module.hpp"

namespace vgpu::check {
namespace {

constexpr Error not_supported = 801;

Word word(const void* pointer) { return reinterpret_cast<Word>(pointer); }

}  // namespace

Error invoke(void* function, const Words& words) {
  const auto call = [function](auto... each) {
    return reinterpret_cast<Error (*)(decltype(each)...)>(function)(each...);
  };
  return function != nullptr ? std::apply(call, words) : not_supported;
}

int current_device() {
  static void* const function = find_in_hip("hipGetDevice");
  int device = 0;
  invoke(function, {word(&device)});
  return device;
}

bool is_capturing(StreamName stream) {
  static void* const function = find_in_hip("hipStreamIsCapturing");
  int status = 0;
  return stream.handle > StreamName::legacy && invoke(function, {stream.handle, word(&status)}) == success &&
         status != 0;
}

const char* symbol_of(Word module_function) {
  static void* const function = find_in_hip("hipKernelNameRef");
  return reinterpret_cast<const char* (*)(Word)>(function)(module_function);
}

PciAddress pci_address_of(int device) {
  std::array<char, 32> text{};
  invoke(find_in_hip("hipDeviceGetPCIBusId"), {word(text.data()), text.size(), static_cast<Word>(device)});
  PciAddress address{};
  char colon = 0;
  std::istringstream{text.data()} >> std::hex >> address.domain >> colon >> address.bus;
  return address;
}

}  // namespace vgpu::check
