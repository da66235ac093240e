#include "kernels.hpp"

#include <map>

namespace capabilities {
namespace {

std::map<const void*, hipFunction_t> functions;

template <auto Body>
void load(hipModule_t module, const char* name) {
  raw(hipModuleGetFunction(&functions[reinterpret_cast<const void*>(Body)], module, name));
  static const vgpu::detail::Twin twin = vgpu::detail::TwinOf<Body>::describe(name, name, __FILE__);
  if (const auto* virtual_gpus = vgpu::detail::api()) virtual_gpus->add_twin(&twin);
}

}  // namespace

void load_kernels(const std::string& code) {
  hipModule_t module = nullptr;
  raw(hipSetDevice(0));
  raw(hipModuleLoadData(&module, code.data()));
  load<kernel::set>(module, "set");
  load<kernel::add>(module, "add");
  load<kernel::multiply>(module, "multiply");
  load<kernel::sum_and_one>(module, "sum_and_one");
  load<kernel::fill_index>(module, "fill_index");
  load<kernel::step>(module, "step");
  load<kernel::wait_at_gate>(module, "wait_at_gate");
}

hipFunction_t function_of(const void* host_function) { return functions.at(host_function); }

}  // namespace capabilities
