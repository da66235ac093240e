#include "queues.hpp"

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "agents.hpp"
#include "common.hpp"
#include "fences.hpp"
#include "kernels.hpp"
#include "notes.hpp"
#include "observer.hpp"
#include "ring.hpp"
#include "sanitizers.hpp"
#include "signals.hpp"

namespace vgpu {
namespace {

std::atomic<long> live_queues{0};
std::atomic<unsigned> queues_made{0};
thread_local long own_packets = 0;

thread_local QueueOrder* order_of_this_thread = nullptr;

// Packets below read_index_ are done, those below accepted_ are ours to run, and those below write_index_
// are claimed by a producer that may still be writing.
class Queue final : Doorbell {
 public:
  Queue(int device, std::unique_ptr<Ring> ring, hsa_queue_type32_t type)
      : ring_{std::move(ring)}, device_{device}, fences_{Fences::of(device)} {
    shared_.queue.type = type;
    shared_.queue.features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH;
    shared_.queue.base_address = &slot(0);
    shared_.queue.size = ring_->size();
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
    live_queues.fetch_sub(1, std::memory_order_relaxed);
  }

  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  static Queue& of(const hsa_queue_t* handle) { return *reinterpret_cast<const Shared*>(handle)->owner; }
  hsa_queue_t* handle() { return &shared_.queue; }
  [[nodiscard]] int device() const { return device_; }

  /// Returns the index of the first packet that the calling thread may now write.
  std::uint64_t claim(std::uint64_t count) {
    const auto lock = lock_if_observed();
    const std::uint64_t first = write_index_.fetch_add(count);
    claimed(first, first + count);
    return first;
  }

  /// Claims the packets up to `end` only if the write index is `first`. Returns what it was.
  std::uint64_t claim_from(std::uint64_t first, std::uint64_t end) {
    if (end < first) {
      fatal("virtual GPUs do not support moving a queue's write index back");
    }
    const auto lock = lock_if_observed();
    if (write_index_.compare_exchange_strong(first, end)) {
      claimed(first, end);
    }
    return first;
  }

  [[nodiscard]] std::uint64_t write_index(std::memory_order order) const { return write_index_.load(order); }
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

  [[nodiscard]] Packet& slot(std::uint64_t index) const { return ring_->slot(index); }

  std::unique_lock<std::mutex> lock_if_observed() {
    return observer != nullptr ? std::unique_lock{producers_mutex_} : std::unique_lock<std::mutex>{};
  }

  void claimed(std::uint64_t first, std::uint64_t end) {
    own_packets += static_cast<long>(end - first);
    if (observer != nullptr) {
      unobserved_.push_back({first, end, pthread_self()});
    }
    sanitizers::release(&slot(first));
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
        observe(claim->first++);
      }
      claim = claim->first == claim->end ? unobserved_.erase(claim) : std::next(claim);
    }
    return unobserved_.empty() ? never : unobserved_.front().first;
  }

  void observe(std::uint64_t index) {
    const Packet& packet = slot(index);
    work_.reset(device_, number_, completion_of(packet));
    for_each_dependency(packet, [this](Signal& dependency) { work_.waits_for.push_back(&dependency); });
    if (is_launch(packet)) {
      Kernel::of(packet.dispatch).describe(ring_->launch(index), work_);
    }
    observer->submitted(work_);
  }

