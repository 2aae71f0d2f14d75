// A session that passes from one process to the next. The front end notices nothing: requests that
// were under way are still in flight in their rings, and are carried out again.
#include "base/codec.h"
#include "frontend/vhost/session.h"

namespace covol::vhost {
namespace {

struct KeptMessage {
  Request request{};
  std::uint32_t flags = 0;
  Bytes payload;
  std::uint32_t files = 0;
  static auto fields(auto& self) {
    return std::tie(self.request, self.flags, self.payload, self.files);
  }
};

struct KeptQueue {
  std::uint8_t index = 0;
  std::uint16_t base = 0;
  std::vector<std::uint64_t> own_tracking;
  static auto fields(auto& self) { return std::tie(self.index, self.base, self.own_tracking); }
};

// The parcel's files are the socket, and then those of the messages.
struct KeptSession {
  std::vector<KeptMessage> history;
  std::optional<KeptMessage> unanswered;
  std::vector<KeptQueue> queues;
  bool has_run = false;
  static auto fields(auto& self) {
    return std::tie(self.history, self.unanswered, self.queues, self.has_run);
  }
};

KeptMessage keep(const Message& message, std::vector<int>& files) {
  for (const UniqueFd& file : message.files) files.push_back(file.get());
  return {message.header.request, message.header.flags, message.payload,
          static_cast<std::uint32_t>(message.files.size())};
}

Message restore(const KeptMessage& kept, std::span<UniqueFd>& files) {
  Message message{{kept.request, kept.flags}, kept.payload, {}};
  for (; message.files.size() < kept.files && !files.empty(); files = files.subspan(1)) {
    message.files.push_back(std::move(files.front()));
  }
  return message;
}

}  // namespace

void Session::freeze(Estate& estate, const std::string& parcel_name) {
  const bool can_go_on = !channel_.was_cut() && channel_.is_between_messages();
  channel_.fall_silent();
  device_.freeze();
  if (!can_go_on) return;
  KeptSession kept{.has_run = has_run_};
  std::vector<int> files = {channel_.fd()};
  for (const Message* message : history_.in_order()) kept.history.push_back(keep(*message, files));
  if (unanswered_) kept.unanswered = keep(*unanswered_, files);
  for (const auto& [index, queue] : device_.queues()) {
    kept.queues.push_back({index, queue.base, queue.own_tracking});
  }
  estate.leave(parcel_name, encode(kept), std::move(files));
}

void Session::inherit(ByteView contents, std::span<UniqueFd> files) {
  std::optional<KeptSession> kept = decode<KeptSession>(contents);
  if (!kept) return channel_.cut();
  for (const KeptMessage& message : kept->history) history_.add(restore(message, files));
  if (kept->unanswered) unanswered_ = restore(*kept->unanswered, files);
  for (KeptQueue& it : kept->queues) {
    device_.queue(it.index).base = it.base;
    device_.queue(it.index).own_tracking = std::move(it.own_tracking);
  }
  has_run_ = kept->has_run;
}

Task<Status> Session::catch_up() {
  if (history_.in_order().empty() && !unanswered_) co_return Status{};
  co_await attach();
  for (const Message* past : history_.in_order()) {
    if (channel_.was_cut()) break;
    Message message = past->copy();
    if (Status applied = apply(message); !applied.ok()) co_return applied;
  }
  if (!unanswered_ || channel_.was_cut()) co_return Status{};
  owes_flush_ = true;
  co_return co_await answer(unanswered_->copy());
}

}  // namespace covol::vhost
