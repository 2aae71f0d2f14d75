// File data in memory, by block. Its user keeps it coherent: it holds only what is under a read or
// write grant, and blocks are dropped before they change.
//
// New blocks wait in a short queue, and only those that are read again there, or soon after leaving
// it, get into the main one. So a scan does not push out what is in use. This is S3-FIFO (Yang and
// others, SOSP 2023).
#pragma once

#include <array>
#include <deque>
#include <list>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "client/client.h"

namespace covol {

class ReadCache {
 public:
  // A read that is under way. What it finds is stored unless any of its blocks is dropped first.
  class Fill {
   public:
    Fill(ReadCache& cache, InodeId inode, Range blocks);
    Fill(const Fill&) = delete;
    Fill& operator=(const Fill&) = delete;
    ~Fill() { cache_.fills_.erase(place_); }

    void spoil() { spoiled_ = true; }
    // Stores the blocks of `extents`, from `data`, which starts at the fill's first block. What is
    // missing at its end is zeros.
    void store(const std::vector<Extent>& extents, ByteView data);

   private:
    friend class ReadCache;
    ReadCache& cache_;
    InodeId inode_;
    Range blocks_;
    bool spoiled_ = false;
    std::list<Fill*>::iterator place_;
  };

  void resize(std::uint64_t size_bytes);
  [[nodiscard]] bool enabled() const { return capacity_blocks_ > 0; }
  [[nodiscard]] CacheUsage usage() const;
  [[nodiscard]] bool holds_any(InodeId inode) const { return files_.contains(inode); }

  // `extents` are those among these bytes that hold data; the rest are zeros. Unless all their
  // blocks are here, it is a miss, and `data` is undefined.
  [[nodiscard]] bool read(InodeId inode, const std::vector<Extent>& extents, std::uint64_t offset,
                          ByteSpan data);
  void drop(InodeId inode, Range blocks) { drop_up_to(inode, blocks, SIZE_MAX); }
  // Takes a short time however much is cached. True once nothing is left there.
  bool drop_some(InodeId inode, Range blocks) { return drop_up_to(inode, blocks, kBlocksPerStep); }

 private:
  static constexpr std::size_t kBlocksPerStep = 32768;

  struct Block {
    InodeId inode;
    std::uint64_t number;
    std::uint8_t uses;
    bool in_main;
    std::array<std::byte, kBlockBytes> data;
  };
  using Queue = std::list<Block>;  // Oldest first.
  using Index = std::map<std::uint64_t, Queue::iterator>;

  void insert(InodeId inode, std::uint64_t number, ByteView data);
  bool drop_up_to(InodeId inode, Range blocks, std::size_t limit);
  void evict_one();
  void remember(const Block& block);

  std::uint64_t capacity_blocks_ = 0;
  Queue new_;
  Queue main_;
  std::unordered_map<InodeId, Index> files_;
  // Fingerprints of the blocks that left `new_` unused.
  std::deque<std::uint64_t> ghost_order_;
  std::unordered_set<std::uint64_t> ghosts_;
  std::list<Fill*> fills_;
  std::uint64_t hits_ = 0;
  std::uint64_t misses_ = 0;
};

}  // namespace covol
