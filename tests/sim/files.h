// Shorthand for scenarios. Each requires success.
#pragma once

#include <algorithm>

#include "support/catch.h"
#include "support/cluster/audit.h"
#include "support/cluster/sim_cluster.h"

namespace covol::test {

struct OpenFile {
  SimCluster& cluster;
  Client& client;
  InodeId inode{};
  HandleId handle{};

  [[nodiscard]] Status try_write(std::uint64_t offset, std::size_t bytes, char fill) const {
    const Bytes data(bytes, static_cast<std::byte>(fill));
    return cluster.run(client.write(handle, offset, data));
  }
  void write(std::uint64_t offset, std::size_t bytes, char fill) const {
    REQUIRE_OK(try_write(offset, bytes, fill));
  }
  [[nodiscard]] std::string read(std::uint64_t offset, std::size_t bytes) const {
    std::string text(bytes, '?');
    text.resize(value_of(
        cluster.run(client.read(handle, offset, std::as_writable_bytes(std::span(text))))));
    return text;
  }
  [[nodiscard]] Status try_sync() const {
    return cluster.run(client.sync(handle, SyncScope::kData));
  }
  void sync() const { REQUIRE_OK(try_sync()); }
  void resize(std::uint64_t size_bytes) const {
    REQUIRE_OK(cluster.run(client.change_attributes(inode, {.size_bytes = size_bytes})));
  }
  [[nodiscard]] Attributes attributes() const {
    return value_of(cluster.run(client.attributes(inode)));
  }
  [[nodiscard]] Status try_change_space(SpaceChange::Kind kind, std::uint64_t offset,
                                        std::uint64_t bytes, bool keep_size = false) const {
    return cluster.run(client.change_space(handle, {kind, offset, bytes, keep_size}));
  }
  void reserve(std::uint64_t offset, std::uint64_t bytes, bool keep_size = false) const {
    REQUIRE_OK(try_change_space(SpaceChange::Kind::kReserve, offset, bytes, keep_size));
  }
  void punch(std::uint64_t offset, std::uint64_t bytes) const {
    REQUIRE_OK(try_change_space(SpaceChange::Kind::kPunch, offset, bytes, true));
  }
  void close() const { client.close(handle); }
};

inline std::uint64_t free_bytes(SimCluster& cluster) {
  cluster.loop().run_for(std::chrono::seconds(2));
  return cluster.run(cluster.client(0).space()).free_bytes;
}

inline Audit sound_audit(SimCluster& cluster) {
  Audit found = audit(cluster.target(), SimCluster::kVolume);
  REQUIRE(found.problems == "");
  return found;
}

// In the root directory.
inline OpenFile create_file(SimCluster& cluster, std::size_t node, const std::string& name) {
  Client& client = cluster.client(node);
  const CreatedFile made =
      value_of(cluster.run(client.create_and_open(kRootInode, name, {0644}, {.writable = true})));
  return {cluster, client, made.attributes.inode, made.opened.handle};
}

inline OpenFile open_file(SimCluster& cluster, std::size_t node, const std::string& name,
                          OpenMode mode = {.writable = true}) {
  Client& client = cluster.client(node);
  const InodeId inode = value_of(cluster.run(client.lookup(kRootInode, name))).inode;
  return {cluster, client, inode, value_of(cluster.run(client.open(inode, mode))).handle};
}

}  // namespace covol::test
