// Which objects are alive, which captures are open, and what misuse of them has been seen.
#include <algorithm>
#include <cstdio>
#include <mutex>
#include <set>
#include <unordered_map>
#include <utility>

#include "../support/vendor.hpp"
#include "core.hpp"
#include "immortal.hpp"

namespace tap {
namespace detail {
namespace {

/// A destroyed object keeps its entry until a new one takes its address.
struct Object {
  std::uint64_t serial = 0;
  int device = 0;
  bool alive = true;
  /// The member of Live that counts it; null if it is not counted.
  std::size_t Live::*counter = nullptr;
  // Streams.
  bool blocking = false;
  bool stuck = false;
  std::optional<int> priority;
  // Events. The serial tells the stream from a later one at its address.
  void* last_stream = nullptr;
  std::uint64_t last_stream_serial = 0;
  // Graphs.
  bool fresh_from_capture = false;
};

using Table = std::unordered_map<void*, Object>;

struct Ledger {
  std::mutex mutex;
  Table streams;
  Table events;
  Table graphs;
  Table execs;
  Table memory;
  /// Where the counted objects are. ASan reuses no address for long, so the tables fill with dead ones.
  std::set<std::pair<Table*, void*>> counted;
  std::vector<ledger::Capture> captures;
  std::vector<std::string> violations;
  std::uint64_t serials = 0;

