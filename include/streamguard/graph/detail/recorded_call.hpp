#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "streamguard/graph/detail/cache_state.hpp"
#include "streamguard/graph/detail/contents_reader.hpp"
#include "streamguard/graph/detail/difference.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

/// A call of a cache whose work has been captured. The object finds the graph that does that work, launches
/// it, and decides what the key's next call does. See Note [Confirming a key]. The stream has been entered.
template <class Runtime>
class RecordedCall {
 public:
  using Ref = StreamRef<Runtime>;
  using KeyTurn = typename CacheState<Runtime>::Table::Turn;

  RecordedCall(CacheState<Runtime>& cache, KeyTurn& turn, KeyHistory<Runtime>& history, Ref stream,
               CapturedWork<Runtime> captured, Participants participants) noexcept
      : cache_(cache),
        turn_(turn),
        history_(history),
        stream_(stream),
        captured_(std::move(captured)),
        participants_(std::move(participants)) {}
  RecordedCall(const RecordedCall&) = delete;
  RecordedCall& operator=(const RecordedCall&) = delete;
  ~RecordedCall() {
    forget_unless_queued();
    if (!retired_.empty()) report<Runtime>(cache_.context->queue->release_or_wait(stream_, retired_));
    report<Runtime>(collect(cache_.context->queue));
  }

  /// Readies a graph, which with `once` is not kept. After an error there is nothing to launch.
  Status prepare(bool once) {
    shares_ = !captured_.resources.empty();
    ties_ = captured_.ties;
    paused_ = captured_.paused;
    return relaxed<Runtime>([&] {
      if (!ties_.scratch.empty()) drop_own_outgrown();
      if (!once && reads()) STREAMGUARD_TRY(read());
      if (once || !hazard_.ok()) return build(false);
      STREAMGUARD_TRY(promised_ ? prepare_promised() : prepare_compared());
      return kept_ ? find_memory() : Status{};
    });
  }

  /// Returns why the graph is right for this launch only, or success.
  [[nodiscard]] const Status& hazard() const noexcept { return hazard_; }

  /// Returns whether the body can be called again after `prepare` has failed.
  [[nodiscard]] bool is_repeatable() const noexcept { return repeatable_; }

  Status launch() {
    InSequences<Runtime> in_order{&history_.launches, shares_ ? 1U : 0U, stream_};
    if (!ties_.stream_values.empty()) STREAMGUARD_TRY(StreamGate::take_turn(StreamGate::tag_of(stream_)));
    STREAMGUARD_TRY(in_order.enter());
    if (kept_ && kept_->member) STREAMGUARD_TRY(kept_->member->follow_eager_calls(stream_));
    const MeantMemory<Runtime> meant{true};
    const auto queue = [&] { return graph_->queue_work(stream_, {}, launched_); };
    Status status = kept_ ? queue() : cache_.as_eager_call(stream_, queue);
    // A step on the host fails behind the work that comes before it.
    if (status.ok() || (launched_.self && !launched_.refused)) needs_launch_ = false;
    if (launched_.refused) hazard_ = annotate(status, "the runtime refused to replay it");
    if (kept_ && starves_step(status, launched_, *kept_->cost)) hazard_ = no_room_for_step(status);
    keep_first(status, in_order.leave());
    return status;
  }

  /// Ends the key's turn.
  void conclude(const Escape& escape) noexcept {
    forget_unless_queued();
    if (!ties_.scratch.empty() && (built_ || !kept_))
      drop_outgrown_graphs(cache_.context->queue->holders, cache_.device());
    if (built_ && !participants_.empty() && checks().watch_memory) drop_stale();
    if (built_) cache_.evictor.keep_bound(history_);
    const auto is_copy = [](const auto& entry) { return entry.kind == NodeKind::copy; };
    const auto copies = std::count_if(now_.entries.begin(), now_.entries.end(), is_copy);
    keep_first(hazard_, cache_.note_copies(static_cast<std::size_t>(copies), !promised_));
    if (!hazard_.ok()) return turn_.fail(hazard_);
    if (!kept_) return turn_.postpone();
    const auto counter = built_ ? &GraphCacheCounters::records : &GraphCacheCounters::hits;
    std::size_t rest = 0;
    if (loss_ > 0) rest = history_.pace.lose(loss_);
    if (loss_ == 0) history_.pace.gain();
    Status reason = history_.varies || rest > 0 ? history_.change : Status{};
    weigh(escape, rest, reason);
    if (confirmed_ && !history_.has_doubt()) {
      history_.was_confirmed = true;
      history_.expects_equal = false;
      return turn_.confirm(std::move(confirmed_), counter, updated_);
    }
    history_.expects_equal = !paused_ && !escape.shows_work();
    turn_.is_compared = !promised_ && rest == 0;
    turn_.go_on(counter, rest, reason, updated_);
  }

