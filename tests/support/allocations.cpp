#include "support/allocations.hpp"

#include <cstdlib>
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

#else

// The array and nothrow forms call these.
// NOLINTBEGIN(cppcoreguidelines-no-malloc,cppcoreguidelines-owning-memory)
void* operator new(std::size_t bytes) {
  count_one();
  if (void* memory = std::malloc(bytes != 0 ? bytes : 1)) {
    return memory;
  }
  throw std::bad_alloc{};
}

void* operator new(std::size_t bytes, std::align_val_t alignment) {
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

}  // namespace test