  std::array<Table*, 5> tables() { return {&streams, &events, &graphs, &execs, &memory}; }
};

Ledger& book() { return immortal<Ledger>(); }

Object* find(Table& table, void* handle) {
  const auto found = table.find(handle);
  return found == table.end() ? nullptr : &found->second;
}

bool is_dead(Table& table, void* handle) {
  const Object* object = find(table, handle);
  return object != nullptr && !object->alive;
}

/// The table that a creating or destroying call works on, and how its objects are counted.
std::pair<Table*, std::size_t Live::*> account_of(Id id) {
  switch (id) {
    case Id::StreamCreate:
    case Id::StreamDestroy:
      return {&book().streams, &Live::streams};
    case Id::EventCreate:
    case Id::EventDestroy:
      return {&book().events, &Live::events};
    case Id::GraphCreate:
    case Id::GraphClone:
    case Id::StreamEndCapture:
    case Id::GraphDestroy:
      return {&book().graphs, &Live::graphs};
    case Id::GraphInstantiate:
    case Id::GraphExecDestroy:
      return {&book().execs, &Live::execs};
    case Id::HostMalloc:
      return {&book().memory, &Live::pinned_allocations};
    default:
      return {&book().memory, &Live::device_allocations};
  }
}

bool concerns_ledger(const Call& call) {
  const Role role = role_of(call.id);
  return call.stream || call.events[0] != nullptr || call.exec != nullptr || role == Role::creates ||
         role == Role::destroys || call.id == Id::DeviceReset;
}

int violation(const Call& call, const void* handle, const char* what, int code = error::invalid_handle) {
  std::array<char, 32> address{};
  static_cast<void>(std::snprintf(address.data(), address.size(), "%p", handle));
  book().violations.push_back(std::string{name_of(call.id)} + "(" + address.data() + "): " + what);
  return code;
}

int check_stream(const Call& call, void* stream) {
  const bool asks_device = call.id == Id::StreamGetDevice;
  if (is_hip && is_legacy(stream) &&
      (asks_device || call.id == Id::StreamGetFlags || call.id == Id::StreamGetPriority)) {
    return violation(call, stream, "the legacy handle crashes this query from HIP 6.3 on");
  }
  // HIP looks the handle up before it answers which device a stream is on.
  if (is_special(stream) || (is_hip && asks_device)) {
    return 0;
  }
  const Object* object = find(book().streams, stream);
  if (object == nullptr) {
    return is_hip7 ? violation(call, stream, "use of an unknown stream, which HIP 7 does not check") : 0;
  }
  if (object->alive) {
    return 0;
  }
  return violation(call, stream,
                   call.id == Id::StreamDestroy ? "destroyed twice" : "use of a destroyed stream",
                   is_hip && !is_hip7 ? error::context_is_destroyed : error::invalid_handle);
}

int check_event(const Call& call, void* event) {
  const Object* object = find(book().events, event);
  if (object == nullptr || call.id == Id::EventDestroy) {
    return 0;
  }
  if (!object->alive) {
    return violation(call, event, "use of a destroyed event");
  }
  // A CUDA event outlives its stream.
  const bool reads_stream = is_hip && (call.id == Id::EventQuery || call.id == Id::EventSynchronize);
  if (reads_stream && object->last_stream_serial != 0) {
    const Object* stream = find(book().streams, object->last_stream);
    if (stream == nullptr || !stream->alive || stream->serial != object->last_stream_serial) {
      return violation(call, event, "the stream that this event was last recorded on has been destroyed");
    }
  }
  return 0;
}

int admit_destruction(const Call& call) {
  Table& table = *account_of(call.id).first;
  void* const handle = call.pointer(0);
  if (call.id == Id::StreamDestroy ? is_special(handle) : handle == nullptr && &table != &book().memory) {
    return violation(call, handle, "destroying a special handle");
  }
  if (is_dead(table, handle)) {
    return violation(call, handle, "destroyed twice");
  }
  // A captured free takes effect only if its graph runs.
  const auto& open = book().captures;
  const bool captured = call.id == Id::FreeAsync &&
                        std::any_of(open.begin(), open.end(),
                                    [&](const auto& capture) { return capture.stream == call.pointer(1); });
  if (Object* object = find(table, handle)) {
    object->alive = captured;
    object->counter = nullptr;
  }
  return 0;
}

template <class Match>
void erase_captures(Match match) {
  auto& open = book().captures;
  open.erase(std::remove_if(open.begin(), open.end(), match), open.end());
}

void close_capture(void* stream) {
  erase_captures([stream](const ledger::Capture& capture) {
    return capture.stream == stream && (!is_per_thread(stream) || capture.thread == this_thread().serial);
  });
}

void open_capture(const Call& call, void* stream) {
  const Object* object = find(book().streams, stream);
  // The mode is the last argument, also when capturing into a given graph.
  const auto mode = static_cast<Mode>(call.integer(call.arity - 1));
  book().captures.push_back({stream, mode, this_thread().serial,
                             object != nullptr ? object->device : current_device(),
                             object == nullptr || object->blocking});
}

void enter_creation(const Call& call) {
  const bool captured = call.id == Id::StreamEndCapture;
  void* const* const out = call.pointer<void*>(captured ? 1 : 0);
  if (out == nullptr || *out == nullptr) {
    return;
  }
  const auto [table, counter] = account_of(call.id);
  if (Object* given = find(*table, *out); captured && given != nullptr && given->alive) {
    given->fresh_from_capture = false;  // The capture went into the caller's own graph.
    return;
  }
  Object object;
  object.serial = ++book().serials;
  object.device = current_device();
  object.counter = this_thread().untracked == 0 ? counter : nullptr;
  object.blocking = call.id == Id::StreamCreate && (call.arity < 2 || (call.integer(1) & 1) == 0);
  object.fresh_from_capture = captured;
  table->insert_or_assign(*out, object);
  book().counted.insert({table, *out});
}

void enter_record(void* event, void* stream) {
  if (Object* object = find(book().events, event)) {
    const Object* on = find(book().streams, stream);
    object->last_stream = stream;
    object->last_stream_serial = on != nullptr ? on->serial : 0;
  }
}

/// Every runtime destroys the device's streams, so using one later is misuse. What becomes of the other
/// objects varies, so they are forgotten.
void enter_reset(int device) {
  erase_captures([device](const ledger::Capture& capture) { return capture.device == device; });
  for (Table* table : book().tables()) {
    for (auto entry = table->begin(); entry != table->end();) {
      if (entry->second.device != device) {
        ++entry;
      } else if (table == &book().streams) {
        (entry++)->second.alive = false;
      } else {
        entry = table->erase(entry);
      }
    }
  }
}

bool leaves_capture_open(int end_result) {
  return end_result == error::capture_wrong_thread || end_result == error::capture_unmatched ||
         end_result == error::invalid_value;
}

}  // namespace

void add_violation(std::string text) {
  const std::lock_guard lock{book().mutex};
  book().violations.push_back(std::move(text));
}

namespace ledger {

int admit(const Call& call) {
  if (!concerns_ledger(call)) {
    return 0;
  }
  const std::lock_guard lock{book().mutex};
  if (const int code = call.stream ? check_stream(call, *call.stream) : 0; code != 0) {
    return code;
  }
  for (void* event : call.events) {
    if (const int code = check_event(call, event); code != 0) {
      return code;
    }
  }
  if (role_of(call.id) != Role::destroys) {
    return is_dead(book().execs, call.exec)
               ? violation(call, call.exec, "use of a destroyed executable graph")
               : 0;
  }
  const int code = admit_destruction(call);
  if (code == 0 && call.id == Id::StreamDestroy) {
    close_capture(call.pointer(0));
  }
  return code;
}

void settle(const Call& call, int result) {
  if (call.id == Id::StreamGetCaptureInfo && result == 0 && call.arity > 3 && call.pointer(3) != nullptr) {
    // A capture's own graph may have taken the address of a destroyed one.
    const std::lock_guard lock{book().mutex};
    if (void* graph = *call.pointer<void*>(3); is_dead(book().graphs, graph)) {
      book().graphs.erase(graph);
    }
    return;
  }
  const Role role = role_of(call.id);
  const bool changes = role == Role::creates || (role == Role::destroys && result != 0) ||
                       call.id == Id::StreamBeginCapture || call.id == Id::EventRecord ||
                       call.id == Id::DeviceReset;
  if (!changes) {
    return;
  }
  void* const stream = call.stream.value_or(nullptr);
  const std::lock_guard lock{book().mutex};
  if (call.id == Id::StreamEndCapture && !leaves_capture_open(result)) {
    close_capture(stream);
  }
  if (result != 0) {
    if (Object* spared =
            role == Role::destroys ? find(*account_of(call.id).first, call.pointer(0)) : nullptr) {
      spared->alive = true;
    }
  } else if (role == Role::creates) {
    enter_creation(call);
  } else if (call.id == Id::StreamBeginCapture) {
    open_capture(call, stream);
  } else if (call.id == Id::EventRecord) {
    enter_record(call.events[0], stream);
  } else {
    int device = 0;
    if (GPU(GetDevice)(&device) == GPU(Success)) {
      enter_reset(device);
    }
  }
}

bool take_captured_graph(void* graph) {
  const std::lock_guard lock{book().mutex};
  Object* object = find(book().graphs, graph);
  if (object == nullptr || !object->fresh_from_capture) {
    return false;
  }
  object->alive = false;
  return true;
}

std::optional<Stream> find_stream(void* stream) {
  const std::lock_guard lock{book().mutex};
  const Object* object = find(book().streams, stream);
  if (object == nullptr || !object->alive) {
    return std::nullopt;
  }
  return Stream{object->device, object->stuck, object->priority};
}

void set_priority(void* stream, int priority) {
  const std::lock_guard lock{book().mutex};
  if (Object* object = find(book().streams, stream)) {
    object->priority = priority;
  }
}

void set_stuck(void* stream) {
  const std::lock_guard lock{book().mutex};
  if (Object* object = find(book().streams, stream)) {
    object->stuck = true;
  }
}

void* last_stream(void* event) {
  const std::lock_guard lock{book().mutex};
  const Object* object = find(book().events, event);
  return object != nullptr ? object->last_stream : nullptr;
}

std::vector<Capture> captures() {
  const std::lock_guard lock{book().mutex};
  return book().captures;
}

}  // namespace ledger

namespace {

constexpr std::array<std::pair<std::size_t Live::*, const char*>, 7> counters{{
    {&Live::streams, "stream"},
    {&Live::events, "event"},
    {&Live::graphs, "graph"},
    {&Live::execs, "executable graph"},
    {&Live::device_allocations, "device allocation"},
    {&Live::pinned_allocations, "pinned allocation"},
    {&Live::captures, "open capture"},
}};

}  // namespace
}  // namespace detail

using detail::book;

bool operator==(const Live& a, const Live& b) {
  return std::all_of(detail::counters.begin(), detail::counters.end(),
                     [&](const auto& counter) { return a.*counter.first == b.*counter.first; });
}

std::string to_string(const Live& live) {
  std::string text;
  for (const auto& [counter, noun] : detail::counters) {
    if (const std::size_t count = live.*counter; count != 0) {
      text += (text.empty() ? "" : ", ") + std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
    }
  }
  return text.empty() ? "nothing" : text;
}

Live live() {
  Live result;
  const std::lock_guard lock{book().mutex};
  for (const auto& [table, handle] : book().counted) {
    const detail::Object* object = detail::find(*table, handle);
    if (object != nullptr && object->alive && object->counter != nullptr) {
      ++(result.*object->counter);
    }
  }
  result.captures = book().captures.size();
  return result;
}

std::vector<std::string> take_violations() {
  const std::lock_guard lock{book().mutex};
  return std::exchange(book().violations, {});
}

void write_off_leaks() {
  const Pause pause;
  for (const detail::ledger::Capture& capture : detail::ledger::captures()) {
    auto* const stream = static_cast<GPU(Stream_t)>(capture.stream);
    GPU(Graph_t) graph = nullptr;
    const int result = GPU(StreamEndCapture)(stream, &graph);
    if (result == 0) {
      static_cast<void>(GPU(GraphDestroy)(graph));
    } else if (result == error::capture_wrong_thread && !detail::is_special(stream)) {
      static_cast<void>(GPU(StreamDestroy)(stream));  // The only way to end another thread's capture.
    }
  }
  const std::lock_guard lock{book().mutex};
  book().captures.clear();
  book().counted.clear();
}

Untracked::Untracked() { ++detail::this_thread().untracked; }
Untracked::~Untracked() { --detail::this_thread().untracked; }

}  // namespace tap