 private:
  using Kept = KeptGraph<Runtime>;

  [[nodiscard]] const GraphChecks& checks() const noexcept { return cache_.options.checks; }

  /// A pool may give a recording blocks that earlier work of its stream still uses. Only a launch on that
  /// stream puts the graph, and the later graphs that borrow those blocks, behind that work.
  void forget_unless_queued() noexcept {
    if (!std::exchange(needs_launch_, false)) return;
    history_.end_lineage();
    confirmed_.reset();
    if (std::exchange(kept_, nullptr)) history_.graphs.drop_latest();
  }

  /// A graph that is patched in each call may be stale too, so only a new graph is a reason to drop any.
  void drop_stale() noexcept {
    std::list<Kept> dropped;
    history_.graphs.take(dropped, [&](const Kept& kept) { return &kept != kept_ && kept.cost->is_stale(); });
    cache_.evictor.drop_if(&GraphCost::is_stale);
  }

  /// If this recording has moved the shared scratch, the key's earlier graphs must not stand in for it.
  void drop_own_outgrown() noexcept {
    const auto is_outgrown = [](const Kept& kept) { return kept.cost->is_outgrown(); };
    if (!history_.graphs.latest() || !is_outgrown(*history_.graphs.latest())) return;
    history_.expects_equal = false;
    std::list<Kept> dropped;
    if (!promised_) history_.graphs.take(dropped, is_outgrown);
  }

  /// A key whose work may escape rests, and is then looked at again, since the sign may have had another
  /// cause.
  void weigh(const Escape& escape, std::size_t& rest, Status& reason) noexcept {
    const auto note = [&](Doubt& doubt, Sign sign) {
      if (!promised_) return doubt.note_anew(sign);
      doubt.note(sign == Sign::unclear && !checks().confirm_keys ? Sign::unseen : sign);
    };
    note(history_.own_doubt, escape.own);
    note(history_.null_doubt, escape.null);
    if (!history_.own_doubt.is_grave() && !history_.null_doubt.is_grave()) return;
    rest = history_.pace.fail(4);
    reason = escape.shows_work() ? escape.reason : may_escape();
    if (promised_ && escape.shows_work()) history_.graphs.drop_latest();
  }

  [[nodiscard]] bool reads() const noexcept {
    return !promised_ || checks().confirm_keys || checks().watch_memory || checks().order_memory;
  }

  Status read() {
    ContentsReader<Runtime> reader{now_, history_.signatures};
    for (const auto& part : captured_.parts) {
      if (part.step) reader.add_step(*part.step);
      Status status = part.step ? Status{} : reader.add_graph(part.graph.get(), part.events);
      if (status.ok()) continue;
      if (status.code() != Errc::unsupported) return status;
      hazard_ = error(Errc::not_replayable,
                      "the library cannot read it, so nothing would notice a change: %s", status.text());
      return {};
    }
    for (const auto& sequence : ties_.scratch)
      now_.frame.push_back(reinterpret_cast<std::uintptr_t>(sequence.get()));
    return {};
  }