  static bool accept(const Packet& packet) {
    if (!is_written(packet)) {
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
      if (was_idle && !is_launch(slot(index))) {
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
    if (is_launch(packet)) {
      Kernel::of(packet.dispatch).run(ring_->launch(index), device_, [](unsigned label) {
        order_of_this_thread->note(label);
      });
    } else if (type != HSA_PACKET_TYPE_BARRIER_AND && !is_plain_value_barrier(packet)) {
      fatal("virtual GPUs do not support packets of type " + std::to_string(type) +
            (format_of(packet) != 0 ? " and format " + std::to_string(format_of(packet)) : ""));
    }
    fences_.packet_ended(packet.barrier.header, is_launch(packet));
    if (noting()) {
      order_.finish(done);
    }
    invalidate(packet);
    read_index_.store(index + 1, std::memory_order_release);
    if (done != nullptr) {
      done->complete(start);
      done->release();
    }
  }

  Shared shared_{};
  std::unique_ptr<Ring> ring_;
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

hsa_status_t create_queue(int device, std::uint32_t size, hsa_queue_type32_t type, int ring_holder,
                          hsa_queue_t** queue) {
  if (size == 0 || (size & (size - 1)) != 0) {
    say("error: a queue's size must be a power of two, not " + std::to_string(size));
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  auto ring = Ring::create(size, ring_holder);
  if (ring == nullptr) {
    return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  }
  *queue = (new Queue{device, std::move(ring), type})->handle();
  return ok;
}

hsa_status_t create_queue(int device, QueueRequest& request) {
  request.made = nullptr;
  if (request.version != QueueRequest::known_version || request.ring_bytes % sizeof(Packet) != 0) {
    say("error: virtual GPUs do not support a queue's description of version " +
        std::to_string(request.version) + " with a ring of " + std::to_string(request.ring_bytes) + " bytes");
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  if (request.engine != QueueRequest::compute) {
    say("error: virtual GPUs do not support queues for engine " + std::to_string(request.engine));
    return HSA_STATUS_ERROR_INVALID_QUEUE_CREATION;
  }
  return create_queue(device, request.ring_bytes / sizeof(Packet), request.type,
                      (request.flags & QueueRequest::ring_on_device) != 0 ? device : host, &request.made);
}

}  // namespace

long count_queues() { return live_queues.load(std::memory_order_relaxed); }
long count_own_packets() { return own_packets; }

// The queues that could be made stay, and the first failure is returned.
hsa_status_t create_queues(hsa_agent_t agent, QueueRequest* requests, std::uint32_t count)
    VGPU_EXPORT_AS(hsa_amd_queue_create);
hsa_status_t create_queues(hsa_agent_t agent, QueueRequest* requests, std::uint32_t count) {
  if (requests == nullptr || count == 0) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  hsa_status_t first_failure = ok;
  for (std::uint32_t i = 0; i < count; ++i) {
    const hsa_status_t status = create_queue(device_of(agent), requests[i]);
    first_failure = first_failure != ok ? first_failure : status;
  }
  return first_failure;
}

hsa_status_t describe_queue(hsa_queue_t* queue, unsigned attribute, void* value)
    VGPU_EXPORT_AS(hsa_amd_queue_get_info);
hsa_status_t describe_queue(hsa_queue_t* queue, unsigned attribute, void* value) {
  enum : unsigned {
    agent = 0,
    doorbell = 1,
    first_prefetch_version = 4,
    prefetch_ring = 8,
    has_faulted = 10
  };
  if (attribute >= first_prefetch_version && attribute < prefetch_ring) {
    return answer(value, std::uint8_t{0xff});  // This says that nothing is prefetched.
  }
  switch (attribute) {
    case agent:
      return answer(value, agent_of(Queue::of(queue).device()));
    case doorbell:  // Given an address, HIP would ring by a plain store, which wakes no thread.
    case prefetch_ring:
      return answer(value, std::uint64_t{0});
    case has_faulted:
      return answer(value, false);
    default:
      return unsupported("queue attribute " + std::to_string(attribute));
  }
}

extern "C" {

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              void (* /*on_error*/)(hsa_status_t, hsa_queue_t*, void*), void* /*data*/,
                              uint32_t /*private_segment_size*/, uint32_t /*group_segment_size*/,
                              hsa_queue_t** queue) {
  return create_queue(device_of(agent), size, type, host, queue);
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

uint64_t hsa_queue_cas_write_index_screlease(const hsa_queue_t* queue, uint64_t expected, uint64_t value) {
  return Queue::of(queue).claim_from(expected, value);
}

// Only a queue's sole producer may store the index.
void hsa_queue_store_write_index_screlease(const hsa_queue_t* queue, uint64_t value) {
  Queue::of(queue).claim_from(hsa_queue_load_write_index_relaxed(queue), value);
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t* queue) {
  return Queue::of(queue).write_index(std::memory_order_relaxed);
}

uint64_t hsa_queue_load_write_index_scacquire(const hsa_queue_t* queue) {
  return Queue::of(queue).write_index(std::memory_order_acquire);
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
