// The record of calls.
#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>

#include "core.hpp"
#include "immortal.hpp"

namespace tap {
namespace detail {

struct LogEntry {
  Id id{};
  int device = 0;
  std::size_t handle_count = 0;
  std::array<const void*, 6> handles{};

  void add(const void* handle) { handles.at(handle_count++) = handle; }
  [[nodiscard]] const void* const* begin() const { return handles.data(); }
  [[nodiscard]] const void* const* end() const { return handles.data() + handle_count; }
  [[nodiscard]] bool has(const void* handle) const { return std::find(begin(), end(), handle) != end(); }
};

struct LogData {
  std::vector<LogEntry> entries;
};

namespace {

struct Logs {
  std::mutex mutex;
  std::condition_variable grown;
  std::vector<LogData*> open;
  /// Spares calls the lock while nobody listens.
  std::atomic<bool> any{false};
};

Logs& logs() { return immortal<Logs>(); }

template <class Match>
std::size_t count_if(const LogData& data, Match match) {
  const std::lock_guard lock{logs().mutex};
  return static_cast<std::size_t>(std::count_if(data.entries.begin(), data.entries.end(), match));
}

template <class Match>
bool wait_for_match(const LogData& data, std::chrono::milliseconds deadline, Match match) {
  std::unique_lock lock{logs().mutex};
  return logs().grown.wait_for(lock, deadline,
                               [&] { return std::any_of(data.entries.begin(), data.entries.end(), match); });
}

auto named(std::string_view name) {
  return [id = find_call(name)](const LogEntry& entry) { return entry.id == id; };
}

auto named(std::string_view name, const void* handle) {
  return
      [id = find_call(name), handle](const LogEntry& entry) { return entry.id == id && entry.has(handle); };
}

auto in_role(Role role) {
  return [role](const LogEntry& entry) { return role_of(entry.id) == role; };
}

}  // namespace

void log_call(const Call& call) {
  if (!logs().any.load(std::memory_order_relaxed)) {
    return;
  }
  LogEntry entry{call.id, current_device()};
  if (call.stream) {
    entry.add(*call.stream);
  }
  const bool frees = call.id == Id::Free || call.id == Id::FreeAsync || call.id == Id::HostFree;
  void* const memory = frees ? call.pointer(0) : nullptr;
  for (const void* handle : {call.events[0], call.events[1], call.graph, call.exec, memory}) {
    if (handle != nullptr) {
      entry.add(handle);
    }
  }
  const std::lock_guard lock{logs().mutex};
  for (LogData* data : logs().open) {
    data->entries.push_back(entry);
  }
  logs().grown.notify_all();
}

}  // namespace detail

using detail::LogEntry;
using detail::logs;

Log::Log() : data_{std::make_unique<detail::LogData>()} {
  const std::lock_guard lock{logs().mutex};
  logs().open.push_back(data_.get());
  logs().any = true;
}

Log::~Log() {
  const std::lock_guard lock{logs().mutex};
  auto& open = logs().open;
  open.erase(std::find(open.begin(), open.end(), data_.get()));
  logs().any = !open.empty();
}

std::size_t Log::total() const {
  const std::lock_guard lock{logs().mutex};
  return data_->entries.size();
}

std::size_t Log::count(std::string_view name) const { return detail::count_if(*data_, detail::named(name)); }

std::size_t Log::count(std::string_view name, const void* handle) const {
  return detail::count_if(*data_, detail::named(name, handle));
}

bool Log::touched(const void* handle) const {
  return detail::count_if(*data_, [handle](const LogEntry& entry) { return entry.has(handle); }) != 0;
}

std::size_t Log::host_waits() const { return detail::count_if(*data_, detail::in_role(detail::Role::waits)); }

std::size_t Log::creations() const {
  return detail::count_if(*data_, detail::in_role(detail::Role::creates));
}

std::vector<int> Log::devices(std::string_view name) const {
  const auto match = detail::named(name);
  std::vector<int> result;
  const std::lock_guard lock{logs().mutex};
  for (const LogEntry& entry : data_->entries) {
    if (match(entry)) {
      result.push_back(entry.device);
    }
  }
  return result;
}

std::string Log::names() const {
  std::string text;
  for (const Record& record : records()) {
    text.append(text.empty() ? "" : " ").append(record.name);
  }
  return text;
}

std::vector<Record> Log::records() const {
  std::vector<Record> result;
  const std::lock_guard lock{logs().mutex};
  result.reserve(data_->entries.size());
  for (const LogEntry& entry : data_->entries) {
    result.push_back({name_of(entry.id), entry.device, std::vector<const void*>(entry.begin(), entry.end())});
  }
  return result;
}

void Log::clear() {
  const std::lock_guard lock{logs().mutex};
  data_->entries.clear();
}

bool Log::wait_for(std::string_view name, std::chrono::milliseconds deadline) const {
  return detail::wait_for_match(*data_, deadline, detail::named(name));
}

bool Log::wait_for(std::string_view name, const void* handle, std::chrono::milliseconds deadline) const {
  return detail::wait_for_match(*data_, deadline, detail::named(name, handle));
}

}  // namespace tap