  Status prepare_promised() {
    if (!ties_.stream_values.empty()) STREAMGUARD_TRY(stay_on_stream());
    Kept* const earlier = history_.graphs.latest();
    const bool equal =
        earlier && reads() && earlier->contents.frame == now_.frame && earlier->contents.words == now_.words;
    if (equal && history_.was_confirmed && !history_.expects_equal) history_.reuses_buffers = true;
    const bool confirms = equal || !checks().confirm_keys;
    // The graph's hits were not among the ordered launches, and another graph may borrow its blocks.
    if (earlier && history_.was_confirmed && (!equal || now_.renamed) && shares_) {
      STREAMGUARD_TRY(earlier->graph->precede(stream_));
      InSequences<Runtime> in_order{&history_.launches, 1, stream_};
      STREAMGUARD_TRY(in_order.enter());
    }
    if (earlier && reads() && !equal)
      history_.change = name_difference(earlier->contents, now_, history_.signatures);
    if (earlier && !confirms && history_.expects_equal && !paused_) {
      history_.varies = true;
      promised_ = false;
      return prepare_compared();
    }
    if (equal && !now_.renamed) {
      STREAMGUARD_TRY(take_over(*earlier));
    } else {
      if (earlier) history_.graphs.drop_latest();
      STREAMGUARD_TRY(build(true));
    }
    if (confirms && kept_) {
      confirmed_ =
          share_on_own_line(std::unique_ptr<ConfirmedGraph<Runtime>>{new ConfirmedGraph<Runtime>{graph_}});
      confirmed_->scratch = ties_.scratch;
      confirmed_->cost = kept_->cost;
      confirmed_->watch.values = ties_.stream_values;
    }
    return {};
  }

  Status stay_on_stream() noexcept {
    std::uint64_t identity = 0;
    STREAMGUARD_TRY(stream_.identify(identity));
    turn_.home = identity;
    return {};
  }

  Status prepare_compared() {
    std::vector<Index> changed;
    Kept* const similar = history_.graphs.find(now_, changed);
    if (similar && changed.empty() && !now_.renamed) return take_over(*similar);
    if (!similar) history_.recordings = 1;

    const bool recurs = history_.graphs.note_miss(now_) && !history_.graphs.is_full() && !now_.renamed;
    const bool patches =
        similar && !now_.renamed && !recurs && similar->can_patch(now_, changed, captured_.capabilities);
    const bool pays = patches && Runtime::Graphs::is_patching_cheaper(now_.entries.size(), changed.size());
    if (similar && now_.renamed) {
      history_.change = {Errc::not_replayable,
                         "its stream-ordered allocations have new addresses in each call"};
    } else if (Kept* const latest = history_.graphs.latest(); latest && !pays) {
      history_.change = name_difference(latest->contents, now_, history_.signatures);
    }
    if (patches) {
      moved_ = std::any_of(changed.begin(), changed.end(),
                           [&](Index index) { return moves_address(similar->contents, index); });
      ScopeExit on_failure{[&] { history_.graphs.drop_latest(); }};
      if (similar->patch(now_, changed)) {
        on_failure.dismiss();
        loss_ = pays ? 0 : 1;
        return take_over(*similar);
      }
    } else if (similar && now_.renamed) {
      history_.graphs.drop_latest();
    }
    STREAMGUARD_TRY(build(true));
    if (recurs) loss_ = 2;
    return {};
  }

  [[nodiscard]] bool moves_address(const Contents<Runtime>& before, Index index) const {
    std::uintptr_t difference = 0;
    const auto& entry = now_.entries[index];
    now_.for_each_address(entry, [&](std::uintptr_t address) { difference += address * address; });
    before.for_each_address(entry, [&](std::uintptr_t address) { difference -= address * address; });
    return difference != 0;
  }

  /// Lets a kept graph do this recording's work, with this recording's eager steps. What the recording keeps
  /// alive lasts until the launch is done.
  Status take_over(Kept& kept) {
    std::vector<std::shared_ptr<HostStep<Runtime>>> steps;
    for (const auto& part : captured_.parts) {
      if (part.step) steps.push_back(part.step);
    }
    make_room(retired_, captured_.resources.size() + steps.size());
    if (!steps.empty()) kept.graph->swap_steps(steps);
    retired_.insert(retired_.end(), steps.begin(), steps.end());
    append(retired_, captured_.resources);
    kept_ = &kept;
    graph_ = kept.graph;
    return {};
  }

