#include "kernels.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "agents.hpp"
#include "skipped.hpp"
#include "stand_ins.hpp"

namespace vgpu {

/// The twins registered for one symbol: several if a source file is part of several plugins.
struct Twins {
  std::shared_mutex mutex;  // held, shared, while one of them runs
  std::vector<const detail::Twin*> loaded;
  std::string name;  // guarded by the registry's mutex
  std::vector<std::atomic<long>> runs = std::vector<std::atomic<long>>(static_cast<std::size_t>(gpu_count()));
};

namespace {

using detail::Dispatch;
using detail::Twin;

struct TwinRegistry {
  std::mutex mutex;
  std::map<std::string, Twins> by_symbol;
};

struct KernelRegistry {
  std::mutex mutex;
  std::map<std::tuple<std::string, std::string, std::vector<std::uint32_t>, std::vector<bool>, std::uint32_t,
                      std::size_t>,
           Kernel>
      kernels;
};

Twins& twins_of(const std::string& symbol, const char* name = nullptr) {
  auto& registry = the<TwinRegistry>();
  const std::lock_guard lock{registry.mutex};
  Twins& twins = registry.by_symbol[symbol];
  if (name != nullptr) {
    twins.name = name;
  }
  return twins;
}

bool in_main_program(const void* address) {
  Dl_info symbol{};
  void* module = nullptr;
  return dladdr1(address, &symbol, &module, RTLD_DL_LINKMAP) != 0 &&
         static_cast<const link_map*>(module)->l_prev == nullptr;
}

const Twin& choose(const Twins& twins, const KernelInfo& info) {
  const Twin& twin = *twins.loaded.front();
  for (const Twin* other : twins.loaded) {
    if (other != &twin && std::strcmp(other->file, twin.file) != 0) {
      fatal("kernel " + info.symbol + " has twins in both " + twin.file + " and " + other->file +
            "; rename one");
    }
  }
  if (!std::equal(info.sizes.begin(), info.sizes.end(), twin.argument_sizes,
                  twin.argument_sizes + twin.argument_count)) {
    fatal("kernel " + info.symbol + " takes arguments (" + info.signature + "), unlike its twin in " +
          twin.file);
  }
  return twin;
}

/// A packet gives the grid in threads.
unsigned blocks(unsigned threads, unsigned block) { return threads / block + (threads % block != 0 ? 1 : 0); }

}  // namespace

const Kernel& Kernel::get(const KernelInfo& info) {
  auto& registry = the<KernelRegistry>();
  const std::lock_guard lock{registry.mutex};
  return registry.kernels
      .try_emplace({info.symbol, info.signature, info.offsets, info.read_only, info.static_shared_bytes,
                    std::hash<std::string>{}(info.code)},
                   info)
      .first->second;
}

const Kernel& Kernel::of(const hsa_kernel_dispatch_packet_t& packet) {
  if (packet.kernel_object == 0) {
    fatal("a kernel that was not found in any loaded code object was launched");
  }
  return *from_handle<Kernel>(packet.kernel_object);
}

Kernel::Kernel(KernelInfo info) : info_{std::move(info)}, builtin_{find_builtin(info_)} {
  twins_.store(&twins_of(info_.symbol), std::memory_order_release);
}

Dispatch Kernel::dispatch_of(const hsa_kernel_dispatch_packet_t& packet, int device,
                             void (*note)(unsigned)) const {
  const Dim3 block{packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z};
  if (block.x == 0 || block.y == 0 || block.z == 0) {
    fatal("kernel " + info_.symbol + " was dispatched with an empty block");
  }
  const Dim3 threads{packet.grid_size_x, packet.grid_size_y, packet.grid_size_z};
  const Dim3 grid{blocks(threads.x, block.x), blocks(threads.y, block.y), blocks(threads.z, block.z)};
  const unsigned dynamic_shared_bytes = packet.group_segment_size - info_.static_shared_bytes;
  const auto* const arguments = static_cast<const char*>(packet.kernarg_address);
  return {{grid, block, threads, dynamic_shared_bytes, device, nullptr, info_.symbol.c_str(), arguments, 0},
          info_.offsets.data(),
          note};
}

void Kernel::run_stand_in(const detail::StandIn& stand_in, Dispatch dispatch) const {
  // HIP leaves whatever was there before between the arguments, and puts its own behind them.
  std::string arguments;
  for (std::size_t i = 0; i < info_.offsets.size(); ++i) {
    const std::size_t offset = info_.offsets[i];
    arguments.resize(std::max(arguments.size(), offset + info_.sizes[i]));
    std::copy_n(dispatch.arguments + offset, info_.sizes[i], &arguments[offset]);
  }
  dispatch.name = name().full.c_str();
  dispatch.arguments = arguments.data();
  dispatch.argument_bytes = arguments.size();
  stand_in.run(stand_in, dispatch);
}

const KernelName& Kernel::name() const {
  std::call_once(named_, [this] { name_.emplace(info_); });
  return *name_;
}

const detail::StandIn* Kernel::stand_in() const {
  const std::size_t given = count_stand_ins();
  if (given == 0) {
    return nullptr;
  }
  const std::lock_guard lock{mutex_};
  if (std::exchange(stand_ins_searched_, given) != given) {
    stand_in_ = find_stand_in(name());
    if (stand_in_ != nullptr &&
        (stand_in_->argument_count > info_.sizes.size() ||
         !std::equal(stand_in_->argument_sizes, stand_in_->argument_sizes + stand_in_->argument_count,
                     info_.sizes.begin()))) {
      fatal("kernel " + name().full + " takes arguments (" + info_.signature +
            "), unlike the stand-in for \"" + stand_in_->pattern + "\"");
    }
  }
  return stand_in_;
}

void Kernel::skip() const {
  const bool of_hip = info_.symbol.rfind("__amd_rocclr_", 0) == 0;
  if (of_hip || !skipping_unknown_kernels()) {
    fatal("kernel " + info_.symbol + " with arguments (" + info_.signature + ") has no host twin; " +
          (of_hip ? "it is HIP's own, and virtual GPUs do not know it in this form"
                  : "define " + name().full +
                        " with VGPU_KERNEL and keep its library loaded until it has run, give it a "
                        "vgpu::stand_in, or pass --skip-unknown-kernels"));
  }
  const std::lock_guard lock{mutex_};
  if (skipped_ == nullptr) {
    skipped_ = &skipped_launches(name().brief);
  }
  skipped_->fetch_add(1, std::memory_order_relaxed);
}

void Kernel::run(const hsa_kernel_dispatch_packet_t& packet, int device, void (*note)(unsigned)) const {
  Twins& twins = *twins_.load(std::memory_order_acquire);
  const Dispatch dispatch = dispatch_of(packet, device, note);
  if (builtin_ != nullptr) {
    const Effect effect = builtin_(dispatch);
    if (const auto* transfer = std::get_if<Transfer>(&effect)) {
      transfer->run();
      return;
    }
    if (const auto* batch = std::get_if<std::vector<Transfer>>(&effect)) {
      std::for_each(batch->begin(), batch->end(), [](const Transfer& each) { each.run(); });
      return;
    }
    for (const ValueOperation& operation : std::get<std::vector<ValueOperation>>(effect)) {
      operation.run(&packet);
    }
    return;
  }
  if (const detail::StandIn* const given = stand_in()) {
    run_stand_in(*given, dispatch);
    return;
  }
  const std::shared_lock lock{twins.mutex};
  if (twins.loaded.empty()) {
    skip();
    return;
  }
  const Twin& twin = choose(twins, info_);
  twins.runs[static_cast<std::size_t>(device)].fetch_add(1, std::memory_order_relaxed);
  twin.run(dispatch);
}

void Kernel::describe(const hsa_kernel_dispatch_packet_t& packet, Work& work) const {
  static_cast<void>(twins_.load(std::memory_order_acquire));
  if (builtin_ == nullptr) {
    work.kind = Work::Kind::kernel;
    work.kernel = &name();
    work.arguments = static_cast<const char*>(packet.kernarg_address);
    work.threads = {packet.grid_size_x, packet.grid_size_y, packet.grid_size_z};
    return;
  }
  const Effect effect = builtin_(dispatch_of(packet, work.gpu, nullptr));
  if (const auto* transfer = std::get_if<Transfer>(&effect)) {
    work.add(*transfer);
    return;
  }
  if (const auto* batch = std::get_if<std::vector<Transfer>>(&effect)) {
    std::for_each(batch->begin(), batch->end(), [&](const Transfer& each) { work.add(each); });
    return;
  }
  for (const ValueOperation& operation : std::get<std::vector<ValueOperation>>(effect)) {
    work.kind = Work::Kind::values;
    work.id = &packet;
    work.accesses.push_back({Access::Mode::atomic, {operation.address}, {operation.bytes}});
    work.value_waits += operation.kind != ValueOperation::Kind::write ? 1 : 0;
  }
}

void add_twin(const Twin* twin) {
  Twins& twins = twins_of(twin->symbol, twin->name);
  const std::lock_guard lock{twins.mutex};
  twins.loaded.push_back(twin);
}

void remove_twin(const Twin* twin) {
  // The main program's code stays to the end, and may have launches queued when it exits.
  if (forked() || in_main_program(twin)) {
    return;
  }
  Twins& twins = twins_of(twin->symbol);
  const std::lock_guard lock{twins.mutex};
  twins.loaded.erase(std::remove(twins.loaded.begin(), twins.loaded.end(), twin), twins.loaded.end());
}

long count_runs(const char* name, int device) {
  if (name == nullptr || device < 0 || device >= gpu_count()) {
    return 0;
  }
  auto& registry = the<TwinRegistry>();
  const std::lock_guard lock{registry.mutex};
  long total = 0;
  for (const auto& [symbol, twins] : registry.by_symbol) {
    if (twins.name == name) {
      total += twins.runs[static_cast<std::size_t>(device)].load(std::memory_order_relaxed);
    }
  }
  return total;
}

}  // namespace vgpu
