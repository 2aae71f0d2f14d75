// An export's state lasts from one process to the next as a note on its handle.
#include "base/codec.h"
#include "frontend/block/locked_export.h"

namespace covol {
namespace {

// Until then, the export is not idle, and so is not given to another node.
constexpr Duration kClientsReturnWithin = std::chrono::seconds(10);

struct ExportNote {
  ExportState state = ExportState::kWaiting;
  bool awaits_first_write = false;
  bool unflushed = false;
  bool client_vanished = false;
  std::uint32_t clients = 0;
  std::optional<std::uint64_t> guest_token;
  std::uint64_t size_bytes = 0;
  static auto fields(auto& self) {
    return std::tie(self.state, self.awaits_first_write, self.unflushed, self.client_vanished,
                    self.clients, self.guest_token, self.size_bytes);
  }
};

}  // namespace

void LockedExport::leave_note() {
  if (!file_) return;
  const auto clients = static_cast<std::uint32_t>(users_.size() + expected_);
  const ExportNote note{state_,  awaits_first_write_, unflushed_, client_vanished_,
                        clients, guest_token_,        size_bytes_};
  client_.keep_note(file_->handle, {spec_.name, encode(note)});
}

bool LockedExport::inherit() {
  for (const InheritedHandle& it : client_.claim_inherited(HandleKeeper::kExport, spec_.name)) {
    const ExportNote note = decode<ExportNote>(it.note).value_or(ExportNote{});
    const bool goes_on =
        note.state == ExportState::kServing || note.state == ExportState::kIncoming;
    if (file_ || !goes_on || it.inode != spec_.inode || it.mode.writable == spec_.read_only) {
      client_.close(it.handle);
      continue;
    }
    use_handle(it.handle);
    awaits_first_write_ = note.awaits_first_write;
    unflushed_ = note.unflushed;
    client_vanished_ = note.client_vanished;
    expected_ = note.clients;
    expected_until_ = loop_.now() + kClientsReturnWithin;
    guest_token_ = note.guest_token;
    size_bytes_ = note.size_bytes;
    enter(note.state, {});
    // It may have been halfway through taking them.
    if (state_ == ExportState::kIncoming) file_->locks.release();
  }
  return file_ != nullptr;
}

void LockedExport::give_up_on_expected() {
  if (expected_ == 0 || arriving_ > 0 || loop_.now() < expected_until_) return;
  expected_ = 0;
  client_vanished_ = true;
  leave_note();
}

void LockedExport::set_guest_token(std::optional<std::uint64_t> token) {
  guest_token_ = token;
  leave_note();
}

}  // namespace covol
