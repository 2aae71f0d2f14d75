#include "lun/alua.h"

#include <algorithm>

#include "lun/queries.h"
#include "lun/scsi.h"

namespace covol {
namespace {

constexpr std::size_t kGroupsReplyBytes = 16 * kKiB;

PortAccess access_from(std::uint64_t state) {
  switch (state) {
    case 0x0:
      return PortAccess::kOptimized;
    case 0x1:
    case 0x4:  // It depends on the block.
      return PortAccess::kNonOptimized;
    case 0x2:
      return PortAccess::kStandby;
    case 0xf:
      return PortAccess::kTransitioning;
    default:  // Unavailable, offline or reserved.
      return PortAccess::kUnavailable;
  }
}

}  // namespace

Task<Result<std::optional<PortAccess>>> read_port_access(Loop& loop, ScsiPath& path) {
  constexpr std::optional<PortAccess> kNoAlua;
  Bytes buffer(kGroupsReplyBytes);
  ScsiCommand command = scsi::inquiry(ByteSpan(buffer).first(kShortReplyBytes));
  Result<ByteView> reply = co_await ask(loop, path, command, "name the LUN");
  if (!reply.ok()) co_return reply.error();
  if (!scsi::parse_has_alua(*reply)) co_return kNoAlua;

  // Asked each time, since an administrator can move a port to another group.
  command =
      scsi::inquiry(scsi::VpdPage::kIdentification, ByteSpan(buffer).first(kIdentificationBytes));
  reply = co_await ask(loop, path, command, "identify its port");
  if (!reply.ok()) co_return reply.error();
  const std::optional<std::uint16_t> group = scsi::parse_port_group(*reply);
  if (!group) co_return kNoAlua;

  command = scsi::report_port_groups(buffer);
  reply = co_await ask(loop, path, command, "report its port groups");
  if (reply.is(Errc::kUnsupported)) co_return kNoAlua;
  if (!reply.ok()) co_return reply.error();
  co_return scsi::parse_access_of_group(*reply, *group);
}

namespace scsi {

std::optional<PortAccess> access_told_by(const ScsiReply& reply) {
  if (reply.status != kStatusCheckCondition || reply.sense_key != kSenseNotReady ||
      reply.asc != 0x04) {
    return std::nullopt;
  }
  switch (reply.ascq) {
    case 0x0a:
      return PortAccess::kTransitioning;
    case 0x0b:
      return PortAccess::kStandby;
    case 0x0c:
    case 0x12:  // Offline.
      return PortAccess::kUnavailable;
    default:
      return std::nullopt;
  }
}

bool tells_of_new_access(const ScsiReply& reply) {
  if (reply.status != kStatusCheckCondition || reply.sense_key != kSenseUnitAttention) return false;
  const bool was_reset = reply.asc == 0x29;  // That may have displaced any other unit attention.
  const bool changed_or_failed_to = reply.asc == 0x2a && (reply.ascq == 0x06 || reply.ascq == 0x07);
  const bool new_inquiry_data = reply.asc == 0x3f && reply.ascq == 0x03;
  return was_reset || changed_or_failed_to || new_inquiry_data;
}

bool parse_has_alua(ByteView reply) { return reply.size() > 5 && (load(reply, 5, 1) & 0x30) != 0; }

std::optional<std::uint16_t> parse_port_group(ByteView reply) {
  constexpr std::uint64_t kPortGroupType = 0x5;
  if (reply.size() < 4) return std::nullopt;
  const std::size_t end = std::min<std::size_t>(reply.size(), 4 + load(reply, 2, 2));
  for (std::size_t at = 4; at + 8 <= end; at += 4 + load(reply, at + 3, 1)) {
    if ((load(reply, at + 1, 1) & 0x0f) == kPortGroupType && load(reply, at + 3, 1) >= 4) {
      return static_cast<std::uint16_t>(load(reply, at + 6, 2));
    }
  }
  return std::nullopt;
}

std::optional<PortAccess> parse_access_of_group(ByteView reply, std::uint16_t group) {
  if (reply.size() < 4) return std::nullopt;
  const std::uint64_t end = std::min<std::uint64_t>(reply.size(), 4 + load(reply, 0, 4));
  // Each group's eight bytes are followed by four for each of its ports.
  for (std::size_t at = 4; at + 8 <= end; at += 8 + 4 * load(reply, at + 7, 1)) {
    if (load(reply, at + 2, 2) == group) return access_from(load(reply, at, 1) & 0x0f);
  }
  return std::nullopt;
}

}  // namespace scsi
}  // namespace covol
