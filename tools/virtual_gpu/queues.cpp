#include "queues.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "agents.hpp"
#include "common.hpp"
#include "fences.hpp"
#include "kernels.hpp"
#include "notes.hpp"
#include "observer.hpp"
#include "sanitizers.hpp"
#include "signals.hpp"

namespace vgpu {
namespace {

std::atomic<long> live_queues{0};
std::atomic<unsigned> queues_made{0};
thread_local long own_packets = 0;

/// All kinds have the header first and the completion signal last.
union Packet {
  hsa_kernel_dispatch_packet_t dispatch;
  hsa_barrier_and_packet_t barrier;
  hsa_amd_barrier_value_packet_t value_barrier;
};

// No real packet has this header, so a fresh ring needs no filling and costs only the pages in use.
constexpr std::uint16_t unwritten = 0;

int type_of(std::uint16_t header) { return header & ((1 << HSA_PACKET_HEADER_WIDTH_TYPE) - 1); }

/// On AMD's data-centre GPUs, HIP writes these in place of barriers with at most one dependency.
bool is_plain_value_barrier(const Packet& packet) {
  const hsa_amd_barrier_value_packet_t& barrier = packet.value_barrier;
  return type_of(barrier.header.header) == HSA_PACKET_TYPE_VENDOR_SPECIFIC &&
         barrier.header.AmdFormat == HSA_AMD_PACKET_TYPE_BARRIER_VALUE &&
         (barrier.signal.handle == 0 || (barrier.cond == HSA_SIGNAL_CONDITION_LT && barrier.value == 1));
}

template <class Visit>
void for_each_dependency(const Packet& packet, const Visit& visit) {
  if (type_of(packet.barrier.header) == HSA_PACKET_TYPE_BARRIER_AND) {
    for (const hsa_signal_t dependency : packet.barrier.dep_signal) {
      if (dependency.handle != 0) {
        visit(Signal::of(dependency));
      }
    }
  } else if (is_plain_value_barrier(packet) && packet.value_barrier.signal.handle != 0) {
    visit(Signal::of(packet.value_barrier.signal));
  }
}

Signal* completion_of(const Packet& packet) {
  return from_handle<Signal>(packet.barrier.completion_signal.handle);
}

bool has_barrier_bit(const Packet& packet) {
  return (packet.barrier.header >> HSA_PACKET_HEADER_BARRIER & 1) != 0;
}

thread_local QueueOrder* order_of_this_thread = nullptr;

// Packets below read_index_ are done, those below accepted_ are ours to run, and those below write_index_
// are claimed by a producer that may still be writing.
class Queue final : Doorbell {
 public:
  Queue(int device, Packet* packets, std::uint32_t size, hsa_queue_type32_t type)
      : device_{device}, fences_{Fences::of(device)} {
    shared_.queue.type = type;
    shared_.queue.features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH;
    shared_.queue.base_address = packets;
    shared_.queue.size = size;
    shared_.queue.doorbell_signal = Signal::create(0, this).handle();
    shared_.queue.id = to_handle(this);
    shared_.owner = this;
    live_queues.fetch_add(1, std::memory_order_relaxed);
  }

  /// Finishes what was submitted.
  ~Queue() {
    stopping_ = true;
    wakeup_.notify();
    if (thread_.joinable()) {
      thread_.join();
    }
    Signal::of(shared_.queue.doorbell_signal).release();
    munmap(shared_.queue.base_address, shared_.queue.size * sizeof(Packet));
    live_queues.fetch_sub(1, std::memory_order_relaxed);
  }

  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  static Queue& of(const hsa_queue_t* handle) { return *reinterpret_cast<const Shared*>(handle)->owner; }
  hsa_queue_t* handle() { return &shared_.queue; }

