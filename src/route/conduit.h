// One attachment to a coordinator that reaches the LUN for this node: a stream for heartbeats, and
// several for data. When any of them ends, so does the conduit, for good.
//
// Calls never retry. kConflict means "try again": after an answer, or because the conduit has
// ended. In that case a write is in doubt, as unanswered_writes() tells.
#pragma once

#include <map>
#include <memory>

#include "lun/access.h"
#include "lun/window.h"
#include "protocol/forwarding.h"
#include "protocol/peers.h"
#include "runtime/sync.h"

namespace covol {

// The answer of the newest coordinator that can forward.
std::optional<Candidacy> find_forwarder(const std::vector<Candidacy>& answers);

class Conduit final : public DiskReader {
 public:
  explicit Conduit(Loop& loop) : loop_(loop), window_(loop), readers_(loop) {}

  // Ends within a bounded time. On success, no write of an earlier conduit from this node can land,
  // unless that went to a later epoch than this one.
  Task<bool> open(Peers& peers, NodeId coordinator);
  void close();
  // After close(). Destroy the conduit only when this and all calls have ended.
  Task<> drain() { return readers_.drain(); }

  [[nodiscard]] bool is_open() const { return attached_.ticket != 0 && !closed_; }
  [[nodiscard]] Epoch epoch() const { return attached_.epoch; }
  [[nodiscard]] const LunInfo& info() const { return attached_.lun; }
  [[nodiscard]] std::size_t unanswered_writes() const { return unanswered_writes_; }
  // How often the coordinator has reported one since open().
  [[nodiscard]] std::uint64_t cache_losses() const { return latest_losses_ - first_losses_; }

  Task<Status> read(DiskOffset offset, ByteSpan data) override { return read(offset, data, false); }
  Task<Status> read(DiskOffset offset, Scatter data, bool urgent);
  Task<Status> write(Incarnation incarnation, DiskOffset offset, std::span<const ByteView> parts,
                     WriteGuard& guard);
  Task<Status> flush();
  Task<Status> write_heartbeat(ByteView slot);
  Task<Status> fence(bool writes_in_doubt);

 private:
  struct Stream {
    std::unique_ptr<Channel> channel;
    std::size_t load = 0;  // Unanswered requests.
  };
  struct Pending {
    Future<Result<Bytes>> reply;
    Stream* stream = nullptr;
    bool is_write = false;
    Scatter into;  // For a read, whose reply is then empty.
  };

  void add_stream(Peers& peers, NodeId coordinator, Lane lane);
  Task<> take_replies(Channel& channel);
  Stream& stream_for(std::size_t bytes);
  Future<Result<Bytes>> send(Stream& stream, fwd::Operation operation, Scatter into = {});
  Task<Status> ask(Stream& stream, fwd::Operation operation);
  Task<Status> read_piece(DiskOffset offset, Scatter data, bool urgent);
  Task<Status> write_piece(Incarnation incarnation, DiskOffset offset, std::vector<ByteView> parts,
                           const WriteGuard& guard);

  Loop& loop_;
  Window window_;
  std::deque<Stream> streams_;  // The heartbeats' first.
  std::size_t next_stream_ = 0;
  Stream* run_ = nullptr;
  std::size_t run_bytes_ = 0;
  fwd::Attached attached_;
  bool closed_ = false;
  std::uint64_t last_request_ = 0;
  std::map<std::uint64_t, Pending> pending_;
  std::size_t unanswered_writes_ = 0;
  std::uint64_t first_losses_ = 0;
  std::uint64_t latest_losses_ = 0;
  Gate readers_;
};

}  // namespace covol
