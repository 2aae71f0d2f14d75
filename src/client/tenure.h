// Everything on a node that belongs to one incarnation: its lease, line, caches, pool and files. An
// eviction ends it all at once, and the next incarnation starts with nothing.
#pragma once

#include "client/file_io.h"
#include "client/legacy.h"
#include "client/lock_keeper.h"
#include "client/name_cache.h"
#include "client/redirected_io.h"

namespace covol {

class Tenure final : private Link::Listener {
 public:
  // Lives from the choice not to redirect a change of a file until that change has ended. It may
  // wait for a grant in between, and so write long after redirection has begun.
  class DirectChange {
   public:
    explicit DirectChange(Tenure& tenure) : count_(tenure.direct_changes_) { ++count_; }
    DirectChange(const DirectChange&) = delete;
    DirectChange& operator=(const DirectChange&) = delete;
    ~DirectChange() { --count_; }

   private:
    std::size_t& count_;
  };

  // `file_redirected` is read each time that it is needed.
  Tenure(Heartbeat& heartbeat, Dial dial, PageCache& pages, ReadCache& cache, Journal& journal,
         const bool& file_redirected);

  // Before run(). Takes the legacy's incarnation, files and writes.
  void inherit(Legacy& legacy);
  // Nothing else may be asked of it until it has finished what its predecessor left, or has ended.
  [[nodiscard]] bool is_ready() const { return !inherited_ || ready_.is_set(); }
  // No write of its predecessor can land any more.
  [[nodiscard]] bool has_settled_inheritance() const { return !in_doubt_; }
  // Fails if it has ended.
  Task<Status> await_readiness();
  // See Journal::begin().
  void recount() const;
  // So that the next process has little to read back.
  Task<> flush_for_restart(Duration patience);

  // Ends once the lease has ended and the tenure's own tasks have finished.
  Task<> run();
  Task<> drain() { return gate_.drain(); }

  // These fail with kFenced when the next tenure may try again.
  Task<Result<InodeId>> lookup(InodeId directory, std::string name);
  Task<Result<Attributes>> attributes(InodeId inode);
  Task<Result<Attributes>> change_attributes(InodeId inode, AttributeChange change, CallId id);
  Task<Result<std::vector<Xattr>>> xattrs(InodeId inode);
  Task<Status> drop_privileges(File& file, bool set_id_too);
  // The coordinator's node does this node's file I/O.
  [[nodiscard]] bool redirects() const;
  // Does another node's file I/O, and returns the encoded response.
  Task<Result<Bytes>> serve(const op::FileWork& work, const Errand& errand);
  // Keeps the front end informed of the size of an open file.
  Task<Status> follow_size(File& file);
  Task<Status> change_space(FileRef file, SpaceChange change, const Errand* errand = nullptr);
  Task<Status> sync(FileRef file, SyncScope scope);
  Task<Status> sync_own_writes(FileRef file, SyncScope scope);

  Link& link() { return link_; }
  [[nodiscard]] const NameCache& names() const { return names_; }
  FileTable& files() { return files_; }
  FileIo& io() { return io_; }
  LockKeeper& locks() { return locks_; }
  RedirectedIo& redirected_io() { return redirected_io_; }

 private:
  [[nodiscard]] bool trusts_cache(InodeId directory, const std::string& name) const;
  [[nodiscard]] bool trusts_cache(InodeId inode) const;

  std::vector<msg::HeldFile> start_over() override;
  void learn(const msg::Reply& reply) override { names_.learn(reply); }
  Task<Result<msg::Answer>> meet(msg::Wish wish) override;
  Task<Result<msg::Answer>> meet(msg::Probe probe);
  // In tenure_volume.cpp.
  Task<Result<msg::Answer>> meet(msg::Measure measure);
  Task<Result<msg::Answer>> meet(msg::Settle settle);

  Task<Result<Bytes>> serve(const op::ReadFile& read, const Errand& errand);
  Task<Result<Bytes>> serve(const op::WriteFile& write, const Errand& errand);
  Task<Result<Bytes>> serve(const op::GrowFile& request, const Errand& errand);
  Task<Result<Bytes>> serve(const op::ChangeSpace& request, const Errand& errand);
  Task<Result<bool>> grow(InodeId inode, std::uint64_t size_bytes, const Errand* errand);
  Task<> recover();
  Task<> get_ready();
  Task<> keep_house();
  Task<> keep_flushing();
  Task<> keep_pool_tidy();
  Task<> keep_returning_grants();

  Loop& loop_;
  NodeId self_;
  Route& route_;
  PageCache& pages_;
  Journal& journal_;
  const bool& file_redirected_;
  std::size_t direct_changes_ = 0;
  Gate gate_;
  Event ended_;
  bool inherited_ = false;
  bool in_doubt_ = false;
  Event settled_;  // No predecessor's write is in doubt or unflushed.
  Event ready_;
  Link link_;
  LeasedDisk disk_;
  NameCache names_;
  Allocator allocator_;
  FileTable files_;
  FileIo io_;
  RedirectedIo redirected_io_;
  LockKeeper locks_;
};

using MakeTenure = std::function<std::shared_ptr<Tenure>()>;

}  // namespace covol
