#include "frontend/nbd/connection_table.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>

namespace covol::nbd {

ConnectionTable::Ticket::Ticket(std::shared_ptr<ConnectionTable> table, int fd, Security security,
                                TimePoint deadline)
    : table_(std::move(table)) {
  const std::scoped_lock lock(table_->mutex_);
  std::list<Entry>& entries = table_->entries_;
  const auto competes = [&](const Entry& entry) {
    return entry.phase == Phase::kHandshake && entry.security == security &&
           entry.deadline != TimePoint::max();
  };
  if (std::cmp_greater_equal(std::ranges::count_if(entries, competes), kMaxHandshakes)) {
    cut(*std::ranges::find_if(entries, competes));
  }
  entry_ = entries.insert(entries.end(), {fd, security, deadline});
}

ConnectionTable::Ticket::~Ticket() {
  const std::scoped_lock lock(table_->mutex_);
  table_->entries_.erase(entry_);
  if (table_->entries_.empty()) table_->emptied_.notify_all();
}

bool ConnectionTable::Ticket::identify(Principal client) {
  const std::scoped_lock lock(table_->mutex_);
  return table_->refusals_.check(entry_->client.emplace(std::move(client))).ok();
}

Status ConnectionTable::Ticket::check_may_wait() const {
  const std::scoped_lock lock(table_->mutex_);
  const auto stranded = std::ranges::count_if(table_->entries_, [&](const Entry& entry) {
    return entry.phase == Phase::kCut && entry.security == entry_->security;
  });
  if (std::cmp_less(stranded, kMaxStranded)) return {};
  return Error{Errc::kRefused,
               fmt::format("{} earlier handshakes still wait for paused volumes on this node",
                           kMaxStranded)};
}

Status ConnectionTable::Ticket::begin_transmission() {
  const std::scoped_lock lock(table_->mutex_);
  if (entry_->phase == Phase::kCut) return Error{Errc::kTimedOut, "the handshake took too long"};
  const auto count = std::ranges::count(table_->entries_, Phase::kTransmission, &Entry::phase);
  if (std::cmp_greater_equal(count, kMaxConnections)) {
    return Error{Errc::kRefused,
                 fmt::format("this node has {} NBD clients, which is the most", kMaxConnections)};
  }
  entry_->phase = Phase::kTransmission;
  return {};
}

void ConnectionTable::cut(Entry& entry) {
  entry.phase = Phase::kCut;
  ::shutdown(entry.fd, SHUT_RDWR);
}

void ConnectionTable::set_refusals(Refusals refusals) {
  const std::scoped_lock lock(mutex_);
  refusals_ = std::move(refusals);
  for (Entry& entry : entries_) {
    if (entry.client && !refusals_.check(*entry.client).ok()) cut(entry);
  }
}

void ConnectionTable::cut_overdue_handshakes(TimePoint now) {
  const std::scoped_lock lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.phase == Phase::kHandshake && entry.deadline <= now) cut(entry);
  }
}

void ConnectionTable::cut_all_and_wait() {
  std::unique_lock lock(mutex_);
  for (Entry& entry : entries_) cut(entry);
  emptied_.wait(lock, [this] { return entries_.empty(); });
}

}  // namespace covol::nbd
