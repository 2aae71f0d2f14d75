#include "frontend/vhost/history.h"

#include <algorithm>

namespace covol::vhost {
namespace {

constexpr std::array kSetUp = {Request::kSetFeatures,    Request::kSetMemoryTable,
                               Request::kSetLogBase,     Request::kSetInflight,
                               Request::kSetRingSize,    Request::kSetRingAddresses,
                               Request::kSetRingEnabled, Request::kSetRingCall,
                               Request::kSetRingError,   Request::kSetRingKick};

std::size_t rank_of(Request request) {
  return static_cast<std::size_t>(std::ranges::find(kSetUp, request) - kSetUp.begin());
}

}  // namespace

void History::add(Message message) {
  const std::size_t rank = rank_of(message.header.request);
  const auto queue = message.as<std::uint8_t>();
  if (rank == kSetUp.size()) return;
  const bool is_of_queue = rank >= rank_of(Request::kSetRingSize);
  messages_[{rank, is_of_queue ? queue : 0}] = std::move(message);
}

void History::note_stop(std::uint8_t queue) {
  messages_.erase({rank_of(Request::kSetRingKick), queue});
}

std::vector<const Message*> History::in_order() const {
  std::vector<const Message*> all;
  for (const auto& [key, message] : messages_) all.push_back(&message);
  return all;
}

}  // namespace covol::vhost
