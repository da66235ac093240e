// hsa_amd_memory_async_batch_copy.
#include <string>

#include "raw.hpp"

namespace vgpu_test {
namespace {

using vgpu::CopyRequest;

void run_alone(CopyRequest request) {
  const RawSignal done;
  request.completion = done;
  HSA_OK(copy_batch(&request, 1, 0, nullptr));
  REQUIRE(done.finishes());
}

TEST_CASE(
    "Each copy of a batch waits for all dependencies, keeps its lists, and counts its signal down once") {
  const int first = GENERATE(0, 1);
  std::string from = "abcdefgh";
  std::string to = "........";
  const RawSignal held[2];
  const RawSignal done{2};
  void* sources[] = {&from[2], &from[4]};
  void* targets[] = {&to[3], &to[5]};
  std::size_t sizes[] = {1, 3};
  const CopyRequest requests[] = {copy_request(0, to.data(), from.data(), 2, done),
                                  copy_request(0, targets, sources, as_number(sizes), done, 2)};
  const hsa_signal_t dependencies[] = {held[0], held[1]};
  HSA_OK(copy_batch(requests, 2, 2, dependencies));
  sizes[1] = 0;
  held[first].finish();
  CHECK(done.stays_unfinished());
  CHECK(to == "........");
  held[1 - first].finish();
  REQUIRE(done.finishes());
  CHECK(to == "ab.c.efg");
}

TEST_CASE("A broadcast copies one source to each target") {
  std::string from = "abc";
  std::string to = "........";
  void* targets[] = {to.data(), &to[3], &to[6]};
  run_alone(copy_request(1, targets, from.data(), 2, {}, 3));
  CHECK(to == "ab.ab.ab");
}

TEST_CASE("A swap exchanges bytes, alone or in a list") {
  std::string first = "abcdef";
  std::string second = "UVWXYZ";
  CopyRequest single = copy_request(2, first.data(), second.data(), 2, {});
  single.size_of_to = 2;
  run_alone(single);
  void* sources[] = {&first[3], &first[5]};
  void* targets[] = {&second[2], &second[4]};
  const std::size_t sizes[] = {2, 1};
  run_alone(copy_request(2, targets, sources, as_number(sizes), {}, 2));
  CHECK(first == "UVcWXY");
  CHECK(second == "abdefZ");
}

TEST_CASE("A batch copies boxes between pitched memory") {
  std::string from = "abcdefghijklmnop";
  std::string to(24, '.');
  vgpu::BoxCorner sources[] = {{{from.data(), 4, 8}, {1, 0, 0}}, {{from.data(), 4, 8}, {3, 1, 1}}};
  vgpu::BoxCorner targets[] = {{{to.data(), 4, 12}, {0, 1, 0}}, {{to.data(), 4, 12}, {3, 0, 0}}};
  const hsa_dim3_t sizes[] = {{2, 2, 2}, {1, 1, 1}};
  run_alone(copy_request(6, targets, sources, as_number(sizes), {}, 2));
  CHECK(to == "...pbc..fg......jk..no..");
}

TEST_CASE("A batch with one copy that cannot be made starts none") {
  char from = 'a';
  char to = '.';
  const RawSignal done;
  const CopyRequest good = copy_request(0, &to, &from, 1, done);
  std::vector<CopyRequest> bad(9, good);
  bad[0].version = 2;
  bad[1].type = 3;  // Its source is indirect.
  bad[2].before.kind = 1;
  bad[3].after.kind = 1;
  bad[4].type = CopyRequest::swap;       // Its sizes differ.
  bad[5].type = CopyRequest::broadcast;  // It has no entries.
  bad[6].from = nullptr;
  bad[7].to = nullptr;
  bad[8].completion = {};
  for (const CopyRequest& each : bad) {
    CAPTURE(&each - bad.data());
    const CopyRequest requests[] = {good, each};
    CHECK(copy_batch(requests, 2, 0, nullptr) != HSA_STATUS_SUCCESS);
  }
  CHECK(copy_batch(&good, 0, 0, nullptr) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
  CHECK(done.stays_unfinished());
  CHECK(to == '.');
}

}  // namespace
}  // namespace vgpu_test
