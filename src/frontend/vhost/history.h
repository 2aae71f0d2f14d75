// Of the messages that set a device up, the latest of each kind. Applied in order, they set it up
// again in another process.
#pragma once

#include <map>

#include "frontend/vhost/channel.h"

namespace covol::vhost {

class History {
 public:
  // Once it has been applied.
  void add(Message message);
  void note_stop(std::uint8_t queue);
  [[nodiscard]] std::vector<const Message*> in_order() const;

 private:
  std::map<std::pair<std::size_t, std::uint8_t>, Message> messages_;  // By rank and queue.
};

}  // namespace covol::vhost
