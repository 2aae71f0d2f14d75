// Everything on a node that belongs to one incarnation: its lease, line, caches, pool and files. An
// eviction ends it all at once, and the next incarnation starts with nothing.
#pragma once

#include "client/file_io.h"
#include "client/name_cache.h"

namespace covol {

class Tenure final : private Link::Listener {
 public:
  Tenure(Heartbeat& heartbeat, Dial dial, PageCache& pages);

  // Ends once the lease has ended and the tenure's own tasks have finished.
  Task<> run();
  Task<> drain() { return gate_.drain(); }

  // These fail with kFenced when the next tenure may try again.
  Task<Result<InodeId>> lookup(InodeId directory, std::string name);
  Task<Result<Attributes>> attributes(InodeId inode);
  Task<Result<Attributes>> change_attributes(InodeId inode, AttributeChange change);
  // Keeps the front end informed of the size of an open file.
  Task<Status> follow_size(File& file);
  Task<Status> sync(FileRef file, SyncScope scope);
  Task<Status> sync_own_writes(FileRef file, SyncScope scope);

  Link& link() { return link_; }
  FileTable& files() { return files_; }
  FileIo& io() { return io_; }

 private:
  std::vector<msg::HeldFile> start_over() override;
  void learn(const msg::Reply& reply) override { names_.learn(reply); }
  Task<Result<msg::Answer>> meet(msg::Wish wish) override;
  Task<Result<msg::Answer>> meet(msg::Probe probe);

  Task<Result<bool>> grow(InodeId inode, std::uint64_t size_bytes);
  Task<> keep_house();
  Task<> keep_flushing();
  Task<> keep_pool_tidy();

  Loop& loop_;
  PageCache& pages_;
  Gate gate_;
  Event ended_;
  Link link_;
  LeasedDisk disk_;
  NameCache names_;
  Allocator allocator_;
  FileTable files_;
  FileIo io_;
};

}  // namespace covol
