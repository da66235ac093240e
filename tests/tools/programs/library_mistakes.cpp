// Mistakes that are made through streamguard's own types.
#include <streamguard/hip.hpp>

#include <stdexcept>

#include "scene.hpp"

namespace mistakes {
namespace {

namespace sg = streamguard::hip;

constexpr sg::DeviceId device{0};

void must_be_ok(const streamguard::Status& status) {
  if (!status.ok()) throw std::runtime_error{status.message()};
}

template <class Result>
auto value_of(Result result) {
  if (!result) must_be_ok(result.error());
  return std::move(*result);
}

unsigned* new_block(const sg::MemoryPool& pool, const sg::OwnedStream& stream, std::size_t bytes = 1024) {
  return static_cast<unsigned*>(value_of(pool.allocate(stream.borrow(), bytes)));
}

}  // namespace

MISTAKE(command_buffer_edge) {
  auto stream = value_of(sg::OwnedStream::create(device));
  auto buffer = value_of(sg::CommandBuffer::create(device));
  unsigned* const other = s.new_memory();
  const auto fill = value_of(buffer.add_memset(s.data, 7U, Scene::count));
  const std::vector<sg::Command> edges(s.mended ? 1 : 0, fill);
  value_of(buffer.add_kernel({test::combine, {}, other, s.data, nullptr, 0U}, edges));
  must_be_ok(buffer.finalize());
  must_be_ok(buffer.submit(stream.borrow()));
  must_be_ok(stream.sync());
}

MISTAKE(pool_block_freed) {
  const auto stream = value_of(sg::OwnedStream::create(device));
  const auto pool = value_of(sg::MemoryPool::create(device));
  unsigned* const block = new_block(pool, stream);
  if (s.mended) s.write(stream.get(), block + 2);
  must_be_ok(pool.free(stream.borrow(), block));
  if (!s.mended) s.write(stream.get(), block + 2);
}

// Unless it is told of the reader, the pool hands the block out again at once.
MISTAKE(pool_block_on_two_streams) {
  const auto stream = value_of(sg::OwnedStream::create(device));
  const auto reader = value_of(sg::OwnedStream::create(device));
  const auto pool = value_of(sg::MemoryPool::create(device));
  for (int round = 0; round < 10; ++round) {
    unsigned* const block = new_block(pool, stream);
    s.write(stream.get(), block);
    s.make_wait(reader.get(), stream.get());
    s.read(reader.get(), block);
    if (s.mended) must_be_ok(pool.use_on(reader.borrow(), block));
    must_be_ok(pool.free(stream.borrow(), block));
    must_be_ok(pool.publish_frees(reader.borrow()));
  }
}

// Mended, the block is freed within the capture, so that the pool keeps it for the graph.
MISTAKE(pool_block_replayed) {
  const auto stream = value_of(sg::OwnedStream::create(device));
  const auto pool = value_of(sg::MemoryPool::create(device));
  unsigned* const block = new_block(pool, stream);
  hipGraphExec_t graph = s.capture(stream.get(), [&] {
    s.write(stream.get(), block);
    if (s.mended) must_be_ok(pool.free(stream.borrow(), block));
  });
  if (!s.mended) must_be_ok(pool.free(stream.borrow(), block));
  must(hipGraphLaunch(graph, stream.get()));
  must_be_ok(stream.sync());
}

// The cache cannot see a pool of the user's. A key that declares the block says that its new owner is meant.
MISTAKE(cached_graph_has_new_owner) {
  const auto stream = value_of(sg::OwnedStream::create(device));
  const auto cache = value_of(sg::GraphCache::create(device));
  const auto key = s.mended ? sg::GraphKey{1}.buffer(s.data, 512) : sg::GraphKey{1};
  const auto body = [&](sg::BorrowedStream on) { s.write(on.get(), s.data); };
  const auto run = [&] {
    must_be_ok(cache.run(key, stream, body));
    if (s.mended) must_be_ok(cache.run(stream, body));
    must_be_ok(stream.sync());
  };
  carve(s.data, 128, stream.get());
  for (int call = 0; call < 6; ++call) run();
  give_back(s.data, 128, stream.get());
  carve(s.data, 128, stream.get());
  run();
}

MISTAKE(command_buffer_has_new_owner) {
  const auto stream = value_of(sg::OwnedStream::create(device));
  const auto pool = value_of(sg::MemoryPool::create(device));
  auto buffer = value_of(sg::CommandBuffer::create(device));
  unsigned* const first = new_block(pool, stream);
  const auto fill = value_of(buffer.add_memset(first, 7U, 64));
  must_be_ok(buffer.finalize());
  must_be_ok(pool.free(stream, first));
  unsigned* const second = new_block(pool, stream);
  if (s.mended) {
    must_be_ok(buffer.begin_update());
    must_be_ok(buffer.update_memset(fill, second, 7U, 64));
    must_be_ok(buffer.finalize());
  }
  for (int round = 0; round < 2; ++round) must_be_ok(buffer.submit(stream));
  must_be_ok(stream.sync());
}

}  // namespace mistakes
