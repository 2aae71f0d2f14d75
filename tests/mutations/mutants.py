"""Ways to break safety rules 1 to 9 of docs/architecture.md, as exact edits of one file each."""
from typing import NamedTuple


class Mutant(NamedTuple):
    rule: int
    name: str
    source: str
    edits: dict[str, str]
    scenario: str = ""  # A test of tests/sim, for a moment too brief for random faults to hit.


MUTANTS = [
    Mutant(1, "takeover_without_barrier", "membership/term.cpp", {
        "if (status.ok() && settled == Epoch{}) status = co_await lun.barrier();": ""}),
    Mutant(1, "term_without_reservation", "membership/term.cpp", {
        "sighting.reservation == ours && !superseded": "!superseded"}),
    Mutant(2, "grant_without_recall", "coordinator/state.cpp", {
        "msg::Recall{inode, blocks, keep_reading},": "msg::Probe{inode, true},"}),
    Mutant(2, "read_without_lease", "membership/leased_disk.cpp", {
        "if (!lease_.is_open()) read = co_await lease_.wait_until_open();": ""}),
    Mutant(2, "endless_lease", "membership/lease.cpp", {
        "heartbeat_.loop().now() < sighting.sent + kLeaseTime": "true"}),
    Mutant(2, "cache_outlives_grant", "client/file_table.cpp", {
        "!recall.keep_reading && !cache_.drop_some(file->inode, blocks)": "false"}),
    Mutant(2, "sharer_trusts_old_map", "client/file.cpp", {
        "    forget_stale_reservations(grant.blocks);": ""}),
    Mutant(3, "register_and_retry", "membership/lease.cpp", {
        "sighting.generation == heartbeat_.lun().generation()": "true"}),
    Mutant(4, "retry_in_doubt", "lun/connection.cpp", {
        "kind == Kind::kWrite && !std::exchange(in_doubt_, true)": "false"}),
    Mutant(4, "redirect_in_doubt", "route/switching.cpp", {
        "conduit->fence(!lun_.settled())": "conduit->fence(false)"}),
    Mutant(4, "eviction_without_barrier", "membership/term.cpp", {
        "if (status.ok()) status = co_await heartbeat_.lun().barrier();": ""}),
    Mutant(5, "old_stream_goes_on", "coordinator/relay.cpp", {
        "if (other != stream) other->close();": "",
        "request->ticket != sender.ticket || ": ""}),
    Mutant(5, "old_stream_unfinished", "coordinator/relay.cpp", {
        "co_await term_.finish_forwarding(node);": "{};"}),
    Mutant(6, "commit_without_flush", "client/file_table.cpp", {
        "Status flushed = co_await disk_.flush();": "Status flushed;"}),
    Mutant(6, "flush_vouches_for_all", "membership/leased_disk.cpp", {
        "if (!intact.ok()) lease_.end(intact.error().message);": ""}),
    Mutant(6, "shared_write_unflushed", "membership/leased_disk.cpp", {
        "written.ok() && lun_.cache_may_be_volatile()": "false"}),
    Mutant(7, "truncate_under_grants", "coordinator/service_data.cpp", {
        "truncates ? op::Access::kWrite : op::Access::kRead": "op::Access::kRead"}),
    Mutant(7, "free_an_open_file", "coordinator/reaper.cpp", {
        "if (state_.grants.is_open(inode)) co_return Status{};": "",
        "!file.deleted || state_.grants.is_open(file.inode)": "!file.deleted"}),
    Mutant(7, "overwrite_a_shared_block", "client/file.cpp", {
        "copy_on_write.add(unknown);": ""}),
    Mutant(7, "snapshot_under_grants", "coordinator/copier.cpp", {
        "state_.recall(inode, std::nullopt, op::Access::kRead, Range::all())":
        "state_.commit_writers(inode, std::nullopt)"}),
    Mutant(7, "grant_during_snapshot", "coordinator/copier.cpp", {
        "run.freeze->embargo().files = files;": ""}),
    Mutant(8, "handles_survive_eviction", "client/volume_client_files.cpp", {
        "it.lost || it.mode.writable || ": "it.lost || "}),
    Mutant(8, "locks_vanish_silently", "client/volume_client_files.cpp", {
        " || LockKeeper::is_locked_through(*it.file, handle)": ""}),
    Mutant(4, "heir_without_barrier", "client/tenure_recovery.cpp", {
        "lease.is_open() && route_.is_settled()": "lease.is_open()"}),
    Mutant(9, "heir_trusts_the_cache", "membership/leased_disk.cpp", {
        "cache_losses_ = UINT64_MAX;": "cache_losses_ = lun_.cache_losses();"}),
    Mutant(9, "mapping_not_in_journal", "client/file.cpp", {
        "if (journal != nullptr) journal->add(kept::Mapped{inode, extent});": ""}),
    Mutant(9, "lock_not_in_journal", "client/lock_keeper.cpp", {
        "if (file.journal != nullptr) {": "if (false) {"}),
    Mutant(9, "append_made_again", "client/volume_client_files.cpp", {
        "journal_.inherited_call(id);": "std::nullopt;"}, "*killed at any point*"),
    Mutant(9, "change_made_again", "client/link.cpp", {
        "journal_.inherited_call(call);": "std::nullopt;"}),
]
