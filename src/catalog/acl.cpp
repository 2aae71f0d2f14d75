#include "catalog/acl.h"

#include <algorithm>

#include "base/codec.h"

namespace covol {
namespace {

constexpr std::uint32_t kVersion = 2;
constexpr std::size_t kEntryBytes = 8;
constexpr std::uint32_t kAllRights = 07;

constexpr std::uint16_t kOwner = 0x01;
constexpr std::uint16_t kUser = 0x02;
constexpr std::uint16_t kOwningGroup = 0x04;
constexpr std::uint16_t kGroup = 0x08;
constexpr std::uint16_t kMask = 0x10;
constexpr std::uint16_t kOthers = 0x20;

}  // namespace

std::optional<Acl> Acl::parse(ByteView value) {
  Decoder decoder(value);
  std::uint32_t version = 0;
  decoder.get(version);
  if (version != kVersion || value.size() % kEntryBytes != sizeof version) return std::nullopt;
  Acl acl;
  acl.entries_.resize(value.size() / kEntryBytes);
  for (Entry& entry : acl.entries_) {
    decoder.get(entry.tag);
    decoder.get(entry.permissions);
    decoder.get(entry.id);
    if (entry.permissions > kAllRights) return std::nullopt;
  }
  const auto count = [&](std::uint16_t tag) {
    return std::ranges::count(acl.entries_, tag, &Entry::tag);
  };
  const auto named = count(kUser) + count(kGroup);
  const bool complete = count(kOwner) == 1 && count(kOwningGroup) == 1 && count(kOthers) == 1 &&
                        (count(kMask) == 1 || count(kMask) + named == 0) &&
                        std::ssize(acl.entries_) == 3 + named + count(kMask);
  if (!complete || !std::ranges::is_sorted(acl.entries_, {}, &Entry::tag)) return std::nullopt;
  return acl;
}

Bytes Acl::value() const {
  Encoder encoder;
  encoder.put(kVersion);
  for (const Entry& entry : entries_) {
    encoder.put(entry.tag);
    encoder.put(entry.permissions);
    encoder.put(entry.id);
  }
  return encoder.take();
}

std::optional<int> Acl::shift_of(const Entry& entry) const {
  if (entry.tag == kOwner) return 6;
  if (entry.tag == (is_plain() ? kOwningGroup : kMask)) return 3;
  if (entry.tag == kOthers) return 0;
  return std::nullopt;
}

std::uint32_t Acl::permissions() const {
  std::uint32_t mode = 0;
  for (const Entry& entry : entries_) {
    if (const std::optional<int> shift = shift_of(entry)) mode |= entry.permissions << *shift;
  }
  return mode;
}

void Acl::set_permissions(std::uint32_t mode) {
  for (Entry& entry : entries_) {
    if (const std::optional<int> shift = shift_of(entry)) {
      entry.permissions = static_cast<std::uint16_t>((mode >> *shift) & kAllRights);
    }
  }
}

}  // namespace covol
