// Pinned memory, and the pool as the host's arena.
#include "host.hpp"

namespace test {

inline constexpr long long mebibyte = 1 << 20;

/// The sum with an empty tensor is empty, so a run only copies "a" to the GPU.
inline Model copying_model() { return Model{}.input("a").input("b").node("y", "Add", {"a", "b"}); }

inline void copy_in(Ort::Session& session, long long bytes, const Ort::RunOptions& options = {}) {
  const std::int64_t count = bytes / 4;
  run(session, {{Floats(static_cast<std::size_t>(count)), {count, 1}}, {{}, {1, 0}}}, options);
}

GPU_TEST("A run with pinned tensors, or with a pageable input, does not block") {
  Host host;
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), stream.options());
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  Ort::Allocator own{session, host.pinned()};
  const std::int64_t count = length;
  const char* const feed = "x";
  const char* const fetch = "y";
  for (OrtAllocator* pinned : {static_cast<OrtAllocator*>(own),
                               static_cast<OrtAllocator*>(host.env.GetSharedAllocator(host.pinned()))}) {
    for (const bool pageable : {false, true}) {
      Floats values = ramp(1);
      auto x = pageable ? Ort::Value::CreateTensor(cpu, values.data(), length, &count, 1)
                        : Ort::Value::CreateTensor<float>(pinned, &count, 1);
      auto y = Ort::Value::CreateTensor<float>(pinned, &count, 1);
      if (!pageable) std::copy(values.begin(), values.end(), x.GetTensorMutableData<float>());
      float* const result = y.GetTensorMutableData<float>();
      session.Run({}, &feed, &x, 1, &fetch, &y, 1);
      std::fill_n(result, length, 0.0F);

      const Gate gate{std::chrono::seconds{5}};
      gate.hold(stream.handle);
      session.Run(no_wait(), &feed, &x, 1, &fetch, &y, 1);
      CHECK(Floats(result, result + length) == untouched);
      // The application may change a pageable input at once, and free a pinned one.
      std::fill(values.begin(), values.end(), 1.0F);
      x = Ort::Value{nullptr};
      std::fill_n(Ort::Value::CreateTensor<float>(pinned, &count, 1).GetTensorMutableData<float>(), length,
                  1.0F);
      gate.open();
      stream.sync();
      CHECK_FALSE(gate.expired());
      CHECK(Floats(result, result + length) == host.expected(gpu_model(), {ramp(1)}).values);
    }
  }
}

GPU_TEST("The result of a CPU node is uploaded without blocking") {
  Host host;
  const UserStream stream;
  const Model model = Model{}.input("x").node("a", "Abs", {"x"}).node("y", "Neg", {"a"});
  Ort::Session session = host.session(model, stream.options());
  Bound io{host, session, ramp(1)};
  const Gate gate{std::chrono::seconds{5}};
  gate.hold(stream.handle);
  io.run(no_wait());
  CHECK(io.result() == untouched);
  gate.open();
  stream.sync();
  CHECK_FALSE(gate.expired());
  CHECK(io.result() == host.expected(model, {ramp(1)}).values);
}

GPU_TEST("Pinned memory that the application passes as the CPU's is read in stream order") {
  Host host;
  const UserStream stream;
  Ort::Session session = host.session(gpu_model(), stream.options());
  const std::int64_t count = length;
  auto owner = Ort::Value::CreateTensor<float>(host.env.GetSharedAllocator(host.pinned()), &count, 1);
  float* const data = owner.GetTensorMutableData<float>();
  std::fill_n(data, length, 0.0F);
  const auto x = Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault),
                                          data, length, &count, 1);
  const Bound io{host, session, ramp(1)};
  auto y = Ort::Value::CreateTensor(host.memory(0), io.y.data(), length, &count, 1);
  const Gate gate{std::chrono::seconds{5}};
  gate.hold(stream.handle);
  REQUIRE(GPU(MemcpyAsync)(data, io.x.data(), io.x.bytes(), GPU(MemcpyDefault), stream.handle) ==
          GPU(Success));
  const char* const feed = "x";
  const char* const fetch = "y";
  session.Run(no_wait(), &feed, &x, 1, &fetch, &y, 1);
  gate.open();
  stream.sync();
  CHECK(io.result() == host.expected(gpu_model(), {ramp(1)}).values);
}

GPU_TEST("The statistics follow the session's tensors") {
  Host host;
  Ort::Session session = host.session(copying_model(), {{"arena.max_mem", "0x4000000"}});
  copy_in(session, 12 * mebibyte);
  Ort::Allocator allocator{session, host.memory(0)};
  const auto kept = allocator.GetAllocation(1024);
  for (const auto& [name, value] :
       std::unordered_map<std::string, long long>{{"Limit", 64 * mebibyte},
                                                  {"InUse", 1024},
                                                  {"MaxInUse", 12 * mebibyte},
                                                  {"MaxAllocSize", 12 * mebibyte},
                                                  {"TotalAllocated", 14 * mebibyte},
                                                  {"NumAllocs", 2},
                                                  {"NumArenaExtensions", 2},
                                                  {"NumArenaShrinkages", 0}}) {
    CAPTURE(name);
    CHECK(host.statistic(session, name.c_str()) == value);
  }
}

