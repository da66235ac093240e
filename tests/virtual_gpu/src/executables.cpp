// Loading code objects. Their machine code is never run, so only the kernels' descriptions are kept.
#include <exception>
#include <map>
#include <string_view>

#include "common.hpp"
#include "kernels.hpp"
#include "metadata.hpp"

namespace vgpu {
namespace {

/// By the symbol of each kernel's descriptor.
using Executable = std::map<std::string, const Kernel*>;

}  // namespace

extern "C" {

hsa_status_t hsa_code_object_reader_create_from_memory(const void* code_object, size_t size,
                                                       hsa_code_object_reader_t* code_object_reader) {
  code_object_reader->handle = to_handle(new std::string_view{static_cast<const char*>(code_object), size});
  return ok;
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t code_object_reader) {
  delete from_handle<std::string_view>(code_object_reader.handle);
  return ok;
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t /*profile*/, hsa_default_float_rounding_mode_t /*mode*/,
                                       const char* /*options*/, hsa_executable_t* executable) {
  executable->handle = to_handle(new Executable);
  return ok;
}

hsa_status_t hsa_executable_destroy(hsa_executable_t executable) {
  delete from_handle<Executable>(executable.handle);
  return ok;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t executable, hsa_agent_t /*agent*/,
                                                   hsa_code_object_reader_t code_object_reader,
                                                   const char* /*options*/,
                                                   hsa_loaded_code_object_t* loaded_code_object) {
  try {
    for (const KernelInfo& info : read_kernels(*from_handle<std::string_view>(code_object_reader.handle))) {
      (*from_handle<Executable>(executable.handle))[info.symbol + ".kd"] = &Kernel::get(info);
    }
  } catch (const std::exception& error) {
    say(std::string{"error: cannot load a code object: "} + error.what());
    return HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
  }
  if (loaded_code_object != nullptr) {
    loaded_code_object->handle = executable.handle;
  }
  return ok;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t /*executable*/, const char* /*options*/) { return ok; }

// HIP iterates only to find device variables, and a virtual GPU has none.
hsa_status_t hsa_executable_iterate_symbols(hsa_executable_t /*executable*/,
                                            hsa_status_t (* /*callback*/)(hsa_executable_t,
                                                                          hsa_executable_symbol_t, void*),
                                            void* /*data*/) {
  return ok;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t executable, const char* symbol_name,
                                               const hsa_agent_t* /*agent*/,
                                               hsa_executable_symbol_t* symbol) {
  const Executable& kernels = *from_handle<Executable>(executable.handle);
  const auto found = kernels.find(symbol_name);
  if (found == kernels.end()) {
    return unsupported(std::string{"symbols other than kernels, such as "} + symbol_name);
  }
  symbol->handle = to_handle(found->second);
  return ok;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t executable_symbol,
                                            hsa_executable_symbol_info_t attribute, void* value) {
  switch (attribute) {
    case HSA_EXECUTABLE_SYMBOL_INFO_TYPE:
      return answer(value, HSA_SYMBOL_KIND_KERNEL);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT:
      return answer(value, executable_symbol.handle);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK:
      return answer(value, false);
    default:
      return unsupported("symbol attribute " + std::to_string(attribute));
  }
}

}  // extern "C"
}  // namespace vgpu
