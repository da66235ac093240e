#pragma once

// What the layers above may ask of a runtime. `Hip` and `Cuda` have the members of RuntimeContract, and their
// `Graphs` and `Mapping` those of the other two; nothing here is defined or called. tests/runtime/check
// compiles the whole library against these declarations, so a member that is used and not listed here fails
// that check.
//
// A function that returns a Status has taken its error out of the last-error slot. Tags say what a function
// needs:
//   [device]   The device of its objects is current. Without this tag only a special handle needs that.
//   [relaxed]  The thread is in relaxed capture mode; see Note [Relaxed mode]. This implies [device].

#include <cstddef>
#include <cstdint>
#include <vector>

#include "streamguard/core/types.hpp"
#include "streamguard/runtime/detail/graph_types.hpp"
#include "streamguard/runtime/graph_capabilities.hpp"

STREAMGUARD_BEGIN_NAMESPACE
namespace detail {

template <bool LikeCuda>
struct GraphsContract;
struct MappingContract;

/// `LikeCuda` gives each constant that selects code one of its two values.
template <bool LikeCuda>
struct RuntimeContract {
  enum class Error {};
  // Handles are pointers. A Stream of 0, 1 or 2 is the null, the legacy or the per-thread stream.
  using Stream = struct AnyStream*;
  using Event = struct AnyEvent*;
  using Function = struct AnyFunction*;
  using NativeGraph = struct AnyGraph*;
  using Node = struct AnyNode*;
  using Graphs = GraphsContract<LikeCuda>;
  using Mapping = MappingContract;

  static constexpr unsigned pci_vendor_id = 0;

  // Errors

  /// Receives the errors that have no caller, on any thread.
  static void report(const Status& status) noexcept;
  /// Returns the outcome of the raw `call`, which was given `handle`.
  static Status check(Error error, const char* call, const void* handle = nullptr) noexcept;
  /// Empties the thread's last-error slot, and gives `launch_failed` if it held a failure.
  static Status take_last_error() noexcept;
  /// Behaves like `take_last_error` on a runtime where the next successful call would empty the slot anyway,
  /// and does nothing on other runtimes.
  static Status take_erasable_error() noexcept;
  /// Whether the error only says that the runtime was torn down first, which is not worth a report.
  static bool is_shutdown(const Status& status) noexcept;
  /// Whether the error is the runtime's own lack of memory, also if it was found as the last error.
  static bool is_out_of_memory(const Status& status) noexcept;

  // Devices

  /// What a thread has selected, which may be nothing. Values can be compared with ==.
  using DeviceState = int;

  static Status device_count(int& count) noexcept;
  static Status current_device(int& device) noexcept;
  /// Gives the size of the device's memory. Creates nothing, and harms no capture.
  static Status device_memory(DeviceId device, std::size_t& total) noexcept;
  /// Creates nothing. `pci_address` has the form "0000:c1:00.0".
  static Status describe_device(DeviceId device, char (&pci_address)[32], bool& integrated) noexcept;
  /// Creates nothing, not even on a thread that has made no call yet.
  static Status save_device(DeviceState& state) noexcept;
  /// Makes no runtime call.
  static bool is_selected(DeviceState state, DeviceId device) noexcept;
  static Status select_device(DeviceId device) noexcept;
  static Status restore_device(DeviceState state) noexcept;

  // Streams