GPU_TEST("arena.max_mem limits a session's pool and a shared one, which free what is idle first") {
  Host host;
  const Options limit{{"arena.max_mem", std::to_string(24 * mebibyte)}};
  host.env.CreateSharedAllocator(host.device(0), OrtDeviceMemoryType_DEFAULT, OrtDeviceAllocator,
                                 Ort::KeyValuePairs{limit});
  for (const Options& options : {limit, Options{{"shared", "1"}}}) {
    Ort::Session session = host.session(copying_model(), options);
    copy_in(session, 12 * mebibyte);
    CHECK_FAILS("no error", copy_in(session, 20 * mebibyte));
    CHECK(host.statistic(session, "TotalAllocated") == 20 * mebibyte);
    CHECK_FAILS("Allocation failed", copy_in(session, 26 * mebibyte));
  }
}

GPU_TEST("The arena's options reserve memory at first, and give it back after runs that wait") {
  Host host;
  Ort::Session reserving =
      host.session(copying_model(), {{"arena.initial_chunk_size_bytes", std::to_string(40 * mebibyte)}});
  copy_in(reserving, 2 * mebibyte);
  copy_in(reserving, 30 * mebibyte);
  CHECK(host.statistic(reserving, "TotalAllocated") == 40 * mebibyte);

  Ort::Session releasing = host.session(
      copying_model(), {{"arena.cuda_mempool_release_threshold", std::to_string(13 * mebibyte)}});
  copy_in(releasing, 12 * mebibyte);
  copy_in(releasing, 20 * mebibyte, no_wait());
  // On CUDA the pool grows in place, so the second block takes in the bytes of the first.
  CHECK(host.statistic(releasing, "TotalAllocated") >= (is_cuda ? 20 : 32) * mebibyte);
  copy_in(releasing, 12 * mebibyte);
  CHECK(host.statistic(releasing, "TotalAllocated") == 12 * mebibyte);
}

GPU_TEST("A bad option of the arena is refused, and one without effect gets a warning") {
  Host host{COMPILING_PLUGIN};
  CHECK_FAILS("arena.max_mem is \"1GB\"", host.session(relu_model(), {{"arena.max_mem", "1GB"}}));
  CHECK_FAILS("no more than arena.max_mem",
              host.session(relu_model(), {{"arena.max_mem", "9"}, {"arena.initial_chunk_size_bytes", "10"}}));
  CHECK_FAILS("arena.max_mem is \"-2\"",
              host.env.CreateSharedAllocator(host.device(0), OrtDeviceMemoryType_DEFAULT, OrtDeviceAllocator,
                                             Ort::KeyValuePairs{Options{{"arena.max_mem", "-2"}}}));
  host.session(relu_model(), {{"arena.max_mem", "-1"}});
  for (const std::string key : {"arena.extend_strategy", "arena_max_mem", "enableGraphCapture"}) {
    host.session(relu_model(), {{key, "1"}});
    CHECK_THAT(host.take_log(), ContainsSubstring('"' + key + '"'));
  }
}

#if ORT_API_VERSION >= 25
GPU_TEST("A run that asks for it shrinks the pool, and the pinned memory that staged its input") {
  Host host;
  Ort::RunOptions shrink;
  shrink.AddConfigEntry("memory.enable_memory_arena_shrinkage", "gpu:0");
  for (const long long kept : {0LL, 12 * mebibyte}) {
    Ort::Session session =
        host.session(copying_model(), {{"arena.cuda_mempool_bytes_to_keep_on_shrink", std::to_string(kept)}});
    copy_in(session, 12 * mebibyte);
    CHECK(tap::live().pinned_allocations == 1);
    copy_in(session, 20 * mebibyte, shrink);
    CHECK(host.statistic(session, "TotalAllocated") == kept);
    CHECK(tap::live().pinned_allocations == 0);
  }
}
#endif

GPU_TEST("Ever larger shapes do not pile up idle memory") {
  Host host;
  Ort::Session session = host.session(copying_model());
  for (long long size = 8; size <= 40; size += 2) copy_in(session, size * mebibyte);
  CHECK(host.statistic(session, "TotalAllocated") <= mebibyte * 5 * 40);
}

GPU_TEST("A second free is reported by name, and harms no other tensor") {
  Host host{COMPILING_PLUGIN};
  const Ort::Session session = host.session(relu_model());
  Ort::Allocator allocator{session, host.memory(0)};
  const auto kept = allocator.GetAllocation(256);
  void* const block = allocator.Alloc(256);
  allocator.Free(block);
  allocator.Free(block);
  CHECK(std::exchange(host.probe.reports, {}).at(0).find("was it freed before?") != std::string::npos);
  CHECK(host.statistic(session, "InUse") == 256);
}

}  // namespace test
