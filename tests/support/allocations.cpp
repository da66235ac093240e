#include "support/allocations.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <new>

#include "tap/tap.hpp"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TEST_SANITIZER_OWNS_HEAP
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define TEST_SANITIZER_OWNS_HEAP
#endif
#endif

namespace {

struct Counter {
  bool wanted = false;
  std::size_t total = 0;
  int* until_fault = nullptr;
};

Counter& counter() noexcept {
  thread_local Counter instance;
  return instance;
}

void count_one() noexcept {
  if (counter().wanted && !tap::inside_call()) {
    ++counter().total;
  }
}

/// The tap does not see every call into the runtime, so the caller's address has the last word.
bool is_ours(const void* caller) noexcept {
  Dl_info theirs{};
  Dl_info ours{};
  return dladdr(caller, &theirs) != 0 && dladdr(reinterpret_cast<void*>(&count_one), &ours) != 0 &&
         (theirs.dli_fbase == ours.dli_fbase || std::strstr(theirs.dli_fname, "libstdc++") != nullptr);
}

void throw_if_due(const void* caller) {
  int* const left = counter().until_fault;
  if (left == nullptr || *left == 0 || tap::inside_call() || (*left == 1 && !is_ours(caller))) return;
  if (--*left == 0) throw std::bad_alloc{};
}

}  // namespace

#if defined(TEST_SANITIZER_OWNS_HEAP)

// Replacing operator new would switch off the sanitizer's checks of new against delete.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the name is the sanitizers'
extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void*, std::size_t),
                                                         void (*on_free)(const volatile void*));

namespace {
[[maybe_unused]] const int hooks = __sanitizer_install_malloc_and_free_hooks(
    [](const volatile void*, std::size_t) { count_one(); }, [](const volatile void*) {});
}  // namespace

// The linker's --wrap sends the program's own calls of operator new here.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the names are the linker's
extern "C" void* __real__Znwm(std::size_t bytes);
extern "C" void* __wrap__Znwm(std::size_t bytes) {
  throw_if_due(__builtin_return_address(0));
  return __real__Znwm(bytes);
}

// Clang's TSan calls no hook for the aligned form, and the other sanitizers do. Either way it counts once.
extern "C" void* __real__ZnwmSt11align_val_t(std::size_t bytes, std::align_val_t alignment);
extern "C" void* __wrap__ZnwmSt11align_val_t(std::size_t bytes, std::align_val_t alignment) {
  const std::size_t before = counter().total;
  void* const memory = __real__ZnwmSt11align_val_t(bytes, alignment);
  if (counter().total == before) count_one();
  return memory;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#else

// The array and nothrow forms call these.
// NOLINTBEGIN(cppcoreguidelines-no-malloc,cppcoreguidelines-owning-memory)
void* operator new(std::size_t bytes) {
  throw_if_due(__builtin_return_address(0));
  count_one();
  if (void* memory = std::malloc(bytes != 0 ? bytes : 1)) {
    return memory;
  }
  throw std::bad_alloc{};
}

void* operator new(std::size_t bytes, std::align_val_t alignment) {
  throw_if_due(__builtin_return_address(0));
  count_one();
  const auto asked = static_cast<std::size_t>(alignment);
  void* memory = nullptr;
  if (posix_memalign(&memory, asked > sizeof(void*) ? asked : sizeof(void*), bytes != 0 ? bytes : 1) == 0) {
    return memory;
  }
  throw std::bad_alloc{};
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}
// NOLINTEND(cppcoreguidelines-no-malloc,cppcoreguidelines-owning-memory)

#endif

namespace test {

Allocations::Allocations() : start_{counter().total} { counter().wanted = true; }

std::size_t Allocations::count() const { return counter().total - start_; }

AllocationFault::AllocationFault(int n) : left_{n} { counter().until_fault = &left_; }

AllocationFault::~AllocationFault() { counter().until_fault = nullptr; }

}  // namespace test