  /// Whether any handle means the legacy stream in this source file.
  static constexpr bool names_legacy_stream = true;
  /// The handle to use in place of one that a user gave. The null handle is this source file's default
  /// stream.
  static Stream canonical(Stream stream) noexcept;
  /// [device]
  static Status priority_range(PriorityRange& range) noexcept;
  /// [device]
  static Status create_stream(Stream& stream, StreamFlags flags, int priority) noexcept;
  /// Destroys the stream, and may wait for the stream's work.
  static Status destroy_stream(Stream stream) noexcept;
  /// Whether a stream whose last operation is an event needs `flush`. This function and the next two exist
  /// only without `events_outlive_streams`.
  static bool streams_need_flush() noexcept;
  /// [device]
  static Status create_flush_event(Event& event) noexcept;
  /// [relaxed] Once the stream's work so far is done, `sync_stream` and `destroy_stream` wait for nothing
  /// else.
  static Status flush(Stream stream, Event flush_event) noexcept;
  static Status stream_priority(Stream stream, int& priority) noexcept;
  /// Gives the flags of a stream that is neither special nor capturing.
  static Status stream_flags(Stream stream, StreamFlags& flags) noexcept;
  /// [device] Gives a number that stands for the compute units that the stream may use. The number differs
  /// from the null stream's if the stream has only a part of its device.
  static Status compute_units(Stream stream, std::uint64_t& units) noexcept;
  /// Gives the device of a stream that is not special, and leaves the stream's capture intact.
  static Status stream_device(Stream stream, int& device) noexcept;
  /// Gives the identity of a stream that is not capturing. Work queued under one identity runs in order,
  /// whatever became of handles.
  static Status stream_identity(Stream stream, std::uint64_t& identity) noexcept;
  /// [relaxed] The stream must not be capturing.
  static Status sync_stream(Stream stream) noexcept;
  /// [relaxed] The stream must not be capturing.
  static Status query_stream(Stream stream, bool& done) noexcept;
  /// Whether the runtime has the next three functions. See Note [Work that escapes].
  static constexpr bool shows_finished_work = false;
  /// Whether a stream looks busy after it has captured a stream-ordered allocation.
  static bool captured_allocations_queue_work() noexcept;
  /// [device] Creates a blocking stream with a hardware queue of its own.
  static Status create_lone_stream(Stream& stream) noexcept;
  /// [relaxed] A stream whose work nobody has waited for is busy or gets flushed, even if that work is over.
  /// With `follows_null` the null stream's work counts as that of this blocking stream. The stream must not
  /// be capturing.
  static Status look_at_stream(Stream stream, bool follows_null, Activity& activity) noexcept;
  /// Calls `Callback(data)` exactly once, even after a device error. The stream is not capturing.
  template <void (*Callback)(void*)>
  static Status add_callback(Stream stream, void* data) noexcept;

  // Events

  /// If this is false, `wait_event`, `sync_event` and `query_event` use the stream that the event was last
  /// recorded on, so that stream must be alive and not capturing. See Note [Knowing when work is done].
  static constexpr bool events_outlive_streams = LikeCuda;

  /// [device] Creates an event that `poll_event` and a Waiter accept.
  static Status create_event(Event& event) noexcept;
  /// [device] Creates an event that `elapsed` accepts as well.
  static Status create_timing_event(Event& event) noexcept;
  /// [relaxed] Gives the time between two events that are done. Fails with `invalid_state` if either event
  /// was never recorded.
  static Status elapsed(Event start, Event stop, float& milliseconds) noexcept;
  static Status destroy_event(Event event) noexcept;
  static Status record_event(Event event, Stream stream) noexcept;
  static Status wait_event(Stream stream, Event event) noexcept;
  /// [relaxed]
  static Status sync_event(Event event) noexcept;
  /// [relaxed]
  static Status query_event(Event event, bool& done) noexcept;
  /// [relaxed] Behaves like `query_event`, whatever has become of the event's stream.
  static Status poll_event(Event event, bool& done) noexcept;

  // Counts in memory. These functions exist only without `events_outlive_streams`, and the streams passed to
  // them are not capturing.

