#pragma once

#if !defined(_WIN32)
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <cstddef>
#include <vector>

#include "streamguard/core/detail/scope_exit.hpp"
#include "streamguard/runtime/detail/hip_nodes.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// Finds the sizes of a kernel's arguments, which no call of HIP's tells. HIP copies exactly those bytes when
/// a node is added. So each argument is placed some way ahead of a page that was never touched, and the
/// operating system tells whether the copy has reached that page. The device must be current.
class HipArgumentSizes {
 public:
  /// Fails with `unsupported` if the sizes cannot be found.
  STREAMGUARD_COLD static Status find([[maybe_unused]] KernelCall call,
                                      [[maybe_unused]] std::vector<std::size_t>& sizes) {
#if defined(_WIN32)
    return untold();
#else
    const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    // The spare pages take the end of an argument that is too long, and the last of them is never read.
    const std::size_t pages = 2 * max_arguments + 64;
    void* const room = ::mmap(nullptr, pages * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) return no_host_memory();
    const ScopeExit unmap{[&] { ::munmap(room, pages * page); }};
    ::madvise(room, pages * page, MADV_NOHUGEPAGE);

    std::vector<std::size_t> less_one(max_arguments);  // Each round finds one bit of each size, less one.
    std::vector<void*> addresses(max_arguments);
    std::vector<unsigned char> touched(pages);
    call.arguments = addresses.data();
    std::size_t count = max_arguments;
    for (std::size_t bit = page / 2; bit > 0 && count > 0; bit /= 2) {
      for (std::size_t i = 0; i < count; ++i)
        addresses[i] = static_cast<char*>(room) + (2 * i + 1) * page - (less_one[i] | bit);
      STREAMGUARD_TRY(HipNodes::try_as_node(call));
      if (::mincore(room, pages * page, touched.data()) != 0 ||
          ::madvise(room, pages * page, MADV_DONTNEED) != 0 || (touched.back() & 1U) != 0)
        return untold();
      for (count = 0; count < max_arguments && (touched[2 * count] & 1U) != 0; ++count) {
        if ((touched[2 * count + 1] & 1U) != 0) less_one[count] |= bit;
      }
    }
    for (std::size_t i = 0; i < count; ++i) {
      if (less_one[i] == page - 1)
        return error(Errc::unsupported, "argument %zu of a kernel has %zu bytes or more", i, page);
      sizes.push_back(less_one[i] + 1);
    }
    return {};
#endif
  }

 private:
  static constexpr std::size_t max_arguments = 4096;  // The arguments of a kernel hold 4 KiB at most.

  static Status untold() noexcept {
    return {Errc::unsupported,
            "HIP does not tell the sizes of a kernel's arguments, and this system does not show which pages "
            "HIP reads"};
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
