// One connection of a front end: its messages, and its use of the export.
#pragma once

#include "frontend/block/file_export.h"
#include "frontend/vhost/device.h"
#include "frontend/vhost/history.h"
#include "runtime/estate.h"

namespace covol::vhost {

// What lasts from one connection to the next.
struct Offer {
  std::string name;
  bool read_only = false;
  // Its token is in the record of requests in flight of the one guest that may come back and go
  // on. Any other that comes back cannot know what has become of the disk, and gets errors.
  std::shared_ptr<FileExport> disk;
};

class Session {
 public:
  Session(EventLoop& loop, Offer& offer, UniqueFd socket)
      : loop_(loop), offer_(offer), channel_(loop, std::move(socket)), device_(loop, offer.name) {}

  // Until the connection has ended, and its requests have.
  Task<> run();
  void cut() { channel_.cut(); }
  [[nodiscard]] bool is_broken() const { return channel_.is_broken(); }

  // In session_restart.cpp. The first is for before run(), with the parcel's other files.
  void inherit(ByteView contents, std::span<UniqueFd> files);
  void freeze(Estate& estate, const std::string& parcel_name);

 private:
  Task<Status> catch_up();
  Task<> attach();
  Task<Status> answer(Message message);
  Task<Status> handle(Message& message);
  Task<Status> stop_queue(RingState state);
  // Nothing if the message is of another kind.
  std::optional<Status> answer_question(const Message& message);
  Status apply(Message& message);
  Status configure_queue(const Message& message);
  Status set_signal(Message& message);
  Status set_inflight(Message& message);

  template <typename T>
  Status reply(Request request, const T& value, int file = -1) {
    channel_.reply(request, std::as_bytes(std::span(&value, 1)), file);
    return {};
  }

  EventLoop& loop_;
  Offer& offer_;
  Channel channel_;
  std::optional<Result<std::unique_ptr<AttachedDisk>>> disk_;  // From the first message on.
  std::optional<Inflight> inflight_;
  Device device_;
  History history_;
  std::optional<Message> unanswered_;
  bool owes_flush_ = false;  // An earlier process may have stopped the last queue, and not flushed.
  bool has_run_ = false;
};

}  // namespace covol::vhost