  /// Whether streams can write counts and wait for them. If they cannot, neither `write_count` nor
  /// `wait_for_count` may be used.
  static bool streams_can_count() noexcept;
  /// [device] Writes 64 bits of pinned memory, once the stream's work so far is done and the host can see its
  /// results.
  static Status write_count(Stream stream, void* address, std::uint64_t count) noexcept;
  /// [device] Later work on the stream waits until the memory holds at least `count`.
  static Status wait_for_count(Stream stream, void* address, std::uint64_t count) noexcept;
  /// Fails if the runtime knows that queued work will never end.
  static Status require_progress() noexcept;
  /// Tells a checking tool, if one is loaded, that the host has seen the count.
  static void note_count(const void* address, std::uint64_t count) noexcept;
  /// A Waiter may keep objects for the next wait on the same event. Only one thread may use a Waiter at a
  /// time. `device` is the stream's device.
  struct Waiter {
    /// [relaxed] Behaves like `wait_event`, whatever becomes of the event's stream. `any_count` is null if
    /// streams cannot count.
    Status wait_for_event(Stream stream, DeviceId device, Event event, void* any_count) noexcept;
    [[nodiscard]] bool holds_objects() const noexcept;
    /// [relaxed]
    Status close() noexcept;
  };

  // Capture

  /// Whether work that a capture takes from another device's stream is replayed on that device.
  static constexpr bool captures_span_devices = LikeCuda;
  /// Whether a stream that was forked into a capture leaves it at the end.
  static bool forks_leave_capture() noexcept;

  /// Harms no capture.
  static Status capture_state(Stream stream, CaptureState& state) noexcept;
  /// Behaves like `capture_state` just before work is queued, at a cost that does not grow with the number of
  /// graphs.
  static Status capture_state_at_launch(Stream stream, CaptureState& state) noexcept;
  /// [device]
  static Status exchange_capture_mode(CaptureMode& mode) noexcept;

  using CaptureInfo = OpenCapture<NativeGraph, Node>;
  static Status open_capture(Stream stream, CaptureInfo& capture) noexcept;
  /// [device] Orders two different streams of one capture.
  static Status join_in_capture(Stream waiter, Stream producer) noexcept;

  // Memory

  /// [relaxed]
  static Status free_memory(std::size_t& free) noexcept;
  /// [relaxed]
  static Status allocate(void*& pointer, std::size_t bytes) noexcept;
  /// [relaxed] Waits for the whole device.
  static Status free(void* pointer) noexcept;
  /// [relaxed]
  static Status allocate_pinned(void*& pointer, std::size_t bytes) noexcept;
  /// [relaxed] Waits for the whole device.
  static Status free_pinned(void* pointer) noexcept;
  /// [relaxed] Pins whole pages of the caller's memory for every device, until a device is reset.
  static Status pin(void* memory, std::size_t bytes) noexcept;
  static bool can_unpin() noexcept;
  /// [relaxed] May wait for the whole device.
  static Status unpin(void* memory) noexcept;
  /// [device] Harms no capture.
  static Status locate(const void* address, MemoryPlace& place) noexcept;
  /// [device] Gives the runtime's allocation that holds the address, or 0 bytes. Harms no capture.
  static Status find_allocation(const void* address, void*& start, std::size_t& bytes) noexcept;
  /// [device] Gives a number that no earlier allocation at this address had, or 0 if nothing is allocated
  /// there. Harms no capture.
  static Status allocation_identity(const void* address, std::uint64_t& identity) noexcept;
  /// [device] Copies between any two kinds of memory.
  static Status copy_async(void* to, const void* from, std::size_t bytes, Stream stream) noexcept;
  /// [device] Does the same on a capturing stream, and leaks nothing.
  static Status capture_copy(void* to, const void* from, std::size_t bytes, Stream stream) noexcept;
  /// Returns how many of the copies that this thread has captured since the last call have leaked memory.
  static std::size_t count_leaked(std::size_t copies) noexcept;
  /// Refuses what the runtime would accept and get wrong. Makes no runtime call.
  static Status validate(const Memset& memset) noexcept;
  /// [device]
  static Status fill_async(const Memset& memset, Stream stream) noexcept;
  /// Tells a checking tool, if one is loaded, that a block of a pool is in use or no longer so.
  static void note_block(const void* block, std::size_t bytes, bool in_use) noexcept;
  static bool is_checked() noexcept;
  /// Tells that tool, which must be loaded, that this thread's launches mean the present blocks of a range.
  /// With no bytes it takes the latest range back.
  static void note_meant(const void* start, std::size_t bytes) noexcept;
};

/// Virtual memory. All of these functions are [relaxed]. Addresses and sizes are multiples of the page size.
struct MappingContract {
  using Handle = struct AnyMemory*;

