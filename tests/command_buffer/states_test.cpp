// States, handles, devices and lifetimes.
#include <memory>

#include "command_buffer/helpers.hpp"

namespace test::commands {

GPU_TEST("A call in the wrong state is refused, and leaves the buffer as it was") {
  Rig rig;
  auto& buffer = rig.buffer;
  const auto child = nested_buffer();
  const auto command = must(buffer.add_kernel(adding(rig.x, 1)));
  const Body never = [](sg::Recording&) -> sg::Status { throw std::logic_error{"a refused trace ran"}; };
  const auto refused = [&](sg::CommandBufferState state, std::initializer_list<sg::Status> statuses) {
    for (const sg::Status& status : statuses) CHECK(status.code() == Errc::invalid_state);
    CHECK(buffer.state() == state);
    CHECK(buffer.size() == 1);
  };

  refused(sg::CommandBufferState::create,
          {buffer.submit(rig.stream.borrow()), buffer.begin_update(), buffer.cancel_update(),
           buffer.update_kernel(command, adding(rig.x, 1)), buffer.update_kernel(command, adding(rig.x, 7))});
  must(buffer.finalize());
  refused(sg::CommandBufferState::finalized,
          {buffer.finalize(), buffer.cancel_update(), buffer.add_empty().error(),
           buffer.add_nested(child).error(), buffer.add_trace(never).error(),
           buffer.update_kernel(command, adding(rig.x, 1)), buffer.update_kernel(command, adding(rig.x, 7))});
  must(buffer.begin_update());
  refused(sg::CommandBufferState::update,
          {buffer.submit(rig.stream.borrow()), buffer.begin_update(), buffer.add_empty().error(),
           buffer.add_nested(child).error(), buffer.add_trace(never).error()});
  CHECK(rig.run() == 1);
}

GPU_TEST("A nested buffer is never instantiated and cannot be submitted") {
  Rig rig;
  auto child = nested_buffer();
  must(child.add_kernel(adding(rig.x, 1)));
  const tap::Log log;
  must(child.finalize());
  const sg::Status status = child.submit(rig.stream.borrow());
  CHECK(log.total() == 0);
  CHECK(child.mode() == sg::CommandBufferMode::nested);
  CHECK(status.code() == Errc::invalid_state);
  CHECK_THAT(status.message(), ContainsSubstring("nested"));
}

GPU_TEST("A handle of another buffer, of a destroyed buffer or of none is refused") {
  const auto of_destroyed = must(nested_buffer().add_empty());
  Rig rig;
  auto& buffer = rig.buffer;
  auto other = nested_buffer();
  const auto own = must(buffer.add_kernel(adding(rig.x, 1)));
  const sg::Command strangers[] = {must(other.add_empty()), of_destroyed, {}};
  for (const sg::Command stranger : strangers) {
    CHECK(stranger != own);
    for (const sg::Status& status :
         {buffer.add_empty({own, stranger}).error(), buffer.add_nested(other, {stranger}).error(),
          buffer.add_trace(launching({adding(rig.x, 7)}), {stranger}).error(),
          buffer.set_label(stranger, "a"), buffer.set_priority(stranger, sg::Priority::high),
          buffer.describe(stranger).error()}) {
      CHECK(status.code() == Errc::foreign_command);
    }
  }
  CHECK(buffer.size() == 1);
  must(buffer.finalize());
  must(buffer.begin_update());
  for (const sg::Command stranger : strangers) {
    CHECK(code(buffer.update_kernel(stranger, adding(rig.x, 1))) == Errc::foreign_command);
  }
  must(buffer.update_kernel(own, adding(rig.x, 10)));
  CHECK(code(buffer.finalize()) == Errc::foreign_command);
  CHECK(rig.run() == 1);
}

GPU_TEST(
    "A handle stays valid while its buffer grows and moves, and a moved-from or closed buffer refuses "
    "calls") {
  Rig rig;
  const auto first = must(rig.buffer.add_kernel(adding(rig.x, 1)));
  auto last = first;
  for (int i = 0; i < 100; ++i) last = must(rig.buffer.add_empty({last}));
  auto moved = std::move(rig.buffer);
  CHECK(code(rig.buffer.add_empty()) == Errc::invalid_state);
  rig.buffer = std::move(moved);
  must(rig.buffer.finalize());
  must(rig.buffer.begin_update());
  must(rig.buffer.update_kernel(first, adding(rig.x, 7)));
  CHECK(rig.run() == 7);

  CHECK_OK(rig.buffer.close());
  CHECK_FALSE(rig.buffer);
  for (const sg::Status& status :
       {rig.buffer.submit(rig.stream.borrow()), rig.buffer.finalize(), rig.buffer.begin_update(),
        rig.buffer.update_kernel(first, adding(rig.x, 7)), nested_buffer().add_nested(rig.buffer).error()}) {
    CHECK(status.code() == Errc::invalid_state);
  }
}

GPU_TEST("A buffer cannot be made for a device that does not exist") {
  CHECK(code(sg::CommandBuffer::create(sg::DeviceId{device_count()})) == Errc::no_such_device);
}

GPU_TEST("A buffer runs on its own device, and refuses the streams, events and buffers of another") {
  NEED_VIRTUAL_GPUS();
  NEED_GPUS(2);
  const Buffer<int> ran_on{1, 3};
  const auto stream = must(sg::OwnedStream::create(gpu1));
  const auto stranger = must(sg::OwnedStream::create(gpu0));
  auto buffer = must(sg::CommandBuffer::create(gpu1));
  const auto kernel = must(buffer.add_kernel({report_device, {}, &ran_on[0]}));
  must(buffer.add_trace(launching({{report_device, {}, &ran_on[1]}})));
  CHECK(code(buffer.add_nested(nested_buffer())) == Errc::wrong_device);
  CHECK(code(buffer.add_event_record(must(sg::Event::create(gpu0)))) == Errc::wrong_device);
  must(buffer.finalize());
  CHECK(code(buffer.submit(stranger.borrow())) == Errc::wrong_device);
  must(buffer.submit(stream.borrow()));
  must(buffer.begin_update());
  must(buffer.update_kernel(kernel, {report_device, {}, &ran_on[2]}));
  must(buffer.finalize());
  must(buffer.submit(stream.borrow()));
  must(stream.sync());
  CHECK(Ints(ran_on.begin(), ran_on.end()) == Ints{1, 1, 1});
}

GPU_TEST("Attached objects live as long as the buffer") {
  auto early = std::make_shared<int>();
  auto late = std::make_shared<int>();
  Rig rig;
  must(rig.buffer.attach(early));
  must(rig.buffer.finalize());
  must(rig.buffer.attach(late));
  rig.run();
  CHECK(std::min(early.use_count(), late.use_count()) > 1);
  must(rig.buffer.close());
  CHECK(std::max(early.use_count(), late.use_count()) == 1);
}

GPU_TEST("A buffer destroyed with a launch queued does not wait, and its work and attachments outlive it") {
  auto attached = std::make_shared<int>();
  Rig rig;
  const auto queue = rig.buffer.release_queue();
  const auto root = must(rig.buffer.add_kernel(adding(rig.x, 1)));
  must(rig.buffer.add_kernel(adding(rig.y, 2), {root}));
  must(rig.buffer.add_kernel(adding(rig.z, 3), {root}));
  must(rig.buffer.attach(attached));
  must(rig.buffer.finalize());
  const Gate gate;
  gate.hold(rig.stream.get());
  rig.submit();
  must(rig.buffer.close());
  CHECK(attached.use_count() > 1);
  CHECK_FALSE(gate.expired());
  gate.open();
  must(queue.drain());
  CHECK(rig.xyz() == Ints{1, 2, 3});
  CHECK(attached.use_count() == 1);
}

}  // namespace test::commands
