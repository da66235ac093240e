#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "streamguard/core/detail/process.hpp"
#include "streamguard/core/types.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Spare streams]
// A stream takes megabytes on HIP, and a program may have thousands of command buffers, each with a release
// queue of its own. So the objects of one shared object share the streams that they only need for a while.
// The list below owns nothing: the streams go with the last object that has used them.

/// Finds the T that the objects of a device have in common. Thread-safe.
class SharedByDevice {
 public:
  /// The device's T, which is made from the DeviceId if nobody holds one.
  template <class T>
  STREAMGUARD_LOCAL static std::shared_ptr<T> get(DeviceId device) {
    static char kind = 0;
    List& all = list();
    std::shared_ptr<Link> link = all.find(&kind, device);
    if (!link) {
      link = std::shared_ptr<Item<T>>{new Item<T>{all, &kind, device}, DeleteUnlessForked{}};
      all.insert(link);
    }
    return {link, &static_cast<Item<T>&>(*link).value};
  }

  /// Later objects share nothing with the present ones, whose streams may hang, or end in a device reset.
  STREAMGUARD_LOCAL static void forget_all() noexcept {
    const std::lock_guard<std::mutex> lock{list().mutex};
    list().first = nullptr;
  }

 private:
  struct List;

  struct Link {
    Link(List& in, const void* of_kind, DeviceId on) noexcept : list(in), kind(of_kind), device(on) {}
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    ~Link() { list.remove(*this); }

    [[nodiscard]] Process process() const noexcept { return made_in; }

    List& list;
    const void* const kind;
    const DeviceId device;
    const Process made_in = Process::of_runtime();
    std::weak_ptr<Link> self;
    Link* next = nullptr;
  };

  template <class T>
  struct Item : Link {
    Item(List& in, const void* of_kind, DeviceId on) : Link(in, of_kind, on), value(on) {}
    T value;
  };

  struct List {
    std::shared_ptr<Link> find(const void* kind, DeviceId device) noexcept {
      const std::lock_guard<std::mutex> lock{mutex};
      for (const Link* link = first; link; link = link->next) {
        if (link->kind != kind || link->device != device) continue;
        if (auto alive = link->self.lock()) return alive;
      }
      return nullptr;
    }

    void insert(const std::shared_ptr<Link>& link) noexcept {
      const std::lock_guard<std::mutex> lock{mutex};
      link->self = link;
      link->next = std::exchange(first, link.get());
    }

    void remove(const Link& link) noexcept {
      const std::lock_guard<std::mutex> lock{mutex};
      Link** place = &first;
      while (*place && *place != &link) place = &(*place)->next;
      if (*place) *place = link.next;
    }

    std::mutex mutex;
    Link* first = nullptr;
  };

  STREAMGUARD_LOCAL static List& list() noexcept {
    static List all;
    return all;
  }
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