  /// Whether each mapping has to be one page.
  static const bool maps_single_pages;

  /// Tells whether a pool may use the other functions without being asked to.
  static Status is_trusted(DeviceId device, bool& trusted) noexcept;
  /// Fails with `unsupported` if the runtime's mappings cannot serve a pool.
  static Status page_size(DeviceId device, std::size_t& bytes) noexcept;
  static Status can_access(DeviceId peer, DeviceId device, bool& can) noexcept;
  static Status reserve(void*& start, std::size_t bytes) noexcept;
  static Status unreserve(void* start, std::size_t bytes) noexcept;
  static Status create(Handle& handle, std::size_t bytes, DeviceId device) noexcept;
  /// Memory that is mapped lasts until it is unmapped.
  static Status release(Handle handle) noexcept;
  static Status map(void* start, std::size_t bytes, Handle handle) noexcept;
  /// Lets a device read and write one mapping.
  static Status allow(void* start, std::size_t bytes, DeviceId device) noexcept;
  /// Ends one whole mapping, and need not wait for the work that uses it.
  static Status unmap(void* start, std::size_t bytes) noexcept;
};

/// All of these functions are [device], and those that create, update or destroy an executable graph are
/// [relaxed].
template <bool LikeCuda>
struct GraphsContract {
  using Stream = typename RuntimeContract<LikeCuda>::Stream;
  using Event = typename RuntimeContract<LikeCuda>::Event;
  using Graph = typename RuntimeContract<LikeCuda>::NativeGraph;
  using Node = typename RuntimeContract<LikeCuda>::Node;
  using Exec = struct AnyExec*;
  using Place = Placement<Graph, Node>;

  // What the loaded runtime does

  static GraphCapabilities shown_capabilities();
  /// Whether the runtime orders the launches of one executable graph with each other. `follow_launches`
  /// exists only if this is true.
  static constexpr bool orders_launches = LikeCuda;
  /// Whether an executable graph takes so much memory that only a few may wait to be freed.
  /// `refuse_cooperative` exists only if this is true.
  static constexpr bool execs_are_costly = !LikeCuda;
  /// Whether a kernel node can have a priority. `set_priority` exists only if this is true.
  static constexpr bool has_node_priority = LikeCuda;
  /// Whether the runtime has conditional nodes. The members under "Conditional nodes" exist only if this is
  /// true.
  static constexpr bool has_conditional_nodes = LikeCuda;
  /// Whether `argument_sizes` is cheap and always works. Otherwise `read_kernel` does not tell whether a
  /// function is a module's.
  static constexpr bool tells_argument_sizes = LikeCuda;
  /// Whether the host may not see a Readback until an event has been recorded behind it.
  static constexpr bool readbacks_need_fence = !LikeCuda;
  /// Whether a graph can always be cut into other graphs. If this is false, `destroy_node` and `rewire` fail
  /// on a clone.
  static bool can_edit_clones() noexcept;
  /// Whether a child graph is safe in a capture that somebody else will instantiate.
  static bool can_nest_in_any_capture(const GraphCapabilities& granted) noexcept;
  /// Given the capability `branches`, whether a graph of this size and kind may keep its branches.
  static bool can_branch(const GraphProfile& graph) noexcept;
  /// Whether a graph can free a stream-ordered allocation that it has not made.
  static const bool frees_outside_memory;
  /// Whether a node that fills pinned memory does not run in a launch.
  static bool loses_pinned_fills() noexcept;
  /// Whether a captured launch of a module function loses its partial last block, if it had one.
  static bool drops_partial_blocks() noexcept;
  /// Whether capturing so many nodes, updating the changed ones and launching the graph takes the host less
  /// time than eager calls.
  static bool is_patching_cheaper(std::size_t nodes, std::size_t changed) noexcept;
  /// Whether updating a whole graph of so many nodes takes less time than instantiating another.
  static bool is_update_cheaper(std::size_t nodes) noexcept;
  /// About how many bytes of device and host memory the runtime takes for an executable graph and its source.
  static std::size_t bytes_of_graph(std::size_t nodes) noexcept;
  /// How many node updates an executable graph may take before it is rebuilt.
  static std::size_t update_budget(std::size_t node_count) noexcept;
  /// Refuses what the runtime would accept and get wrong. Makes no runtime call.
  static Status validate(const LaunchConfig& config) noexcept;

