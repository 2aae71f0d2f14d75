// What an earlier process's journal adds up to.
#pragma once

#include <memory>

#include "client/file.h"
#include "route/route.h"

namespace covol {

struct Legacy {
  kept::Life life;
  bool rested = false;
  std::map<HandleId, kept::Opened> handles;
  std::map<InodeId, kept::Unconfirmed::Stage> unconfirmed;
  std::map<CallId, kept::Called> calls;

  // Zero, like the rest, if the node had none. Of a file's map, only the uncommitted part is here.
  Incarnation incarnation{};
  Leadership leadership;
  std::map<InodeId, std::shared_ptr<File>> files;
  WriteLedger writes;
};

// Nothing if the journal is empty, or makes no sense.
std::optional<Legacy> read_legacy(Loop& loop, ByteView journal);

}  // namespace covol
