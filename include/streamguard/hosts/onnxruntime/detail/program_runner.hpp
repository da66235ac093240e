#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <utility>
#include <vector>

#include "streamguard/hosts/onnxruntime/detail/session.hpp"
#include "streamguard/hosts/onnxruntime/detail/staging_plan.hpp"
#include "streamguard/hosts/onnxruntime/program.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail::plugin {

/// The tensors of one run of a fused node: its inputs, and then its outputs.
struct Tensors {
  std::vector<Tensor> all;
  std::size_t inputs = 0;
};

/// Runs one Program, eagerly or as its one graph. The caller is in the session's ProgramOrder, which
/// therefore also orders all uses of the buffer that the session's programs share for staging.
template <class Runtime>
class ProgramRunner {
 public:
  using Stream = BorrowedStream<Runtime>;

  /// `name` tells the log which program this is.
  ProgramRunner(Session<Runtime>& session, std::string name, std::shared_ptr<ort::Program<Runtime>> program)
      : session_(session), name_(std::move(name)), program_(std::move(program)) {}

  [[nodiscard]] const std::shared_ptr<ort::Program<Runtime>>& program() const noexcept { return program_; }

  Status run_eagerly(Stream stream, const Tensors& tensors) {
    const std::shared_lock<std::shared_mutex> no_recording{session_.plugin->recording};
    return call(stream, tensors);
  }

  /// Launches the graph, or else takes the next step towards one. See Note [Staging].
  Status run(Stream stream, const Tensors& tensors, PoolBuffer<Runtime>& staging) {
    const auto is_empty = [](const Tensor& tensor) { return tensor.bytes == 0; };
    if (std::all_of(tensors.all.begin() + static_cast<std::ptrdiff_t>(tensors.inputs), tensors.all.end(),
                    is_empty))
      return run_eagerly(stream, tensors);  // There is no work to record.
    if (!gave_up_) plan_.note(tensors.all);
    if (gave_up_ || plan_.is_slower() || rest_ > 0) {
      rest_ -= rest_ > 0 ? 1 : 0;
      return run_eagerly(stream, tensors);
    }
    const bool times_eager_run = plan_.times_eager_run();
    const bool times_replay = !times_eager_run && plan_.times_replay();
    const auto start = times_eager_run || times_replay ? Clock::now() : Clock::time_point{};
    if (times_eager_run) {
      STREAMGUARD_TRY(run_eagerly(stream, tensors));
      plan_.note_eager_run(Clock::now() - start);
      return {};
    }
    if (const Status room = make_room(stream, staging); !room.ok()) {
      rest(annotate(room, "there is no memory to stage its tensors in"));
      return room.code() == Errc::out_of_memory ? run_eagerly(stream, tensors) : room;
    }
    STREAMGUARD_TRY(place(tensors, staging.template data<char>()));
    bool replayed = false;
    STREAMGUARD_TRY(run_staged(stream, tensors, replayed));
    if (replayed && times_replay) plan_.note_replay(Clock::now() - start);
    if (replayed) note_replay();
    return {};
  }

 private:
  using Cache = CacheState<Runtime>;

  Status call(Stream stream, const Tensors& tensors) {
    inputs_.clear();
    outputs_.clear();
    for (const Tensor& tensor : tensors.all)
      (inputs_.size() < tensors.inputs ? inputs_ : outputs_).push_back(tensor.address);
    Status status = catching([&] { return program_->run(stream, inputs_, outputs_); });
    keep_first(status, Runtime::take_last_error());
    return status;
  }

  /// A larger buffer has another address, for which every staged program records again. So it grows by half
  /// at least.
  Status make_room(Stream stream, PoolBuffer<Runtime>& staging) const {
    if (staging.size() >= plan_.bytes()) return {};
    const std::size_t bytes = (std::max)(plan_.bytes(), staging.size() + staging.size() / 2);
    STREAMGUARD_TRY(staging.free(stream));
    STREAMGUARD_TRY_ASSIGN(staging, session_.device_memory->pool.make_buffer(stream, bytes));
    return {};
  }

  /// Gives each tensor the place that the graph points to. A graph that points elsewhere is dropped.
  Status place(const Tensors& tensors, char* staging) {
    placed_ = tensors;
    GraphKey key;
    for (std::size_t i = 0; i < placed_.all.size(); ++i) {
      Tensor& tensor = placed_.all[i];
      if (plan_.is_staged(i))
        tensor.address = std::exchange(staging, staging + StagingPlan::room_for(tensor.bytes));
      if (tensor.bytes == 0) tensor.address = nullptr;
      key.buffer(tensor.address, tensor.bytes);
    }
    if (cache_ && key == key_) return {};
    key_ = std::move(key);
    return create_cache();
  }

