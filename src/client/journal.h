// What the next process needs to go on as this incarnation, kept current in a LastingLog.
//
// The journal gains a grant, lock or write before anybody is told of it, and loses one before the
// coordinator is. So at any instant it has all that was promised, and claims nothing of another's.
#pragma once

#include <map>
#include <set>

#include "client/journal_records.h"
#include "membership/unflushed_writes.h"
#include "runtime/lasting_log.h"

namespace covol {

class Journal final : public WriteWitness {
 public:
  // Without a log, it keeps nothing.
  explicit Journal(LastingLog* log) : log_(log) {}

  [[nodiscard]] bool is_kept() const { return log_ != nullptr && !sealed_; }
  // The numbers of this process's handles and requests start here, above its predecessors'.
  [[nodiscard]] std::uint64_t first_number() const { return life_.restarts << 40; }

  // `recount` notes all that is true now, but for the calls. The log is replaced by that at
  // start(), before which it is left alone, and whenever tidy() finds it long.
  void begin(kept::Life life, std::map<CallId, kept::Called> calls, std::function<void()> recount);
  void start() { rewrite(); }
  void tidy();
  // It stays as it is, for the next process.
  void seal() { sealed_ = true; }
  [[nodiscard]] bool is_sealed() const { return sealed_; }
  // After seal().
  void note_rest();

  // What is added takes effect all at once when it is published, which must follow without a wait.
  void add(const kept::Entry& entry);
  void publish();
  // Both.
  void note(const kept::Entry& entry);

  // What an earlier process did for this call, until this one does something for it.
  [[nodiscard]] std::optional<kept::Called> inherited_call(CallId call) const;
  // Each does nothing for call zero. The first is like add().
  void add_call(kept::Called called);
  void note_call(kept::Called called);
  void finish_call(CallId call);
  void forget_inherited_calls(const std::set<CallId>& except);
  // The coordinator must keep the outcomes from this request on, since a call may ask again.
  [[nodiscard]] std::uint64_t oldest_request(Incarnation incarnation) const;

  void write_began(std::uint64_t ticket, const SectorWrite& write) override;
  void write_ended(std::uint64_t ticket, bool has_landed) override;
  void writes_flushed(std::uint64_t left) override;

 private:
  void rewrite();

  LastingLog* const log_;
  kept::Life life_;
  std::function<void()> recount_;
  std::map<CallId, kept::Called> calls_;
  std::set<CallId> inherited_calls_;
  Encoder unpublished_;
  std::size_t recounted_bytes_ = 0;
  std::size_t appended_bytes_ = 0;
  bool rewriting_ = true;
  bool sealed_ = false;
};

}  // namespace covol
