// What each version of the runtime is trusted with, and how a user changes that.
#include <link.h>
#include <streamguard/runtime/detail/hip_release.hpp>

#include <cstddef>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

#include "helpers.hpp"

namespace graph_test {
namespace {

using streamguard::GraphCapabilities;
using streamguard::detail::hip_version;
using streamguard::detail::HipFile;
using streamguard::detail::shown_on_hip;
using streamguard::detail::tested_hips;

/// Sets STREAMGUARD_GRAPH_CAPABILITIES for a while.
class Setting {
 public:
  // NOLINTBEGIN(concurrency-mt-unsafe)
  explicit Setting(const char* value) {
    if (const char* before = std::getenv(name)) before_ = before;
    ::setenv(name, value, 1);
  }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { ::setenv(name, before_.c_str(), 1); }
  // NOLINTEND(concurrency-mt-unsafe)

 private:
  static constexpr const char* name = "STREAMGUARD_GRAPH_CAPABILITIES";
  std::string before_;
};

}  // namespace

TEST_CASE("Only the exact versions that were tried have capabilities, and none has any on Windows") {
  for (const auto& tested : tested_hips) {
    CAPTURE(tested.release);
    const HipFile file{"libamdhip64.so", tested.build_id != nullptr ? tested.build_id : ""};
    CHECK(must(GraphCapabilities{}.with(shown_on_hip(tested.version, file, false))) != GraphCapabilities{});
    CHECK(std::string{shown_on_hip(tested.version, file, true)}.empty());
    CHECK(std::string{shown_on_hip(tested.version + 1, file, false)}.empty());
  }
  CHECK(std::string{shown_on_hip(hip_version(7, 14), {}, false)}.empty());
}

TEST_CASE("Releases with one version are told apart by AMD's number, or else by the build") {
  constexpr int hip64 = hip_version(6, 4, 43484);
  constexpr int hip72 = hip_version(7, 2, 53211);
  const char* const tested = "afd62b782919369ab4ab8a50bbd60edabfe475db";
  const char* const other = "afd62b782919369ab4ab8a50bbd60edabfe475dc";
  const auto granted = [](int version, const HipFile& file) {
    return *shown_on_hip(version, file, false) != '\0';
  };
  CHECK(granted(hip72, {"libamdhip64.so.7.2.70204", other}));
  CHECK(granted(hip72, {"libamdhip64-1a2b3c4d.so.7.2.70204", ""}));
  CHECK(granted(hip64, {"libamdhip64.so.6.4.60403", other}));
  CHECK(granted(hip_version(5, 7, 31921), {"libamdhip64.so.5.7.50701", ""}));
  CHECK_FALSE(granted(hip72, {"libamdhip64.so.7.2.70203", tested}));
  CHECK_FALSE(granted(hip72, {"libamdhip64.so.6.4.60403", tested}));
  CHECK_FALSE(granted(hip64, {"libamdhip64.so.6.4.60402", other}));
  CHECK_FALSE(granted(hip64, {"libamdhip64.so.10.0.100000", other}));
  for (const char* name : {"libamdhip64.so.7.2.53211", "libamdhip64.so.7", "libamdhip64.so", ""}) {
    CAPTURE(name);
    CHECK(granted(hip72, {name, tested}));
    CHECK_FALSE(granted(hip72, {name, other}));
    CHECK_FALSE(granted(hip72, {name, ""}));
  }
  for (const char* name :
       {"libamdhip64.so.6.4.43484", "libamdhip64.so.6.4.43484-9a63ab0", "libamdhip64.so", ""}) {
    CAPTURE(name);
    CHECK(granted(hip64, {name, other}));
  }
}

TEST_CASE("Changes to capabilities apply in turn, and an unknown one is named") {
  const auto some = must(GraphCapabilities{}.with("children, +Fill-Updates branches;-children"));
  CHECK(some.to_string() == "baseline,branches,fill_updates");
  CHECK(must(some.with("baseline allocations")).to_string() == "baseline,allocations");
  CHECK(must(GraphCapabilities{}.with(some.to_string())) == some);
  for (const char* wrong : {"branch", "-baseline", "+"}) {
    const Status status = some.with(wrong).error();
    CHECK(status.code() == Errc::invalid_option);
    CHECK(mentions(status, wrong));
  }
}

GPU_TEST("The environment forces the baseline or grants more, and an option overrides it") {
  const Rig rig;
  const auto second_recording = [&](const sg::RecordOptions& options) {
    auto graph = must(rig.recorder.record(adding(rig.cell, 1), options));
    return must(rig.recorder.update(graph, adding(rig.cell, 2), options));
  };
  const Setting more{"baseline,recording_updates"};
  CHECK(must(sg::graph_capabilities()).to_string() == "baseline,recording_updates");
  CHECK(second_recording({}) == GraphUpdate::in_place);
  CHECK(second_recording({CaptureMode::this_thread, false, GraphCapabilities{}}) == GraphUpdate::rebuilt);
  const Setting baseline{"baseline"};
  CHECK(second_recording({}) == GraphUpdate::rebuilt);
  const Setting misspelt{"basline"};
  const Status status = rig.recorder.record(adding(rig.cell, 1)).error();
  CHECK(status.code() == Errc::invalid_option);
  CHECK(mentions(status, "STREAMGUARD_GRAPH_CAPABILITIES"));
}

#if !defined(STREAMGUARD_TEST_CUDA)

TEST_CASE("The loaded HIP is found behind the tap, with the name and the build id of its file") {
  using streamguard::detail::ElfObject;
  using streamguard::detail::ElfSegment;
  static_assert(sizeof(ElfSegment) == sizeof(Elf64_Phdr) &&
                offsetof(ElfSegment, bytes) == offsetof(Elf64_Phdr, p_memsz));
  static_assert(offsetof(ElfObject, segment_count) == offsetof(dl_phdr_info, dlpi_phnum));

  std::ifstream maps{"/proc/self/maps"};
  std::string path;
  while (std::getline(maps, path) && path.find("/libamdhip64") == std::string::npos) path.clear();
  REQUIRE_FALSE(path.empty());
  path.erase(0, path.find('/'));
  std::string head(4096, '\0');
  std::ifstream{path}.read(head.data(), 4096);
  const std::size_t note = head.find(std::string{"\3\0\0\0GNU", 8});  // The id's size stands before this.
  std::string id;
  if (note != std::string::npos) {
    for (const char byte : head.substr(note + 8, static_cast<unsigned char>(head[note - 4])))
      id += {"0123456789abcdef"[byte >> 4 & 15], "0123456789abcdef"[byte & 15]};
  }

  std::vector<std::string> found;
  streamguard::detail::for_each_hip_file(
      [&](const HipFile& file) { found.push_back(file.name + (" " + std::string{file.build_id})); });
  CHECK(found == std::vector{path.substr(path.rfind('/') + 1) + " " + id});
}

TEST_CASE("The manual's table of capabilities is the library's") {
  std::ostringstream page;
  page << std::ifstream{STREAMGUARD_RUNTIMES_PAGE}.rdbuf();
  const auto has_row = [&](const std::string& first, const auto& cell) {
    std::string row = "\n| " + first + " |";
    for (const auto& tested : tested_hips) row += " " + cell(tested) + " |";
    INFO(row);
    CHECK(page.str().find(row + " ") != std::string::npos);
  };
  has_row("Capability", [](const auto& tested) { return std::string{"HIP "} + tested.release; });
  GraphCapabilities::for_each([&](const std::string& name, bool GraphCapabilities::*flag) {
    has_row("`" + name + "`", [&](const auto& tested) {
      return std::string{must(GraphCapabilities{}.with(tested.capabilities)).*flag ? "yes" : "no"};
    });
  });
}

GPU_TEST("Two nodes with one id show in HIP's drawing of a graph") {
  if (hip_before(505)) SKIP("this runtime draws no graphs");
  const Rig rig;
  const auto graph = rig.record(adding(rig.cell, 1, 2));
  const std::string path = "drawing-" + std::to_string(::getpid()) + ".dot";
  std::ostringstream drawing;
#if HIP_VERSION >= 50500000
  must(hipGraphDebugDotPrint(graph.native(), path.c_str(), 0));
#endif
  drawing << std::ifstream{path}.rdbuf();
  std::remove(path.c_str());
  const auto repeats_an_id = [](const std::string& text) {
    streamguard::detail::HipPrintout printout;
    printout.parse(text);
    return printout.repeats_an_id();
  };
  CHECK_FALSE(repeats_an_id(drawing.str()));
  const std::size_t first = drawing.str().find("\n\"graph_");
  CHECK(repeats_an_id(drawing.str() +
                      drawing.str().substr(first, drawing.str().find("];", first) + 2 - first)));
}

#endif

}  // namespace graph_test