  // Capture

  static Status begin_capture(Stream stream, CaptureMode mode) noexcept;
  /// Makes `tips` the only nodes that the stream's next captured operation follows.
  static Status continue_after(Stream stream, const Node* tips, std::size_t count) noexcept;
  /// [relaxed] Ends the capture, and leaves its streams usable if it can. `building` is the graph that the
  /// capture began with. `graph` is set only on success.
  static Status end_capture(Stream stream, Graph building, Graph& graph) noexcept;

  // Graphs

  static Status create_graph(Graph& graph) noexcept;
  /// The clone lists its nodes in the same order.
  static Status clone_graph(Graph& clone, Graph graph) noexcept;
  static Status destroy_graph(Graph graph) noexcept;
  static Status destroy_node(Node node) noexcept;
  static Status child_graph(Node node, Graph& child) noexcept;
  static Status nodes(Graph graph, std::vector<Node>& found);
  static Status list(Graph graph, GraphListing<Node>& listing);
  static Status is_empty(Graph graph, bool& empty) noexcept;
  /// Gives the nodes that a node directly follows, also in an open capture.
  static Status dependencies(Node node, std::vector<Node>& found);
  /// Replaces the edges `from[i]` to `to[i]`, which are all of the graph's edges or none, by a chain through
  /// `order`.
  static Status rewire(Graph graph, const std::vector<Node>& from, const std::vector<Node>& to,
                       const std::vector<Node>& order);
  static Status read_kind(Node node, NodeKind& kind) noexcept;
  /// An update in place needs equal kinds and equal variants.
  static Status describe(Node node, NodeKind& kind, std::uintptr_t& variant) noexcept;
  /// The memory that a node of the kind `allocation` takes or frees.
  static Status read_allocation(Node node, Allocation& allocation) noexcept;
  static Status read_fill(Node node, Memset& memset) noexcept;
  static Status read_host_call(Node node, HostCall& call) noexcept;
  /// The event that a node records or waits for.
  static Status read_event(Node node, NodeKind kind, Event& event) noexcept;

  /// Answers the queries that need to inspect a whole graph, including its children. A Reader inspects the
  /// graph only once.
  class Reader {
   public:
    explicit Reader(Graph graph) noexcept;
    /// Makes a captured copy fit to replay, or fails with `not_replayable`. Fails with `unsupported` if the
    /// runtime does not tell what the node copies. A source or target that is not a plain address is null.
    Status admit_copy(Node node, CopyReach& copy);
    // The next three functions add details only for what their plain results leave out. They fail with
    // `unsupported` if the runtime does not tell.
    Status describe_copy(Node node, Copy& copy, Details& details);
    Status describe_fill(Node node, Memset& fill, Details& details);
    /// Describes what no single node tells. Call this function after the other two.
    Status describe_rest(bool has_module_kernels, Details& details);
    /// Fails with `unavailable` if the runtime would lose nodes of this graph.
    Status require_sound();
    /// Whether `read_fill` is known to say all that the node does.
    Status is_linear_fill(Node node, bool& linear);
    /// Adds a node that does what `original` does. `original` is not a child node. Fails with `unsupported`
    /// if no such node can be added.
    Status add_copy_of(Node& node, const Place& at, Node original, NodeKind kind);
  };

  // Nodes. Arguments and children are copied, and events are not.

