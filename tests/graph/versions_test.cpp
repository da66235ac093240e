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

TEST_CASE("Changes to capabilities apply in turn") {
  const auto some = must(GraphCapabilities{}.with("children, +Fill-Updates branches;-children"));
  CHECK(some.to_string() == "baseline,branches,fill_updates");
  CHECK(must(some.with("baseline allocations")).to_string() == "baseline,allocations");
  CHECK(must(GraphCapabilities{}.with(some.to_string())) == some);
  CHECK(must(some.with("-branches +children allocations")).to_string() ==
        "baseline,children,allocations,fill_updates");
  CHECK(must(some.with("-branches baseline children")).to_string() == "baseline,children");
  for (const char* nothing : {"", " ", "\"\"", "' , '"}) CHECK(must(some.with(nothing)) == some);
}

TEST_CASE("A minus takes a capability away, however the value is quoted") {
  const auto both = must(GraphCapabilities{}.with("branches children"));
  for (const char* text : {"-branches -children", "\"-branches -children\"", " '-BRANCHES; -Children,'\r\n",
                           R"("-branches","-children")", R"("'-branches' '-children'")", "'baseline'"}) {
    CAPTURE(text);
    CHECK(must(both.with(text)) == GraphCapabilities{});
  }
}

TEST_CASE("A change that is unclear is refused, and the message shows the word") {
  const auto refuses = [](const std::string& text, const std::string& shown) {
    CAPTURE(text);
    const auto result = GraphCapabilities{}.with(text);
    CHECK((code(result) == Errc::invalid_option && mentions(result.error(), '"' + shown + "\" ")));
  };
  for (const char* word :
       {"branch", "-baseline", "+", "\"", "no-branches", "branches=0", "--branches", "+-branches",
        "[-branches]", "\"-branches", "\"-branches'", "-'branches'", "branches-children"})
    refuses(word, word);
  for (char c = '!'; c <= '~'; ++c) {
    const std::string mark(1, c);
    if (c == ',' || c == ';') continue;
    if (c != '+' && c != '-') refuses(mark + "branches", mark + "branches");
    refuses("branches" + mark, "branches" + mark);
    refuses(mark + " branches", mark);
  }
  refuses("\"-baseline\"", "-baseline");
  refuses("children ''", "''");
  refuses("-children,branches", "branches");
  refuses("\u2013branches", R"(\xe2\x80\x93branches)");
  refuses("\u2212branches", R"(\xe2\x88\x92branches)");
  refuses("\uff0dbranches", R"(\xef\xbc\x8dbranches)");
  refuses("\ufeff-branches", R"(\xef\xbb\xbf-branches)");
  refuses("\u00a0-branches", R"(\xc2\xa0-branches)");
  refuses("\x1b-branches", R"(\x1b-branches)");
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
  CHECK(test::take_reports().size() == 1);
}

GPU_TEST("Each bad value of the variable is reported once, also where a cache hides the error") {
  const Rig rig;
  const Setting none{"none"};
  const auto cache = must(sg::GraphCache::create(rig.recorder.device()));
  for (int call = 0; call < 8; ++call) must(cache.run(GraphKey{call % 2}, rig.stream, adding(rig.cell, 1)));
  must(rig.stream.sync());
  const auto reports = test::take_reports();
  REQUIRE(reports.size() == 1);
  CHECK(reports[0].code() == Errc::invalid_option);
  CHECK(mentions(reports[0], "STREAMGUARD_GRAPH_CAPABILITIES"));
  CHECK(mentions(reports[0], "\"none\""));

  const Setting off{"off"};
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads)
    thread = std::thread{[] { static_cast<void>(sg::graph_capabilities()); }};
  for (std::thread& thread : threads) thread.join();
  CHECK(test::take_reports().size() == 1);

  const Setting again{"none"};
  CHECK(code(sg::graph_capabilities()) == Errc::invalid_option);
  CHECK(test::take_reports().empty());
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
