// The exports of one volume on this node. Call it only from the volume's loop.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "cluster/exporter.h"
#include "cluster/names.h"

namespace covol {

using NodeNames = std::map<NodeId, std::string>;
using ExportHealths = std::map<std::string, ExportHealth>;

// Destroy it only after stop() and drain(), and when every call has ended. The caller keeps names
// distinct.
class VolumeExports {
 public:
  VolumeExports(LoopThread& thread, Exporter* exporter, std::string parcel_prefix);

  void set_node_names(NodeNames names) { node_names_ = std::move(names); }

  // Finds the file and takes its locks. No client finds it before publish().
  Task<Result<InodeId>> open(Client& client, VolumePath path, ExportOrder order);
  void publish(const std::string& name);
  // Also publishes it, but does neither before start(). Until then it can be closed without
  // waiting.
  void restore(ExportOrder order);
  // The volume has come into service. `client` must live until drain() has ended.
  void start(Client& client);
  // See ServedFile::close(). Succeeds if there is no such export.
  Task<Status> close(std::string name, bool force);
  [[nodiscard]] ExportHealths healths() const;

  // Closes them all, and waits for that for at most `patience`. The rest end once the volume stops.
  Task<> stop(Duration patience);
  void freeze();
  Task<> drain() { return closing_.drain(); }

 private:
  [[nodiscard]] ExportOrder completed(ExportOrder order) const;
  Task<> close_by_force(std::string name);

  LoopThread& thread_;
  Exporter* const exporter_;
  const std::string parcel_prefix_;
  NodeNames node_names_;
  Client* client_ = nullptr;
  std::map<std::string, ExportOrder> dormant_;
  std::map<std::string, std::shared_ptr<ServedFile>> files_;
  bool stopping_ = false;
  Condition closed_;
  Gate closing_;
};

}  // namespace covol
