// What the client tells of its handles and their I/O.
#include "client/volume_client.h"

namespace covol {
namespace {

// Each read moves the average latency this share of the way.
constexpr int kLatencyWeight = 64;

}  // namespace

void VolumeClient::count_io(HandleId handle, IoKind kind, TimePoint started,
                            std::optional<std::uint64_t> bytes) {
  IoMode mode = IoMode::kDirect;
  if (route_ != nullptr && route_->redirected()) mode = IoMode::kBlockRedirected;
  if (tenures_.file_redirected()) mode = IoMode::kFileRedirected;
  IoTally& tally = io_counts_.of(kind, mode);
  if (!bytes) {
    ++tally.errors;
    return;
  }
  const TimePoint now = loop_.now();
  const Duration took = now - started;
  tally.latency.record(took);
  tally.bytes += *bytes;
  if (kind == IoKind::kFlush) return;
  if (const auto it = handles_.find(handle); it != handles_.end())
    it->second.io.record(now, *bytes);
  if (kind == IoKind::kRead) {
    read_latency_ += (took - read_latency_) / (read_latency_ == Duration{} ? 1 : kLatencyWeight);
  }
}

Status VolumeClient::counted(HandleId handle, IoKind kind, TimePoint started, std::uint64_t bytes,
                             Status outcome) {
  count_io(handle, kind, started, outcome.ok() ? std::optional(bytes) : std::nullopt);
  return outcome;
}

void VolumeClient::name_opener(HandleId handle, const Process& opener) {
  const auto it = handles_.find(handle);
  if (it == handles_.end() || it->second.opener.id != 0) return;
  it->second.opener = opener;
  note_handle(handle);
}

std::size_t VolumeClient::open_handles() {
  pages_.catch_up();
  return legacy_ && legacy_has_users_ ? legacy_->handles.size() : handles_.size();
}

std::vector<HandleUsage> VolumeClient::handle_usage() const {
  const TimePoint now = loop_.now();
  std::vector<HandleUsage> usage;
  usage.reserve(handles_.size());
  for (const auto& [id, it] : handles_) {
    usage.push_back({it.file->inode, it.opener, it.opened, it.mode.writable, it.io.rate(now)});
  }
  return usage;
}

}  // namespace covol
