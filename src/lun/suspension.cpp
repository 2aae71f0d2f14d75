// The part of Connection that stands aside while the node's I/O goes through another node.
#include <algorithm>

#include "lun/connection.h"

namespace covol {

bool Connection::stranded() const {
  return std::ranges::none_of(paths_, [](const Path& path) {
    return path.session && carries_io(path.session->access()) && !path.session->overdue();
  });
}

Task<> Connection::suspend() {
  INVARIANT(!suspended_);
  suspended_ = true;
  for (const std::shared_ptr<PathSession>& session : sessions()) {
    const Error idle{Errc::kUnreachable, "its port on the array carries no I/O"};
    lose(*session, session->silent() ? silence_of(*session) : idle);
  }
  ++generation_;
  changed_.notify_all();
  while (in_flight_ > 0) co_await progress_.wait();
}

void Connection::resume() {
  INVARIANT(suspended_);
  suspended_ = false;
  // What was read through another node opens no guard here, as the key is about to be registered.
  ++generation_;
  changed_.notify_all();
  for (Path& path : paths_) {
    if (path.candidate && !ending() && may_join(path)) join(path);
  }
}

Prospect Connection::prospect() const {
  Prospect best = Prospect::kNoPath;
  for (const Path& path : paths_) {
    if (!path.candidate || path.candidate->silent() || !carries_io(path.candidate->access())) {
      continue;
    }
    const bool proven = path.candidate->vitals.prompt_for() >= path.probation.length();
    best = std::max(best, proven ? Prospect::kProvenPath : Prospect::kOnProbation);
  }
  return best;
}

}  // namespace covol