  std::uint64_t claim(std::uint64_t count) {
    std::unique_lock lock{producers_mutex_, std::defer_lock};
    if (observer != nullptr) {
      lock.lock();
    }
    const std::uint64_t first = write_index_.fetch_add(count);
    own_packets += static_cast<long>(count);
    if (observer != nullptr) {
      unobserved_.push_back({first, first + count, pthread_self()});
    }
    sanitizers::release(&slot(first));
    return first;
  }
  [[nodiscard]] std::uint64_t write_index() const { return write_index_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t read_index(std::memory_order order) const { return read_index_.load(order); }

 private:
  struct Shared {
    hsa_queue_t queue;
    Queue* owner;
  };

  struct Claim {
    std::uint64_t first;
    std::uint64_t end;
    pthread_t producer;
  };

  Packet& slot(std::uint64_t index) const {
    return static_cast<Packet*>(shared_.queue.base_address)[index & (shared_.queue.size - 1)];
  }

  // Producers that share a queue ring out of order. The one that fills a gap accepts the packets after it.
  void ring(std::uint64_t packet_index) override {
    if (forked()) {
      fatal("the child of a fork cannot use its parent's GPUs; leave it with _exit or exec");
    }
    {
      const std::lock_guard lock{producers_mutex_};
      rung_ = std::max(rung_, packet_index + 1);
      std::uint64_t next = accepted_.load(std::memory_order_relaxed);
      if (noting()) {
        order_.submitted(next);
      }
      const std::uint64_t end = observer != nullptr ? std::min(rung_, observe_up_to(packet_index)) : rung_;
      while (next < end && accept(slot(next))) {
        ++next;
      }
      // A packet may be accepted before its own producer rings. Reading the index that it claimed orders
      // that producer's earlier writes before the kernel.
      static_cast<void>(write_index_.load());
      accepted_ = next;
      if (!thread_.joinable()) {
        thread_ = std::thread{[this] { run(); }};
      }
    }
    wakeup_.notify();
  }

  // The observer learns of a packet from the thread that wrote it, and before it runs. Returns the first
  // packet of which it has still to learn.
  std::uint64_t observe_up_to(std::uint64_t last) {
    for (auto claim = unobserved_.begin(); claim != unobserved_.end();) {
      while (pthread_equal(claim->producer, pthread_self()) != 0 &&
             claim->first < std::min(claim->end, last + 1)) {
        observe(slot(claim->first++));
      }
      claim = claim->first == claim->end ? unobserved_.erase(claim) : std::next(claim);
    }
    return unobserved_.empty() ? never : unobserved_.front().first;
  }

  void observe(const Packet& packet) {
    work_.reset(device_, number_, completion_of(packet));
    for_each_dependency(packet, [this](Signal& dependency) { work_.waits_for.push_back(&dependency); });
    if (type_of(packet.barrier.header) == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
      Kernel::of(packet.dispatch).describe(packet.dispatch, work_);
    }
    observer->submitted(work_);
  }

  static bool accept(const Packet& packet) {
    const std::uint16_t header = __atomic_load_n(&packet.barrier.header, __ATOMIC_ACQUIRE);
    if (header == unwritten || type_of(header) == HSA_PACKET_TYPE_INVALID) {
      return false;
    }
    for_each_dependency(packet, [](Signal& dependency) { dependency.retain(); });
    if (Signal* const done = completion_of(packet)) {
      done->retain();
    }
    return true;
  }

  void run() {
    pthread_setname_np(pthread_self(), "vgpu-queue");
    order_of_this_thread = &order_;
    for (std::uint64_t index = 0;;) {
      const bool was_idle = index == accepted_;
      wakeup_.wait([&] { return stopping_ || index < accepted_; });
      const std::uint64_t end = accepted_;
      if (index == end) {
        return;
      }
      if (was_idle && type_of(slot(index).barrier.header) != HSA_PACKET_TYPE_KERNEL_DISPATCH) {
        start_up();
      }
      for (; index < end; ++index) {
        process(index);
      }
    }
  }

  // A thread that spins would finish a marker before the call that has queued it returns, which no GPU does.
  static void start_up() {
    constexpr std::uint64_t nanoseconds = 5'000;
    for (const std::uint64_t until = now() + nanoseconds; now() < until;) {
    }
  }

  void process(std::uint64_t index) {
    Packet& packet = slot(index);
    sanitizers::acquire(&packet);
    Signal* const done = completion_of(packet);
    if (noting()) {
      order_.start(index, has_barrier_bit(packet));
    }
    for_each_dependency(packet, [this](Signal& dependency) {
      dependency.wait(finished);
      sanitizers::acquire(&dependency);
      if (noting()) {
        order_.waited_for(dependency);
      }
      dependency.release();
    });
    const std::uint64_t start = done != nullptr ? now() : 0;
    const int type = type_of(packet.barrier.header);
    if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
      Kernel::of(packet.dispatch).run(packet.dispatch, device_, [](unsigned label) {
        order_of_this_thread->note(label);
      });
    } else if (type != HSA_PACKET_TYPE_BARRIER_AND && !is_plain_value_barrier(packet)) {
      fatal("virtual GPUs do not support packets of type " + std::to_string(type));
    }
    fences_.packet_ended(packet.barrier.header, type == HSA_PACKET_TYPE_KERNEL_DISPATCH);
    if (noting()) {
      order_.finish(done);
    }
    __atomic_store_n(&packet.barrier.header, unwritten, __ATOMIC_RELAXED);
    read_index_.store(index + 1, std::memory_order_release);
    if (done != nullptr) {
      done->complete(start);
      done->release();
    }
  }

