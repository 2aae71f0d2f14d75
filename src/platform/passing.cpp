#include "platform/passing.h"

#include <sys/socket.h>

#include <cstring>

namespace covol {
namespace {

// Aligned as a header must be.
std::vector<cmsghdr> room_for_files(std::size_t count) {
  return std::vector<cmsghdr>(CMSG_SPACE(count * sizeof(int)) / sizeof(cmsghdr) + 1);
}

}  // namespace

std::ptrdiff_t send_with_files(int socket, std::span<const ByteView> pieces,
                               std::span<const int> files) {
  std::vector<iovec> parts;
  for (const ByteView piece : pieces) {
    parts.push_back({const_cast<std::byte*>(piece.data()), piece.size()});
  }
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  std::vector<cmsghdr> list = room_for_files(files.size());
  if (!files.empty()) {
    message.msg_control = list.data();
    message.msg_controllen = CMSG_SPACE(files.size_bytes());
    list[0] = {CMSG_LEN(files.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(list.data()), files.data(), files.size_bytes());
  }
  return ::sendmsg(socket, &message, MSG_NOSIGNAL);
}

Received receive_with_files(int socket, ByteSpan room, std::size_t most_files,
                            std::vector<UniqueFd>& files, int flags) {
  std::vector<cmsghdr> lists = room_for_files(most_files);
  iovec part{room.data(), room.size()};
  msghdr message{.msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = lists.data(),
                 .msg_controllen = CMSG_SPACE(most_files * sizeof(int))};
  const ssize_t count = ::recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
  if (count <= 0) return {count};
  for (cmsghdr* list = CMSG_FIRSTHDR(&message); list != nullptr;
       list = CMSG_NXTHDR(&message, list)) {
    if (list->cmsg_level != SOL_SOCKET || list->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t at = 0; CMSG_LEN(at) < list->cmsg_len; at += sizeof(int)) {
      int file = -1;
      std::memcpy(&file, CMSG_DATA(list) + at, sizeof file);
      files.emplace_back(file);
    }
  }
  return {count, (message.msg_flags & MSG_CTRUNC) != 0};
}

}  // namespace covol
