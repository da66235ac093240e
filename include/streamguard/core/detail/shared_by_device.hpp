#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <utility>

#include "streamguard/core/detail/process.hpp"
#include "streamguard/core/detail/unlink.hpp"
#include "streamguard/core/types.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

// Note [Spare streams]
// A stream takes megabytes on HIP, and a program may have thousands of command buffers, each with a release
// queue of its own. So the objects of one shared object share the streams that they only need for a while.
// The list that finds these streams owns nothing: the streams go with the last object that has used them,
// which may outlive the plugin.

/// The list of what one shared object's objects have in common. The list is thread-safe.
class SharedList {
 public:
  struct Entry {
    const void* const kind;
    const DeviceId device;
    const Process process = Process::of_runtime();
    std::atomic<std::size_t> holders{1};
    std::atomic<SharedList*> list{nullptr};
    Entry* next = nullptr;
  };

  STREAMGUARD_LOCAL static SharedList& of_this_code() noexcept {
    static SharedList list;
    return list;
  }

  /// Gives a new share of the entry, or null if nobody holds one.
  Entry* find(const void* kind, DeviceId device) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    for (Entry* entry = first_; entry; entry = entry->next) {
      std::size_t holders = entry->kind == kind && entry->device == device ? entry->holders.load() : 0;
      while (holders > 0) {
        if (entry->holders.compare_exchange_weak(holders, holders + 1)) return entry;
      }
    }
    return nullptr;
  }

  STREAMGUARD_LOCAL void insert(Entry& entry) noexcept {
    static const ForgetAtUnload at_unload{*this};
    const std::lock_guard<std::mutex> lock{mutex_};
    entry.list = this;
    entry.next = std::exchange(first_, &entry);
  }

  void remove(const Entry& entry) noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    unlink_node(first_, entry);
  }

  /// Empties the list, so that later objects share nothing with the present objects, whose streams may hang,
  /// or end in a device reset.
  void forget_all() noexcept {
    const std::lock_guard<std::mutex> lock{mutex_};
    while (first_) std::exchange(first_, first_->next)->list = nullptr;
  }

 private:
  struct ForgetAtUnload {
    explicit ForgetAtUnload(SharedList& own) noexcept : list(own) {}
    ForgetAtUnload(const ForgetAtUnload&) = delete;
    ForgetAtUnload& operator=(const ForgetAtUnload&) = delete;
    ~ForgetAtUnload() {
      if (!process.forked()) list.forget_all();
    }

    SharedList& list;
    const Process process = Process::of_runtime();
  };

  std::mutex mutex_;
  Entry* first_ = nullptr;
};

/// A share of the T that the objects of a device have in common, or of none. Its last holder destroys the T
/// with its own code, as the last holder of a `Counted` does.
template <class T>
class SharedByDevice {
 public:
  /// Returns a share of the device's T. The T is made from the DeviceId if nobody holds one.
  STREAMGUARD_LOCAL static SharedByDevice get(DeviceId device) {
    static char kind = 0;
    SharedList& list = SharedList::of_this_code();
    SharedByDevice shared;
    shared.item_ = static_cast<Item*>(list.find(&kind, device));
    if (shared.item_) return shared;
    shared.item_ = new Item{{&kind, device}, T{device}};
    list.insert(*shared.item_);
    return shared;
  }

  SharedByDevice() noexcept = default;
  SharedByDevice(const SharedByDevice& other) noexcept : item_(other.item_) {
    if (item_) ++item_->holders;
  }
  SharedByDevice(SharedByDevice&& other) noexcept : item_(std::exchange(other.item_, nullptr)) {}
  SharedByDevice& operator=(SharedByDevice other) noexcept {
    std::swap(item_, other.item_);
    return *this;
  }
  ~SharedByDevice() {
    if (item_ && --item_->holders == 0) destroy(item_);
  }

  explicit operator bool() const noexcept { return item_ != nullptr; }
  T* operator->() const noexcept { return &item_->value; }

 private:
  struct Item : SharedList::Entry {
    T value;
  };

  STREAMGUARD_COLD static void destroy(Item* item) noexcept {
    if (item->process.forked()) return;
    if (SharedList* list = item->list) list->remove(*item);
    delete item;
  }

  Item* item_ = nullptr;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
