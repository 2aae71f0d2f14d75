#include "frontend/nbd/wire.h"

#include "base/text.h"

namespace covol::nbd {
namespace {

// Escaping makes it at most four times as long, which is the protocol's limit for a string.
constexpr std::size_t kMaxMessageBytes = 1024;

}  // namespace

std::string wire_message(std::string_view message) {
  return printable(message.substr(0, kMaxMessageBytes));
}

}  // namespace covol::nbd
