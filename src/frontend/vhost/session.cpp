#include "frontend/vhost/session.h"

#include <fmt/core.h>

#include "base/log.h"

namespace covol::vhost {
namespace {

constexpr std::uint64_t kRingFeatures =
    kLogsWrites | kIndirectDescriptors | kEventIndex | kHasProtocolFeatures | kVirtio1;
constexpr std::uint64_t kProtocolFeatures =
    kProtocolQueues | kProtocolSharedLog | kProtocolReplies | kProtocolConfig | kProtocolInflight;

Error no_such_queue() { return {Errc::kProtocol, "a queue's number is too high"}; }

}  // namespace

Task<> Session::run() {
  Status status = co_await catch_up();
  while (status.ok()) {
    Result<Message> message = co_await channel_.receive();
    status = status_of(message);
    if (status.ok()) status = co_await answer(std::move(*message));
  }
  if (!status.is(Errc::kStopped)) {
    log::warning("export {}: dropping its vhost-user client: {}", offer_.name,
                 status.error().message);
  }
  // QEMU stops the queues before it ends. It also does for a pause, but then it does not hang up.
  const bool is_done = status.is(Errc::kStopped) && !channel_.was_cut() && !device_.is_running();
  channel_.cut();
  if (is_done && has_run_) offer_.disk->set_guest_token(std::nullopt);
  if (disk_ && disk_->ok()) {
    AttachedDisk& disk = ***disk_;
    if (is_done) disk.sign_off();
    disk.abandon();
  }
  co_await device_.abandon();
  disk_.reset();
}

Task<Status> Session::answer(Message message) {
  unanswered_ = message.copy();
  if (!disk_) co_await attach();
  if (channel_.was_cut()) co_return Error{Errc::kStopped, "the connection has ended"};
  Status handled = co_await handle(message);
  history_.add(std::exchange(unanswered_, std::nullopt).value_or(Message{}));
  co_return handled;
}

// A guest that the export turns away is served all the same, with errors. It would wait for ever.
Task<> Session::attach() {
  Tether tether{[this] { channel_.cut(); }, [this] { return channel_.is_broken(); }};
  Result<std::unique_ptr<AttachedDisk>> attached = co_await offer_.disk->attach(std::move(tether));
  if (attached.ok()) {
    device_.serve_from(attached->get());
  } else {
    device_.serve_from(attached.error());
  }
  disk_.emplace(std::move(attached));
}

Task<Status> Session::handle(Message& message) {
  const Request request = message.header.request;
  if (request == Request::kGetRingBase) {
    const auto state = message.as<RingState>();
    co_return co_await stop_queue(state);
  }
  if (const std::optional<Status> answered = answer_question(message)) co_return *answered;
  const Status applied = apply(message);
  if ((message.header.flags & Header::kNeedsReply) != 0 || request == Request::kSetLogBase) {
    std::ignore = reply(request, std::uint64_t{applied.ok() ? 0U : 1U});
  }
  co_return applied;
}

Task<Status> Session::stop_queue(RingState state) {
  if (state.queue >= kMaxQueues) co_return no_such_queue();
  Queue& queue = device_.queue(static_cast<std::uint8_t>(state.queue));
  const bool was_running = std::exchange(owes_flush_, false) || queue.ring.has_value();
  std::function<bool()> given_up = [this] { return channel_.is_broken(); };
  const bool stopped = co_await device_.stop(queue, std::move(given_up));
  if (!stopped) co_return Error{Errc::kStopped, "the connection has ended"};
  history_.note_stop(static_cast<std::uint8_t>(state.queue));
  // The guest may go on at another node, whose flushes do not vouch for what was written here.
  if (was_running && !device_.is_running() && disk_->ok()) {
    const Status flushed = co_await (**disk_)->come_to_rest();
    if (!flushed.ok()) {
      log::error("export {}: cannot flush as its guest stops: {}", offer_.name,
                 flushed.error().message);
      device_.serve_from(flushed.error());
    }
  }
  state.value = queue.base;
  co_return reply(Request::kGetRingBase, state);
}

std::optional<Status> Session::answer_question(const Message& message) {
  const Request request = message.header.request;
  switch (request) {
    case Request::kGetFeatures:
      return reply(request, kRingFeatures | disk_features(offer_.read_only));
    case Request::kGetProtocolFeatures:
      return reply(request, kProtocolFeatures);
    case Request::kGetQueueCount:
      return reply(request, std::uint64_t{kMaxQueues});
    case Request::kGetConfig: {
      // Only a new guest asks.
      if (!disk_->ok()) return disk_->error();
      auto window = message.as<ConfigWindow>();
      if (!read_config((**disk_)->shape(), window)) {
        return Error{Errc::kProtocol, "it reads beyond the disk's configuration"};
      }
      const ByteView whole = std::as_bytes(std::span(&window, 1));
      channel_.reply(request, whole.first(offsetof(ConfigWindow, contents) + window.size_bytes));
      return Status{};
    }
    case Request::kGetInflight: {
      auto spec = message.as<InflightSpec>();
      const std::uint64_t token = loop_.random();
      offer_.disk->set_guest_token(token);
      const Result<UniqueFd> file = Inflight::create(spec, token);
      return file.ok() ? reply(request, spec, file->get()) : file.error();
    }
    default:
      return std::nullopt;
  }
}

Status Session::apply(Message& message) {
  Terms& terms = device_.terms();
  switch (message.header.request) {
    case Request::kSetOwner:
    case Request::kSetProtocolFeatures:
      return {};
    case Request::kSetFeatures:
      terms.features = message.as<std::uint64_t>();
      return device_.refresh();
    case Request::kSetMemoryTable: {
      const auto memory = GuestMemory::map(message.as<MemoryTable>(), message.files);
      if (!memory.ok()) return memory.error();
      terms.memory = *memory;
      return device_.refresh();
    }
    case Request::kSetLogBase: {
      Result<Mapping> bits = Mapping::of(message.take_file(), message.as<FilePart>());
      if (!bits.ok()) return bits.error();
      terms.log.emplace(std::move(*bits));
      return device_.refresh();
    }
    case Request::kSetRingSize:
    case Request::kSetRingAddresses:
    case Request::kSetRingBase:
    case Request::kSetRingEnabled:
      return configure_queue(message);
    case Request::kSetRingKick:
    case Request::kSetRingCall:
    case Request::kSetRingError:
      return set_signal(message);
    case Request::kSetInflight:
      return set_inflight(message);
    default:
      return Error{Errc::kUnsupported,
                   fmt::format("message {} is not supported", raw(message.header.request))};
  }
}

Status Session::configure_queue(const Message& message) {
  const auto [index, value] = message.as<RingState>();
  if (index >= kMaxQueues) return no_such_queue();
  Queue& queue = device_.queue(static_cast<std::uint8_t>(index));
  const Request request = message.header.request;
  if (request == Request::kSetRingSize) {
    if (!std::has_single_bit(value) || value > kMaxRingSize) {
      return Error{Errc::kUnsupported, "a queue's size must be a power of two, up to 1024"};
    }
    queue.size = value;
  }
  if (request == Request::kSetRingBase) queue.base = static_cast<std::uint16_t>(value);
  if (request == Request::kSetRingEnabled) queue.enabled = value != 0;
  if (request == Request::kSetRingAddresses) queue.addresses = message.as<RingAddresses>();
  return device_.refresh();
}

Status Session::set_signal(Message& message) {
  const auto index = message.as<std::uint8_t>();
  Queue& queue = device_.queue(index);
  const Request request = message.header.request;
  UniqueFd file = message.take_file();
  if (file.valid() || request == Request::kSetRingKick) {
    if (Status usable = check_signal(file); !usable.ok()) return usable;
  }
  if (request == Request::kSetRingError) {
    queue.error = std::move(file);
    return {};
  }
  if (request == Request::kSetRingCall) {
    queue.call = std::move(file);
    if (queue.ring) send_signal(queue.call);
    return {};
  }
  has_run_ = true;
  if (!inflight_) {
    offer_.disk->set_guest_token(std::nullopt);
    return device_.start(queue, std::move(file), std::nullopt);
  }
  const std::optional<Tracking> tracking = inflight_->of(index, queue.size);
  if (!tracking) return Error{Errc::kProtocol, "a queue is larger than was announced"};
  return device_.start(queue, std::move(file), tracking);
}

Status Session::set_inflight(Message& message) {
  if (device_.is_running()) return Error{Errc::kProtocol, "it replaces what running queues use"};
  Result<Inflight> opened = Inflight::open(message.take_file(), message.as<InflightSpec>());
  if (!opened.ok()) return opened.error();
  inflight_.emplace(std::move(*opened));
  if (!disk_->ok()) return {};
  if (inflight_->token() == offer_.disk->guest_token()) {
    device_.serve_from((*disk_)->get());
  } else {
    device_.serve_from(Error{Errc::kIo,
                             "the guest was started on an earlier export, or another has used "
                             "this one since; start the guest anew"});
  }
  return {};
}

}  // namespace covol::vhost
