#include "robustness/model_actor.hpp"

namespace robustness {

namespace {

/// Repeats a wait whose deadline is often too short.
Status in_slices(const std::function<Status(std::chrono::microseconds)>& wait) {
  for (std::chrono::microseconds time{50};; time *= 2) {
    Status status = wait(time);
    if (status.code() != Errc::timed_out) return status;
  }
}

}  // namespace

Actor::Actor(World& world, Chain& chain, std::uint32_t seed)
    : world_{world}, chain_{chain}, random_{seed}, place_{find_place()} {}

void Actor::act(const ThreadSetting& thread) {
  struct Choice {
    const char* name;
    void (Actor::*operation)();
    unsigned weight;  ///< In percent.
  };
  static constexpr std::array<Choice, 21> choices{{
      {"launch", &Actor::launch, 4},
      {"use the memory pool", &Actor::use_memory_pool, 5},
      {"use an eager step", &Actor::use_eager_step, 3},
      {"stall", &Actor::stall, 6},
      {"move", &Actor::move, 10},
      {"verify", &Actor::verify, 3},
      {"use a timer", &Actor::use_timer, 1},
      {"release", &Actor::release, 6},
      {"record", &Actor::record, 3},
      {"capture", &Actor::capture, 3},
      {"fail to record", &Actor::fail_to_record, 2},
      {"replay", &Actor::replay, 8},
      {"update", &Actor::update, 6},
      {"discard", &Actor::discard, 2},
      {"use the shared graph", &Actor::use_shared_graph, 7},
      {"use the cache", &Actor::use_cache, 8},
      {"use the cache with no key", &Actor::use_cache_with_no_key, 4},
      {"use the provider", &Actor::use_provider, 11},
      {"use a command buffer", &Actor::use_buffer, 8},
      {"tidy", &Actor::tidy, 3},
      {"renew", &Actor::renew, 1},
  }};
  std::size_t chosen = 0;
  for (unsigned draw = below(100); draw >= choices.at(chosen).weight;) draw -= choices.at(chosen++).weight;
  try {
    (this->*choices[chosen].operation)();
    thread.expect_intact();
  } catch (const std::runtime_error& failure) {
    throw std::runtime_error{std::string{choices[chosen].name} + ": " + failure.what()};
  }
}

void Actor::verify() {
  must(below(2) == 0 ? here().sync() : in_slices([&](auto time) { return here().sync_for(time); }));
  chain_.expect_agreement();
}

// Streams

View Actor::Place::view() const {
  if (owned) return owned->borrow();
  return lease ? lease->borrow() : provided->stream();
}

Actor::Place Actor::find_place() {
  Place place;
  place.site = world_.sites[below(world_.sites.size())].get();
  const sg::DeviceId device = place.site->device;
  const unsigned kind = below(8);
  const sg::StreamOptions options{sg::StreamFlags::non_blocking,
                                  below(4) == 0 ? sg::Priority::high : sg::Priority::normal};
  Status refusal;
  if (kind < 5) {
    auto lease = world_.streams.get()->acquire(device, options);
    if (lease) place.lease = std::move(*lease);
    refusal = lease.error();
  } else if (kind < 7) {
    auto stream = place.site->provider.get()->acquire();
    if (stream) place.provided = std::move(*stream);
    refusal = stream.error();
  }
  if (refusal.code() != Errc::pool_exhausted) must(refusal);
  if (!place.lease && !place.provided) place.owned = must(sg::OwnedStream::create(device, options));
  return place;
}

void Actor::order(View waiter, View producer) {
  const Site& from = *world_.sites[static_cast<std::size_t>(producer.device().value())];
  const unsigned how = below(8);
  if (how < 4) {
    must(from.events.get()->wait(waiter, producer));
  } else if (how < 6) {
    auto notification = must(sg::Notification::create(*from.queue.get()));
    must(notification.activate(producer));
    if (how == 4) return must(notification.wait_on(waiter));
    if (must(notification.query())) return;
    must(below(2) == 0 ? notification.wait_on_host()
                       : in_slices([&](auto time) { return notification.wait_on_host_for(time); }));
  } else {
    const auto event = must(from.events.get()->acquire());
    must(event->record(producer));
    must(waiter.wait(*event));
  }
}

void Actor::launch() {
  const unsigned salt = even_salt();
  must(chain_.kernel(salt).launch(here()));
  must(chain_.count().launch(here()));
  chain_.advance(salt);
}

// Lets the host get ahead, so that a missing wait shows. Nobody opens the gate, since any operation may
// block.
void Actor::stall() {
  gate_.emplace(std::chrono::microseconds{500});
  hold(*gate_, here());
  launch();
}

void Actor::move() {
  Place next = find_place();
  order(next.view(), here());
  std::swap(place_, next);
}

void Actor::release() {
  auto keepsake = std::make_unique<Chain::Keepsake>(chain_);
  keepsake->needed_by_steps_so_far();
  must(site().queue.get()->release_after(here(), std::move(keepsake)));
}

// The hash passes through a block that other threads have had, and will have.
void Actor::use_memory_pool() {
  const unsigned salt = even_salt();
  void* const block = must(site().memory.allocate(here(), 256));
  must(chain_.enqueue_through(static_cast<unsigned*>(block), here(), salt));
  must(site().memory.free(here(), block));
  chain_.advance(salt);
}

// Graphs

Body Actor::keeping(unsigned salt, Chain::Keepsake*& keepsake) {
  return [this, salt, &keepsake](sg::Recording& recording) {
    auto made = std::make_unique<Chain::Keepsake>(chain_);
    keepsake = made.get();
    STREAMGUARD_TRY(recording.attach(std::move(made)));
    return chain_.enqueue(recording, salt);
  };
}

void Actor::record() {
  const unsigned salt = any_salt();
  Chain::Keepsake* keepsake = nullptr;
  auto graph = must(site().recorder.get()->record(keeping(salt, keepsake)));
  belongings().recorded = Recorded{std::move(graph), salt, keepsake};
}

void Actor::capture() {
  const unsigned salt = any_salt();
  const bool aborts = below(4) == 0;
  // Another thread may be waiting for a provider's stream, which a capture must not meet.
  if (place_.provided) return record();
  Chain::Keepsake* keepsake = nullptr;
  auto open = must(site().recorder.get()->begin(here()));
  must(keeping(salt, keepsake)(open.recording()));
  expect(here().sync().code() == Errc::stream_capturing, "a wait for a capturing stream is refused");
  if (!aborts) belongings().recorded = Recorded{must(open.end()), salt, keepsake};
}

void Actor::fail_to_record() {
  Chain::Keepsake* keepsake = nullptr;
  const Body failing = [&](sg::Recording& recording) {
    STREAMGUARD_TRY(keeping(any_salt(), keepsake)(recording));
    return Status{Errc::limit_exceeded, "the body gives up"};
  };
  const auto recorder = site().recorder.get();
  auto& recorded = belongings().recorded;
  const Status status =
      recorded ? recorder->update(recorded->graph, failing).error() : recorder->record(failing).error();
  expect(status.code() == Errc::limit_exceeded, "the body's error comes back");
}

void Actor::replay() {
  if (!belongings().recorded) record();
  Recorded& recorded = *belongings().recorded;
  must(recorded.graph.launch(here()));
  chain_.advance(recorded.salt);
  recorded.keepsake->needed_by_steps_so_far();
}

void Actor::update() {
  replay();
  Recorded& recorded = *belongings().recorded;
  recorded.salt = any_salt();
  must(site().recorder.get()->update(recorded.graph, keeping(recorded.salt, recorded.keepsake)));
}

void Actor::discard() {
  replay();
  site().discarded.put(std::move(belongings().recorded->graph));
  belongings() = {};
}

void Actor::use_shared_graph() {
  if (below(4) == 0) must(site().recorder.get()->update(*site().counter, site().counting(below(4) == 0)));
  must(site().counter->launch(here()));
  ++site().launches;
}

void Actor::use_cache() {
  const unsigned salt = below(3);
  const auto cache = site().cache.get();
  for (unsigned calls = 1 + below(3); calls > 0; --calls) {
    must(cache->run(chain_.key(salt), here(), chain_.body(salt)));
    const Status reason = cache->fallback_reason(chain_.key(salt));
    expect(reason.ok() || reason.code() == Errc::limit_exceeded ||
               reason.message().find(" had work ") != std::string::npos,
           "nothing is amiss but that the cache thrashes, or that it has seen other threads' work");
    chain_.advance(salt);
  }
  if (below(8) != 0) return;
  cache->erase_buffer(chain_.hash(), 1);
  expect(!cache->is_recorded(chain_.key(salt)), "a key goes with its buffer");
}

void Actor::use_cache_with_no_key() {
  const auto cache = site().cache.get();
  unsigned salt = below(4);
  for (unsigned calls = 1 + below(5); calls > 0; --calls) {
    if (below(3) == 0) salt = below(1000);
    must(cache->run(here(), chain_.body(salt)));
    chain_.advance(salt);
  }
}

void Actor::use_eager_step() {
  constexpr unsigned salt = 100;
  const Body body = [&chain = chain_](sg::Recording& recording) {
    STREAMGUARD_TRY(chain.enqueue(recording, salt + 1));
    STREAMGUARD_TRY(recording.eager([&chain](View on) { return chain.kernel(salt).launch(on); }));
    return chain.count().launch(recording.stream());
  };
  const auto cache = site().cache.get();
  for (int call = 0; call < 3; ++call) {
    must(cache->run(chain_.key(salt), here(), body));
    chain_.advance(salt + 1);
    chain_.advance(salt);
  }
}

// Reading the timer is the only wait, and it stands for the latest launch.
void Actor::use_timer() {
  const unsigned salt = any_salt();
  const auto timer = must(sg::Timer::create(site().device));
  const Body body = [&](sg::Recording& recording) {
    STREAMGUARD_TRY(timer.start(recording.stream()));
    STREAMGUARD_TRY(chain_.enqueue(recording, salt));
    return timer.stop(recording.stream());
  };
  const auto graph = must(site().recorder.get()->record(body));
  for (unsigned launches = 1 + below(2); launches > 0; --launches) {
    must(graph.launch(here()));
    chain_.advance(salt);
  }
  must(timer.elapsed());
  chain_.expect_agreement();
}

void Actor::use_buffer() {
  auto& buffered = belongings().buffered;
  const std::array<unsigned, 2> salts{even_salt(), below(4)};
  const unsigned change = below(4);
  if (!buffered) {
    auto buffer = must(sg::CommandBuffer::create(site().device, {}, *site().queue.get()));
    const auto kernel = must(buffer.add_kernel(chain_.kernel(salts[0])));
    const auto count = must(buffer.add_kernel(chain_.count(), {kernel}));
    const auto trace = must(buffer.add_trace(chain_.key(salts[1]), chain_.body(salts[1]), {count}));
    must(buffer.finalize());
    buffered = Buffered{std::move(buffer), kernel, trace, salts};
  } else if (change > 0) {
    sg::CommandBuffer& buffer = buffered->buffer;
    const unsigned traced = change == 1 ? salts[1] : buffered->salts[1];
    must(buffer.begin_update());
    must(buffer.update_kernel(buffered->kernel, chain_.kernel(salts[0])));
    must(buffer.update_trace(buffered->trace, chain_.key(traced), chain_.body(traced)));
    must(change == 3 ? buffer.cancel_update() : buffer.finalize());
    if (change != 3) buffered->salts = {salts[0], traced};
  }
  must(buffered->buffer.submit(here()));
  for (const unsigned salt : buffered->salts) chain_.advance(salt);
}

// Providers

Status Actor::record_or_run(sg::Run& run, unsigned salt) {
  const sg::GraphKey key = chain_.key(salt);
  const unsigned how = below(3);
  if (how == 0) return run.launch(chain_.body(salt));
  if (how == 1) return run.launch_graph(key, chain_.body(salt));
  STREAMGUARD_TRY(run.begin_graph(key));
  return run.launch(chain_.body(salt));
}

void Actor::use_provider() {
  const auto provider = site().provider.get();
  const unsigned salt = below(2);
  const auto sync = below(4) == 0 ? sg::Sync::yes : sg::Sync::no;
  if (below(2) == 0 && !place_.provided) {
    auto run = provider->begin_run(here());
    must(run.error());
    must(record_or_run(*run, salt));
    const bool timed = sync == sg::Sync::yes && below(2) == 0;
    must(timed ? in_slices([&](auto time) { return run->end_for(time); }) : run->end(sync));
    chain_.advance(salt);
    if (sync == sg::Sync::yes) chain_.expect_agreement();
    return;
  }
  auto run = provider->begin_run();
  if (run.error().code() == Errc::pool_exhausted) return;
  must(run.error());
  order(run->stream(), here());
  must(run->launch_graph(chain_.key(salt), chain_.body(salt)));
  chain_.advance(salt);
  must(run->free_pinned_after(must(provider->allocator().allocate_pinned(64))));
  order(here(), run->stream());
  must(run->end(sync));
}

// What other threads notice

void Actor::tidy() {
  const unsigned what = below(8);
  if (what == 0) must(site().queue.get()->collect());
  if (what == 1) must(site().queue.get()->drain());
  if (what == 2) site().cache.get()->erase_id(below(3));
  if (what == 3) site().cache.get()->clear();
  if (what == 4) site().provider.get()->release_graph(below(2));
  if (what == 5) must(site().provider.get()->sync());
  if (what == 6) must(in_slices([&](auto time) { return site().provider.get()->sync_for(time); }));
  if (what == 7) must(in_slices([&](auto time) { return site().queue.get()->drain_for(time); }));
}

void Actor::renew() {
  const unsigned kind = below(Site::kinds + 1);
  return kind == Site::kinds ? world_.renew_streams() : site().renew(kind);
}

}  // namespace robustness
