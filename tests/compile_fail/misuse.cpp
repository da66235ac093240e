// Misuse that must not compile. Each `error:` comment holds a pattern that the diagnostic for the next line
// must match, with g++ and with clang++. Every other line must compile. A static assertion fires once for
// each type, so no two lines share one.
#if defined(STREAMGUARD_TEST_CUDA)
#include <streamguard/cuda.hpp>
namespace sg = streamguard::cuda;
#else
#include <streamguard/hip.hpp>
namespace sg = streamguard::hip;
#endif

void use(sg::BorrowedStream);
void use(sg::Runtime::Stream);
constexpr sg::DeviceId device{0};

sg::OwnedStream make_owner();
const sg::OwnedStream make_constant_owner();
sg::Result<sg::StreamHolder> make_holder();

void views_of_temporaries(sg::Result<sg::OwnedStream>& named, sg::StreamPool& pool,
                          sg::ProviderStreams& provider) {
  use(named->borrow());
  use(named.value().get());
  // error: deleted
  use(make_owner().borrow());
  // error: deleted
  use(make_owner().get());
  // error: deleted
  use(make_constant_owner().borrow());
  // error: discards qualifiers|rvalue
  static_cast<void>(make_owner().weak());
  use(*named);
  // error: deleted
  use(make_owner());
  // error: deleted
  use(make_holder().value());
  // error: deleted
  use(pool.acquire(device).value());
  // error: deleted
  static_cast<void>(sg::StreamHolder{*named});
  // error: a view of a temporary owner would dangle
  use(sg::OwnedStream::create(device)->borrow());
  // error: deleted
  use((*sg::OwnedStream::create(device)).borrow());
  // error: deleted
  use(sg::OwnedStream::create(device).value().borrow());
  // error: deleted
  use(sg::OwnedStream::create(device).value().get());
  // error: deleted
  use(sg::StreamHolder{make_owner()}.borrow());
  // error: deleted
  use(sg::StreamHolder{make_owner()}.get());
  // error: a view of a temporary owner would dangle
  use(make_holder()->get());
  // error: a view of a temporary owner would dangle
  use(pool.acquire(device)->borrow());
  // error: deleted
  use(pool.acquire(device).value().borrow());
  // error: deleted
  use((*pool.acquire(device)).get());
  // error: a view of a temporary owner would dangle
  use(provider.begin_run()->stream());
  // error: deleted
  use(provider.begin_run().value().stream());
  // error: a view of a temporary owner would dangle
  static_cast<void>(sg::Event::create(device)->get());
  // error: deleted
  static_cast<void>(sg::Event::create(device).value().get());
}

void views_of_zero(sg::StreamValidator validator) {
  use(validator.validate(nullptr).value());
  // error: deleted
  static_cast<void>(validator.validate(0));
  // error: ambiguous
  static_cast<void>(validator.validate(NULL));
  // error: no matching
  use(sg::BorrowedStream{0});
  // error: conversion from .int
  const sg::BorrowedStream converted = 0;
  const sg::ProviderOptions on_null{device, nullptr};
  // error: deleted
  const sg::ProviderOptions on_zero{device, 0};
}

void ownership(sg::BorrowedStream view, sg::OwnedStream& owner, sg::ScopedDevice& guard, sg::Run& run) {
  const sg::OwnedStream moved = std::move(owner);
  // error: conversion from .*BorrowedStream
  const sg::OwnedStream from_view = view;
  // error: deleted
  const sg::OwnedStream copy = owner;
  // error: deleted
  const sg::ScopedDevice moved_guard = std::move(guard);
  // error: deleted
  const sg::Run moved_run = std::move(run);
}

struct ForGraph;
struct ForBuffer;
struct ForRecording;
struct ForQueue;

void attachments(sg::Graph& graph, sg::CommandBuffer& buffer, sg::Recording& recording,
                 sg::ReleaseQueue& queue, sg::BorrowedStream stream, int* bare) {
  // error: must have a complete type
  static_cast<void>(graph.attach(std::shared_ptr<ForGraph>{}));
  // error: must have a complete type
  static_cast<void>(buffer.attach(std::shared_ptr<ForBuffer>{}));
  // error: must have a complete type
  static_cast<void>(recording.attach(std::shared_ptr<ForRecording>{}));
  extern std::unique_ptr<ForQueue> declared;
  // error: must have a complete type
  static_cast<void>(queue.release_after(stream, std::move(declared)));
  // error: pass a std::unique_ptr or a std::shared_ptr
  static_cast<void>(graph.attach(bare));
}

void scale(float* data, int count);
void greet(std::string name);

void kernels(float* floats, double* doubles, const float* constants) {
  const sg::Kernel right{scale, {}, floats, 3};
  // error: no matching|invalid conversion
  const sg::Kernel too_few{scale, {}, floats};
  // error: no matching
  const sg::Kernel too_many{scale, {}, floats, 3, 4};
  // error: no matching
  const sg::Kernel wrong_type{scale, {}, doubles, 3};
  // error: no matching|discards qualifiers
  const sg::Kernel drops_const{scale, {}, constants, 3};
  // error: must be trivially copyable
  const sg::Kernel not_trivial{greet, {}, "you"};
}

void clear(sg::CommandBuffer& buffer, void* memory) {
  static_cast<void>(buffer.add_memset(memory, std::uint8_t{0}, 16));
  // error: to clear n bytes, pass std::uint8_t
  static_cast<void>(buffer.add_memset(memory, 0, 16));
}

void answers(sg::BorrowedStream stream) {
  if (stream.query().value()) use(stream);
  // error: is ambiguous here
  if (stream.query()) use(stream);
}

void ignored_results(sg::BorrowedStream stream) {
  static_cast<void>(stream.sync());
  // error: nodiscard
  stream.sync();
  // error: nodiscard
  sg::OwnedStream::create(device);
  // error: nodiscard
  sg::ScopedDevice{device};
}
