#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "streamguard/hosts/onnxruntime/detail/plugin.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

struct TensorCopy {
  void* to = nullptr;
  const void* from = nullptr;
  std::size_t bytes = 0;

  Status describe(const OrtApi& api, OrtValue* target, const OrtValue* source) noexcept {
    std::size_t room = 0;
    STREAMGUARD_TRY(from_ort(api, api.GetTensorSizeInBytes(source, &bytes)));
    STREAMGUARD_TRY(from_ort(api, api.GetTensorSizeInBytes(target, &room)));
    if (room != bytes)
      return error(Errc::invalid_argument, "cannot copy %zu bytes to a tensor of %zu", bytes, room);
    STREAMGUARD_TRY(from_ort(api, api.GetTensorData(source, &from)));
    return from_ort(api, api.GetTensorMutableData(target, &to));
  }

  /// Copies to a GPU. Pageable memory is staged, so that the host does not block, and a staged copy fails in
  /// a capture.
  template <class Runtime>
  Status upload(const Gpu<Runtime>& gpu, BorrowedStream<Runtime> stream) const {
    if (bytes == 0) return {};
    STREAMGUARD_TRY(Runtime::take_last_error());  // See Note [Last error].
    MemoryPlace place;
    STREAMGUARD_TRY(on_device<Runtime>(stream.device(), [&] { return Runtime::locate(from, place); }));
    const auto capturing = stream.is_capturing();
    if (!capturing.has_value()) return capturing.error();
    if (place.kind == MemoryPlace::Kind::pageable && (*capturing || bytes <= Gpu<Runtime>::staging_bytes)) {
      Status staged = gpu.staging.upload(stream, to, from, bytes);
      if (staged.code() != Errc::out_of_memory) return staged;
    }
    return stream.copy(to, from, bytes);
  }
};

/// An OrtDataTransferImpl between the plugin's memory and the host's.
template <class Runtime>
class DataTransfer : public OrtDataTransferImpl {
 public:
  explicit DataTransfer(SharedPlugin<Runtime> plugin) : OrtDataTransferImpl{}, plugin_(std::move(plugin)) {
    using Base = OrtDataTransferImpl;
    ort_version_supported = ORT_API_VERSION;
    Release = [](Base* base) noexcept { delete &self(base); };
    CanCopy = [](const Base* base, const OrtMemoryDevice* from, const OrtMemoryDevice* to) noexcept {
      return self(base).gpu_for(to, from) != nullptr;
    };
    CopyTensors = [](Base* base, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                     std::size_t count) noexcept {
      return answer(self(base).plugin_->api, [&] {
        for (std::size_t i = 0; i < count; ++i)
          STREAMGUARD_TRY(self(base).copy(to[i], from[i], streams ? streams[i] : nullptr));
        return Status{};
      });
    };
  }

 private:
  using Stream = BorrowedStream<Runtime>;

  static const DataTransfer& self(const OrtDataTransferImpl* base) noexcept {
    return *static_cast<const DataTransfer*>(base);
  }

  [[nodiscard]] bool on_host(const OrtMemoryDevice* memory) const noexcept {
    return plugin_->ep_api.MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU ||
           plugin_->kind_of(memory) == MemoryKind::pinned;
  }

  /// The GPU that makes the copy, or null if this plugin cannot.
  [[nodiscard]] const Gpu<Runtime>* gpu_for(const OrtMemoryDevice* to,
                                            const OrtMemoryDevice* from) const noexcept {
    const Gpu<Runtime>* target = plugin_->gpu_of(to);
    const Gpu<Runtime>* source = plugin_->gpu_of(from);
    if ((!target && !on_host(to)) || (!source && !on_host(from))) return nullptr;
    return source && on_host(to) ? source : target;
  }

  Status copy(OrtValue* target, const OrtValue* source, OrtSyncStream* given) const {
    const OrtMemoryDevice* to = plugin_->ep_api.Value_GetMemoryDevice(target);
    const OrtMemoryDevice* from = plugin_->ep_api.Value_GetMemoryDevice(source);
    const Gpu<Runtime>* gpu = gpu_for(to, from);
    if (!gpu) return {Errc::invalid_argument, "this plugin cannot copy between these kinds of memory"};
    TensorCopy job;
    STREAMGUARD_TRY(job.describe(plugin_->api, target, source));
    if (job.bytes == 0) return {};

    report_pending_error<Runtime>("a copy");
    const auto stream = plugin_->find_stream(given, gpu->device());
    auto earlier = plugin_->runs.admit_copy(stream, on_host(to), on_host(from));
    if (!earlier || earlier->is_skipped) return earlier.error();
    if (!stream) {
      if (earlier->stream_unknown && plugin_->gpu_of(from)) add_application_streams(*gpu, earlier->streams);
      return copy_and_wait(*gpu, job, std::move(earlier->streams));
    }
    if (on_host(to) || !on_host(from)) return stream->copy(job.to, job.from, job.bytes);
    // In the application's capture the tensor is the application's too, and a replay has to read the tensor
    // again.
    const auto capturing = stream->is_capturing();
    if (!capturing.has_value()) return capturing.error();
    return *capturing ? stream->copy(job.to, job.from, job.bytes)
                      : job.upload(plugin_->gpu(stream->device()), *stream);
  }

  void add_application_streams(const Gpu<Runtime>& gpu, std::vector<Stream>& streams) const {
    for (const Stream& stream : plugin_->streams.of_application(gpu.device())) {
      if (!value_or(stream.is_capturing(), false)) streams.push_back(stream);
    }
  }

  // The host drops the stream from every copy that is not part of a batch, although a tensor may still be in
  // use on that stream.
  Status copy_and_wait(const Gpu<Runtime>& gpu, const TensorCopy& job, std::vector<Stream> earlier) const {
    STREAMGUARD_TRY(plugin_->pools.for_each([&](TensorPool<Runtime>& memory) {
      const DeviceId device = memory.pool.device();
      for (const void* address : {static_cast<const void*>(job.to), job.from}) {
        const auto handle = memory.stream_of(address);
        const auto stream = handle ? plugin_->streams.find(*handle, device) : std::nullopt;
        if (stream) earlier.push_back(*stream);
        if (handle && !stream) STREAMGUARD_TRY(plugin_->gpu(device).wait_for_all_work());
      }
      return Status{};
    }));
    for (const Stream& stream : earlier) STREAMGUARD_TRY(stream.sync());
    auto run = gpu.streams.begin_run();
    if (!run) return run.error();
    static_cast<void>(run->copy_async(job.to, job.from, job.bytes));
    return run->end(Sync::yes);
  }

  const SharedPlugin<Runtime> plugin_;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