  static Status add_empty(Node& node, const Place& at) noexcept;
  static Status add(Node& node, const Place& at, KernelCall call) noexcept;
  static Status add(Node& node, const Place& at, const Copy& copy) noexcept;
  /// Adding the first Readback node in a process may wait for running kernels.
  static Status add(Node& node, const Place& at, const Readback& readback) noexcept;
  static Status add(Node& node, const Place& at, const Memset& memset) noexcept;
  static Status add(Node& node, const Place& at, const HostCall& call) noexcept;
  static Status add_event_record(Node& node, const Place& at, Event event) noexcept;
  static Status add_event_wait(Node& node, const Place& at, Event event) noexcept;
  /// The child graph has at least one node.
  static Status add_child(Node& node, const Place& at, Graph child) noexcept;
  static Status set_priority(Node kernel, int priority) noexcept;

  // Conditional nodes. A graph that has one cannot be cloned or nested.

  /// Whether a graph that could not be built may be built if the host evaluates the graph's conditions.
  static bool may_refuse_conditional(const Status& status) noexcept;
  /// Sets the handle, for a conditional node of `graph`.
  static Status create_handle(Selector& selector, Graph graph) noexcept;
  /// Adds a node that reads the selector for its conditional node. Adding the first such node in a process
  /// may wait for running kernels.
  static Status add(Node& node, const Place& at, const Selector& selector) noexcept;
  static Status update(Exec exec, Node node, const Selector& selector) noexcept;
  /// Adds a node that runs one of `selector.last + 1` bodies, or with `loops` repeats its one body. `bodies`
  /// belong to the node.
  static Status add_conditional(Node& node, const Place& at, const Selector& selector, bool loops,
                                Graph*& bodies) noexcept;

  // Executable graphs

  /// Without `node_priorities` every kernel takes the priority of the launch stream.
  static Status instantiate(Exec& exec, Graph graph, const GraphProfile& profile, DeviceId device,
                            bool node_priorities) noexcept;
  static Status destroy_exec(Exec exec) noexcept;
  /// The stream is not capturing. Even a failed launch may have queued some nodes.
  static Status launch(Exec exec, Stream stream) noexcept;
  /// Makes `stream` wait for every launch so far.
  static Status follow_launches(Exec exec, Stream stream) noexcept;

  // Updates. Queued launches keep their arguments. After a failure the graph may hold a mix of old and new.

  /// Given the capability for it, whether this graph can be either side of `update` or `update_child`.
  static Status can_update(Graph graph, const GraphProfile& profile, bool& can);
  /// Whether a node can go from one kernel to another.
  static bool can_change_kernel() noexcept;
  /// The graph has the same shape as the one that was instantiated.
  static Status update(Exec exec, Graph graph) noexcept;
  /// `node` belongs to the graph that was instantiated.
  static Status update(Exec exec, Node node, KernelCall call, bool same_function) noexcept;
  static Status update(Exec exec, Node node, const Copy& copy) noexcept;
  static Status update(Exec exec, Node node, const Readback& readback) noexcept;
  static Status update(Exec exec, Node node, const Memset& memset) noexcept;
  static Status update_child(Exec exec, Node node, Graph child) noexcept;

  // Kernels

  /// Tells whether `function` is a module's function or the host's address of a `__global__` function.
  static Status is_module_function(const void* function, bool& module) noexcept;
  /// Fails with `unsupported` if the sizes cannot be found.
  static Status argument_sizes(const KernelCall& call, std::vector<std::size_t>& sizes);
  /// Gives a node's launch, whose arguments last as long as the node. Adds details for what `call` leaves
  /// out.
  static Status read_kernel(Node node, KernelCall& call, Details& details);
  /// [relaxed] Fails with `unsupported` if the node may be a cooperative launch, which `read_kernel` does not
  /// tell.
  static Status refuse_cooperative(Node kernel);
  /// Returns the kernel's name in its code, or null.
  static const char* kernel_name(const KernelCall& call) noexcept;
  /// On a capturing stream the kernel is recorded or refused, never run at once.
  static Status launch_kernel(Stream stream, KernelCall call) noexcept;
};

}  // namespace detail
STREAMGUARD_END_NAMESPACE