  Status build(bool keep) {
    const auto native = captured_.parts.front().graph.get();
    const std::size_t objects = captured_.resources.size();
    const auto counted = captured_.counted = cache_.evictor.bytes.make_part();
    STREAMGUARD_TRY_ASSIGN(
        SharedWork<Runtime> work,
        Inspection<Runtime>::inspect(std::move(captured_), *cache_.context, cache_.options.record.accept));
    repeatable_ = work->repeatable;
    if (!work->safe_once) return work->refusal;
    if (!work->refusal.ok()) hazard_ = work->refusal;
    keep = keep && hazard_.ok();
    if (keep && promised_) list_uses(work->uses);

    const auto evicted = std::move(turn_.graph);
    const bool inherits = keep && evicted && Runtime::Graphs::is_update_cheaper(now_.entries.size()) &&
                          evicted->graph->is_reusable_on(stream_);
    graph_ = inherits ? evicted->graph : Executable<Runtime>::create(cache_.context->queue);
    STREAMGUARD_TRY_ASSIGN(const GraphUpdate how, graph_->update(std::move(work)));
    const std::size_t bytes =
        graph_->with_version([](const auto& version) { return version.instance.bytes(); });
    STREAMGUARD_TRY_ASSIGN(auto cost, cache_.evictor.bytes.count(*counted, participants_, objects, bytes));
    if (!keep) return {};
    cost->stream_values = ties_.stream_values;
    updated_ = how == GraphUpdate::in_place;
    const bool patchable = !updated_ && graph_->with_version([&](const auto& version) {
      return version.instance.sole_exec() && version.instance.pieces.front().graph == native &&
             !version.instance.pieces.front().profile.has(NodeKind::child);
    });
    kept_ = &history_.graphs.add({graph_, now_, patchable, {}, std::move(cost)});
    built_ = moved_ = true;
    loss_ = Pace::build;
    return {};
  }

  void list_uses(std::vector<Range> uses) {
    for (const std::uintptr_t address : now_.addresses()) uses.push_back({address, 1});
    turn_.list_uses(uses);
  }

  /// Gives the graph its place among those that use the same memory, and a confirmed graph its watch.
  Status find_memory() {
    const bool watches = confirmed_ && checks().watch_memory;
    const bool orders = checks().order_memory && (moved_ || confirmed_);
    // A graph without its place must not run in a later call either.
    ScopeExit on_failure{[&] {
      kept_ = nullptr;
      history_.graphs.drop_latest();
    }};
    Footprint footprint;
    if (watches || orders) {
      STREAMGUARD_TRY(find_footprint<Runtime>(
          kept_->contents.addresses(), turn_.key, cache_.context->queue->holders.pools,
          watches ? confirmed_->watch.blocks : Liveness{}, watches && !history_.reuses_buffers, footprint));
    }
    if (watches) STREAMGUARD_TRY(confirmed_->watch.add_allocations(footprint.allocations));
    if (orders) STREAMGUARD_TRY(cache_.order->place(graph_, footprint, stream_, kept_->member, retired_));
    if (confirmed_) confirmed_->member = kept_->member;
    on_failure.dismiss();
    return {};
  }

  CacheState<Runtime>& cache_;
  KeyTurn& turn_;
  KeyHistory<Runtime>& history_;
  Contents<Runtime>& now_ = history_.reading;
  const Ref stream_;
  CapturedWork<Runtime> captured_;
  const Participants participants_;
  Ties<Runtime> ties_;
  Resources retired_;  ///< What has to last until this call's work is done.

  Kept* kept_ = nullptr;  ///< The graph's place among the key's graphs, or null if it runs once.
  typename Executable<Runtime>::Shared graph_;
  typename Executable<Runtime>::Launched launched_;
  std::shared_ptr<ConfirmedGraph<Runtime>> confirmed_;  ///< The graph that hits will launch, or null.
  Status hazard_;
  std::size_t loss_ = 0;  ///< What this call has cost beyond an eager one, as a Pace counts.

  bool promised_ = !KeyForms::always_records(turn_.key) && !history_.varies;
  bool shares_ = false;  ///< Whether the recording keeps objects, which the key's other graphs may keep too.
  /// Whether the recording has participants, and its work has not been queued yet.
  bool needs_launch_ = !participants_.empty();
  bool paused_ = false;
  bool repeatable_ = true;
  bool built_ = false;
  bool updated_ = false;
  bool moved_ = false;  ///< Whether the graph points to other addresses than at its last launch.
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
