// Two plugins, each with its own copy of the library.
#include <dlfcn.h>
#include <unistd.h>

#include <array>

#include "robustness/basics.hpp"
#include "robustness/plugin.hpp"
#include "support/known_leak.hpp"

namespace robustness {
namespace {

/// The plugins lie beside the program, wherever the build tree has been copied to.
std::string beside_program(const char* name) {
  std::array<char, 4096> buffer{};
  expect(readlink("/proc/self/exe", buffer.data(), buffer.size() - 1) > 0, "the program has a path");
  const std::string program = buffer.data();
  return program.substr(0, program.rfind('/') + 1) + name;
}

class Plugin {
 public:
  explicit Plugin(const char* name)
      : path_{beside_program(name)}, handle_{dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)} {
    if (handle_ == nullptr) give_up(dlerror());
    api_ = static_cast<const PluginApi*>(dlsym(handle_, "robustness_plugin"));
    expect(api_ != nullptr, "the plugin exports its table");
  }
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin() {
    if (handle_ != nullptr) dlclose(handle_);
  }

  const PluginApi* operator->() const { return api_; }

  /// Whether it has left the process. dlclose succeeds even for one that has to stay.
  bool unload() {
    Dl_info found{};
    return dlclose(std::exchange(handle_, nullptr)) == 0 &&
           dlopen(path_.c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr && dladdr(api_, &found) == 0;
  }

 private:
  std::string path_;
  void* handle_;
  const PluginApi* api_;
};

/// HIP 5.2 would abort, so a plugin's page stays there.
std::size_t pages_to_unpin() { return test::is_cuda || test::runtime_version() >= 507 ? 1 : 0; }

}  // namespace

GPU_TEST("One plugin uses and destroys what another made, and both unload", "[plugins]") {
  const test::Buffer<int> counter{last_device().value()};
  Plugin first{FIRST_PLUGIN};
  Plugin second{SECOND_PLUGIN};
  REQUIRE(first->use != second->use);

  Parcel* const parcel = first->make(last_device().value(), test::add, counter.data());
  first->add_graphs(parcel);
  int added = second->use(parcel);
  added += first->use(parcel);
  added += second->use(parcel);
  CHECK(counter[0] == added);
  second->destroy(parcel);

  CHECK(first.unload());
  CHECK(second.unload());
}

GPU_TEST("Streams, events and pools outlive the plugin that made them", "[plugins]") {
  const test::Buffer<int> counter{last_device().value()};
  Plugin first{FIRST_PLUGIN};
  Plugin second{SECOND_PLUGIN};
  Parcel* const parcel = first->make(last_device().value(), test::add, counter.data());
  int added = first->use(parcel);
  REQUIRE(first.unload());

  added += second->use(parcel);
  CHECK(counter[0] == added);
  second->destroy(parcel);
}

GPU_TEST("A plugin can borrow objects, drain their queue and unload, again and again", "[plugins]") {
  const test::Buffer<int> counter{last_device().value()};
  const Plugin owner{FIRST_PLUGIN};
  Parcel* const parcel = owner->make(last_device().value(), test::add, counter.data());
  owner->add_graphs(parcel);
  int added = owner->use(parcel) + owner->use(parcel);  // The owner's code confirms the cache's key.
  for (int round = 0; round < 3; ++round) {
    Plugin guest{SECOND_PLUGIN};
    added += guest->use(parcel);
    CHECK(guest.unload());
    added += owner->use(parcel);
  }
  CHECK(counter[0] == added);
  owner->destroy(parcel);
}

GPU_TEST("A plugin that is unloaded leaves no pinned memory behind", "[plugins]") {
  const test::Buffer<int> counter{last_device().value()};
  for (int round = 0; round < 3; ++round) {
    const tap::Log log;
    Plugin plugin{FIRST_PLUGIN};
    Parcel* const parcel = plugin->make(last_device().value(), test::add, counter.data());
    plugin->use(parcel);
    plugin->decide(parcel);
    plugin->destroy(parcel);
    CHECK(log.count("HostRegister") == 1);
    CHECK(log.count("HostUnregister") == 0);
    REQUIRE(plugin.unload());
    CHECK(log.count("HostUnregister") == pages_to_unpin());
  }
  CHECK(counter[0] == 6);
}

GPU_TEST("A plugin unloads whichever call fails, and then unpins nothing that may be in use", "[plugins]") {
  const test::Buffer<int> counter{last_device().value()};
  const test::KnownLeak page_after_a_failure;
  for (int n = 1;; ++n) {
    Plugin plugin{FIRST_PLUGIN};
    Parcel* const parcel = plugin->make(last_device().value(), test::add, counter.data());
    plugin->decide(parcel);
    plugin->destroy(parcel);
    const tap::Log log;
    const tap::Fault fault{n};
    REQUIRE(plugin.unload());
    if (!fault.fired()) break;
    INFO(log.names());
    if (fault.name() == "Malloc" || fault.name() == "Free") CHECK(log.count("HostUnregister") == 0);
  }
}

#if !defined(STREAMGUARD_TEST_CUDA)

GPU_TEST("The plugin that closes an unloaded plugin's last event takes its pinned memory over", "[plugins]") {
  const test::Buffer<int> counter{last_device().value()};
  Plugin first{FIRST_PLUGIN};
  Plugin second{SECOND_PLUGIN};
  Parcel* const parcel = first->make(last_device().value(), test::add, counter.data());
  first->use(parcel);
  const tap::Log log;
  REQUIRE(first.unload());
  second->use(parcel);
  second->destroy(parcel);
  CHECK(log.count("Free") + log.count("HostUnregister") == 0);

  Parcel* const later = second->make(last_device().value(), test::add, counter.data());
  second->use(later);
  second->destroy(later);
  CHECK(log.count("HostRegister") == 0);
  REQUIRE(second.unload());
  CHECK(log.count("HostUnregister") == pages_to_unpin());
}

GPU_TEST("A plugin that has abandoned a stream unloads without waiting for the device", "[plugins]") {
  const auto stuck = must(sg::OwnedStream::create(test::gpu0));
  const test::KnownLeak page;
  Plugin plugin{FIRST_PLUGIN};
  const test::Gate gate;
  hold(gate, stuck);
  plugin->order(stuck.get(), 0, stuck.get(), 0);
  plugin->abandon(stuck.get(), 0);
  REQUIRE(plugin.unload());
  CHECK_FALSE(gate.expired());
}

GPU_TEST("A plugin's pinned memory stays until another device's stream has passed its wait", "[plugins]") {
  const auto producer = must(sg::OwnedStream::create(test::gpu0));
  const auto waiter = must(sg::OwnedStream::create(last_device()));
  Plugin plugin{FIRST_PLUGIN};
  const test::Gate early;
  const test::Gate late{std::chrono::milliseconds{300}};
  hold(early, producer);
  hold(late, waiter);
  plugin->order(waiter.get(), waiter.device().value(), producer.get(), producer.device().value());
  early.open();
  REQUIRE(plugin.unload());
  CHECK((pages_to_unpin() == 0 || must(waiter.query())));
  CHECK_OK(waiter.sync());
}

#endif

GPU_TEST("A recording keeps a buffer that another plugin drops", "[plugins]") {
  const test::Buffer<int> counter{last_device().value()};
  const Plugin first{FIRST_PLUGIN};
  const Plugin second{SECOND_PLUGIN};
  Parcel* const parcel = first->make(last_device().value(), test::add, counter.data());
  first->add_graphs(parcel);
  CHECK(first->keeps_dropped_buffer(parcel, second->drop_buffer));
  CHECK(second->keeps_dropped_buffer(parcel, first->drop_buffer));
  first->destroy(parcel);
}

GPU_TEST("Side streams outlive the plugin whose launch has made them", "[plugins]") {
  const test::Buffer<int> counter{last_device().value()};
  const Plugin owner{FIRST_PLUGIN};
  Parcel* const parcel = owner->make(last_device().value(), test::add, counter.data());
  owner->add_graphs(parcel);
  Plugin guest{SECOND_PLUGIN};
  guest->submit(parcel);
  CHECK(guest.unload());
  owner->submit(parcel);
  CHECK(counter[0] == 2);
  owner->destroy(parcel);
}

}  // namespace robustness
