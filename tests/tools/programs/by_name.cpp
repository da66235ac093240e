// Usage: by_name LIBRARY_OF_HIP
// Two unordered fills of one buffer, with functions that are looked up by name, as Python's ctypes does.
#include <dlfcn.h>

#include <cstddef>
#include <cstdlib>

namespace {

template <class... Arguments>
void call(void* library, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  if (function == nullptr || function(arguments...) != 0) std::abort();
}

}  // namespace

int main(int argc, char** argv) {
  void* const hip = argc == 2 ? dlopen(argv[1], RTLD_NOW) : nullptr;
  if (hip == nullptr || dlsym(hip, "hipNothing") != nullptr || dlerror() == nullptr) return 2;
  void* data = nullptr;
  call(hip, "hipMalloc", &data, std::size_t{4096});
  for (int value = 0; value < 2; ++value) {
    void* stream = nullptr;
    call(hip, "hipStreamCreateWithFlags", &stream, 1U);
    call(hip, "hipMemsetAsync", data, value, std::size_t{4096}, stream);
  }
  call(hip, "hipDeviceSynchronize");
}
