// The socket to a front end.
#pragma once

#include <cstring>
#include <vector>

#include "frontend/vhost/wire.h"
#include "platform/files.h"
#include "runtime/event_loop.h"
#include "runtime/sync.h"

namespace covol::vhost {

struct Message {
  Header header;
  Bytes payload;
  std::vector<UniqueFd> files;

  // What the payload lacks is zero.
  template <typename T>
  [[nodiscard]] T as() const {
    T value{};
    std::copy_n(payload.data(), std::min(payload.size(), sizeof value),
                reinterpret_cast<std::byte*>(&value));
    return value;
  }
  [[nodiscard]] UniqueFd take_file() { return files.empty() ? UniqueFd() : std::move(files[0]); }
  [[nodiscard]] Message copy() const;
};

class Channel {
 public:
  Channel(EventLoop& loop, UniqueFd socket)
      : socket_(std::move(socket)), watch_(loop.watch(socket_.get())), readable_(loop) {}

  // kStopped at the end of the connection.
  Task<Result<Message>> receive();
  // A front end waits for each reply, so there is room. If not, the connection is cut.
  void reply(Request request, ByteView payload, int file = -1);

  // The front end sees nothing until the channel is destroyed. It would let its guest reuse memory
  // that requests under way still have.
  void cut();
  [[nodiscard]] bool was_cut() const { return cut_; }
  [[nodiscard]] bool is_broken() const;

  // For passing the socket on. It is cut, and sends no more replies.
  void fall_silent();
  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] bool is_between_messages() const { return !mid_message_; }

 private:
  Task<Status> fill(ByteSpan buffer, std::vector<UniqueFd>& files);

  UniqueFd socket_;
  std::unique_ptr<FdWatch> watch_;
  Condition readable_;
  bool mid_message_ = false;
  bool cut_ = false;
  bool silent_ = false;
};

}  // namespace covol::vhost