  Shared shared_{};
  int device_;
  Fences& fences_;
  unsigned number_ = ++queues_made;
  std::thread thread_;  // started by the first packet, so an unused queue is cheap

  alignas(64) std::atomic<std::uint64_t> write_index_{0};
  std::mutex producers_mutex_;
  std::uint64_t rung_ = 0;
  std::vector<Claim> unobserved_;
  Work work_;

  alignas(64) std::atomic<std::uint64_t> accepted_{0};
  std::atomic<bool> stopping_{false};
  Wakeup wakeup_;

  alignas(64) std::atomic<std::uint64_t> read_index_{0};
  alignas(64) QueueOrder order_;
};

}  // namespace

long count_queues() { return live_queues.load(std::memory_order_relaxed); }
long count_own_packets() { return own_packets; }

extern "C" {

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              void (* /*on_error*/)(hsa_status_t, hsa_queue_t*, void*), void* /*data*/,
                              uint32_t /*private_segment_size*/, uint32_t /*group_segment_size*/,
                              hsa_queue_t** queue) {
  if (size == 0 || (size & (size - 1)) != 0) {
    say("error: a queue's size must be a power of two, not " + std::to_string(size));
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  void* const packets = mmap(nullptr, size * sizeof(Packet), PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (packets == MAP_FAILED) {
    return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  }
  *queue = (new Queue{device_of(agent), static_cast<Packet*>(packets), size, type})->handle();
  return ok;
}

hsa_status_t hsa_queue_destroy(hsa_queue_t* queue) {
  if (!forked()) {
    delete &Queue::of(queue);
  }
  return ok;
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t* queue, uint64_t value) {
  return Queue::of(queue).claim(value);
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t* queue) {
  return Queue::of(queue).write_index();
}

uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t* queue) {
  return Queue::of(queue).read_index(std::memory_order_relaxed);
}

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t* queue) {
  return Queue::of(queue).read_index(std::memory_order_acquire);
}

// Priorities and masks only affect speed.
hsa_status_t hsa_amd_queue_set_priority(hsa_queue_t* /*queue*/, hsa_amd_queue_priority_t /*priority*/) {
  return ok;
}
hsa_status_t hsa_amd_queue_cu_set_mask(const hsa_queue_t* /*queue*/, uint32_t /*bits*/,
                                       const uint32_t* /*mask*/) {
  return ok;
}

}  // extern "C"
}  // namespace vgpu