  STREAMGUARD_COLD Status create_cache() {
    GraphCacheOptions options = session_.plugin->info.config.graphs;
    // A library that prepares itself inside a capture may stay broken.
    options.warmups = (std::max)(options.warmups, std::size_t{1});
    options.checks.order_memory = false;  // The ProgramOrder does that.
    for (bool Hazards::*hazard : {&Hazards::pageable_memory, &Hazards::partial_blocks, &Hazards::allocations,
                                  &Hazards::other_devices, &Hazards::unknown_copies, &Hazards::escaped_work})
      options.record.accept.*hazard = options.record.accept.*hazard || program_->accept.*hazard;
    STREAMGUARD_TRY_ASSIGN(auto context, CaptureContext<Runtime>::create(session_.streams.device(),
                                                                         session_.streams.release_queue()));
    cache_ = Cache::create(std::move(context), options);
    has_replayed_ = false;
    return {};
  }

  Status run_staged(Stream stream, const Tensors& tensors, bool& replayed) {
    for (std::size_t i = 0; i < tensors.inputs; ++i) {
      if (plan_.is_staged(i))
        STREAMGUARD_TRY(stream.copy(placed_.all[i].address, tensors.all[i].address, tensors.all[i].bytes));
    }
    Status status = run_placed(stream, replayed);
    if (!replayed || !status.ok()) look_for_obstacle(status);
    STREAMGUARD_TRY(status);
    for (std::size_t i = tensors.inputs; i < tensors.all.size(); ++i) {
      if (plan_.is_staged(i))
        STREAMGUARD_TRY(stream.copy(tensors.all[i].address, placed_.all[i].address, tensors.all[i].bytes));
    }
    return {};
  }

  Status run_placed(Stream stream, bool& replayed) {
    replayed = true;
    const auto eager = [&](Stream on) {
      replayed = false;
      return run_eagerly(on, placed_);
    };
    typename Cache::SharedTurn turn;
    STREAMGUARD_TRY(cache_->run_or_take_turn(key_, ref(stream), BodyRef<Runtime>{eager}, turn));
    if (!turn) return {};
    const std::unique_lock<std::shared_mutex> alone{session_.plugin->recording, std::try_to_lock};
    if (!alone) return eager(stream);  // The next run takes another turn.
    replayed = false;
    const auto recorded = [&](Stream on) { return call(on, placed_); };
    // The application's other threads may be using the run's stream, so a private one is recorded.
    return turn->run(BodyRef<Runtime>{recorded}, false);
  }

  /// A run that fails may have been given bad input, so only the cache's last word counts then.
  STREAMGUARD_COLD void look_for_obstacle(const Status& outcome) {
    const Status failure = cache_->failure(key_);
    gave_up_ = !failure.ok();
    const Status reason = gave_up_ || !outcome.ok() ? failure : cache_->reason(key_);
    if (!reason.ok()) rest(reason);
  }

  /// Runs without copies or a graph for a while, which is longer each time.
  STREAMGUARD_COLD void rest(const Status& reason) {
    rest_ = pace_.fail(64);
    cache_.reset();
    if (!std::exchange(has_warned_, true)) session_.log.warn(name_ + " runs eagerly: " + reason.message());
  }

  void note_replay() {
    if (!std::exchange(has_replayed_, true)) session_.log.inform(name_ + " replays as a graph");
    if (!plan_.is_slower()) return;
    cache_.reset();
    session_.log.inform(name_ + " runs eagerly while its tensors move, which is quicker than copying them");
  }

  Session<Runtime>& session_;
  const std::string name_;
  const std::shared_ptr<ort::Program<Runtime>> program_;
  StagingPlan plan_;
  Pace pace_;
  std::size_t rest_ = 0;
  bool gave_up_ = false;
  bool has_warned_ = false;
  bool has_replayed_ = false;
  GraphKey key_;
  std::shared_ptr<Cache> cache_;
  // These members keep their memory from run to run.
  Tensors placed_;
  ort::Addresses inputs_;
  ort::Addresses outputs_;
};

}  // namespace detail::plugin
STREAMGUARD_END_NAMESPACE
