// Loading code objects. Their machine code is never run, so only the kernels' descriptions and the variables
// are kept.
#include <exception>
#include <map>
#include <mutex>
#include <string_view>

#include "agents.hpp"
#include "architecture.hpp"
#include "common.hpp"
#include "kernels.hpp"
#include "memory.hpp"
#include "metadata.hpp"
#include "missing_code.hpp"

namespace vgpu {
namespace {

struct Symbol {
  const Kernel* kernel = nullptr;  // null for a variable
  std::size_t bytes = 0;
  std::string initial;
  void* address = nullptr;  // allocated when HIP first asks for the variable
};

struct Executable {
  std::mutex mutex;
  int device = host;
  std::map<std::string, Symbol> symbols;  // a kernel goes by the name of its descriptor
};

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
  for (const auto& [name, symbol] : from_handle<Executable>(executable.handle)->symbols) {
    hsa_amd_memory_pool_free(symbol.address);
  }
  delete from_handle<Executable>(executable.handle);
  return ok;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t executable, hsa_agent_t agent,
                                                   hsa_code_object_reader_t code_object_reader,
                                                   const char* /*options*/,
                                                   hsa_loaded_code_object_t* loaded_code_object) {
  Executable& loaded = *from_handle<Executable>(executable.handle);
  const std::string_view image = *from_handle<std::string_view>(code_object_reader.handle);
  end_if_placeholder(image);
  loaded.device = device_of(agent);
  if (observer != nullptr) {
    observer->loading_code(std::string{architecture().processor.name});
  }
  try {
    for (const KernelInfo& info : read_kernels(image, observer != nullptr)) {
      loaded.symbols[info.descriptor].kernel = &Kernel::get(info);
    }
    for (const VariableInfo& info : read_variables(image)) {
      loaded.symbols.try_emplace(info.symbol,
                                 Symbol{nullptr, info.bytes, std::string{info.initial}, nullptr});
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

// That is for machine code to link against.
hsa_status_t hsa_executable_agent_global_variable_define(hsa_executable_t /*executable*/,
                                                         hsa_agent_t /*agent*/, const char* /*variable_name*/,
                                                         void* /*address*/) {
  return ok;
}

// HIP 5 iterates only to add up the sizes of variables.
hsa_status_t hsa_executable_iterate_symbols(hsa_executable_t /*executable*/,
                                            hsa_status_t (* /*callback*/)(hsa_executable_t,
                                                                          hsa_executable_symbol_t, void*),
                                            void* /*data*/) {
  return ok;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t executable, const char* symbol_name,
                                               const hsa_agent_t* /*agent*/,
                                               hsa_executable_symbol_t* symbol) {
  Executable& loaded = *from_handle<Executable>(executable.handle);
  const std::lock_guard lock{loaded.mutex};
  const auto entry = loaded.symbols.find(symbol_name);
  // HIP asks only for kernels that it has found described, and would launch this one whatever the answer.
  if (matches("*.kd", symbol_name) && (entry == loaded.symbols.end() || entry->second.kernel == nullptr)) {
    fatal(std::string{"kernel "} + symbol_name + " was not found in the metadata notes of its code object");
  }
  if (entry == loaded.symbols.end()) {
    return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
  }
  Symbol& found = entry->second;
  if (found.kernel == nullptr && found.address == nullptr && found.bytes != 0) {
    found.address = allocate(loaded.device, found.bytes);
    if (found.address == nullptr) {
      return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    }
    std::memset(found.address, 0, found.bytes);
    found.initial.copy(static_cast<char*>(found.address), found.bytes);
  }
  symbol->handle = to_handle(&found);
  return ok;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t executable_symbol,
                                            hsa_executable_symbol_info_t attribute, void* value) {
  const Symbol& symbol = *from_handle<Symbol>(executable_symbol.handle);
  switch (attribute) {
    case HSA_EXECUTABLE_SYMBOL_INFO_TYPE:
      return answer(value, symbol.kernel != nullptr ? HSA_SYMBOL_KIND_KERNEL : HSA_SYMBOL_KIND_VARIABLE);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS:
      return answer(value, to_handle(symbol.address));
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE:
      return answer(value, static_cast<std::uint32_t>(symbol.bytes));
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT:
      return answer(value, to_handle(symbol.kernel));
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK:
      return answer(value, false);
    default:
      return unsupported("symbol attribute " + std::to_string(attribute));
  }
}

}  // extern "C"
}  // namespace vgpu
