#include "cluster/volume_exports.h"

#include <fmt/core.h>

#include "cluster/find_file.h"

namespace covol {

VolumeExports::VolumeExports(LoopThread& thread, Exporter* exporter, std::string parcel_prefix)
    : thread_(thread),
      exporter_(exporter),
      parcel_prefix_(std::move(parcel_prefix)),
      closed_(thread.loop()),
      closing_(thread.loop()) {}

ExportOrder VolumeExports::completed(ExportOrder order) const {
  order.parcel_prefix = parcel_prefix_;
  order.name_of_node = [this](NodeId node) {
    const auto found = node_names_.find(node);
    return found != node_names_.end() ? found->second : fmt::format("node {}", raw(node));
  };
  return order;
}

Task<Result<InodeId>> VolumeExports::open(Client& client, VolumePath path, ExportOrder order) {
  const Result<Attributes> found = co_await find_file(client, std::move(path));
  if (!found.ok()) co_return found.error();
  const std::string name = order.name;
  order.inode = found->inode;
  order = completed(std::move(order));
  const Result<std::shared_ptr<ServedFile>> file =
      co_await exporter_->open(thread_, client, std::move(order));
  if (!file.ok()) co_return file.error();
  files_.emplace(name, *file);
  if (!stopping_) co_return found->inode;
  co_await close_by_force(name);
  co_return Error{Errc::kStopped, "covold is stopping"};
}

void VolumeExports::publish(const std::string& name) {
  const auto found = files_.find(name);
  if (found != files_.end() && !stopping_) found->second->publish();
}

void VolumeExports::restore(ExportOrder order) {
  const std::string name = order.name;
  if (client_ == nullptr || stopping_) {
    dormant_.emplace(name, std::move(order));
    return;
  }
  files_.emplace(name, exporter_->restore(thread_, *client_, completed(std::move(order))));
  publish(name);
}

void VolumeExports::start(Client& client) {
  client_ = &client;
  for (auto& [name, order] : std::exchange(dormant_, {})) restore(std::move(order));
}

Task<Status> VolumeExports::close(std::string name, bool force) {
  dormant_.erase(name);
  const auto found = files_.find(name);
  if (found == files_.end()) co_return Status{};
  const std::shared_ptr<ServedFile> file = found->second;
  Status closed = co_await file->close(force);
  if (closed.ok()) std::erase_if(files_, [&](const auto& it) { return it.second == file; });
  closed_.notify_all();
  co_return closed;
}

Task<> VolumeExports::close_by_force(std::string name) {
  Status closed = co_await close(name, true);
  // Its failure has been logged, and it comes back as failed.
  if (closed.is(Errc::kIo)) closed = co_await close(name, true);
  INVARIANT(closed.ok());
}

ExportHealths VolumeExports::healths() const {
  ExportHealths found;
  for (const auto& [name, file] : files_) found.emplace(name, file->health());
  for (const auto& [name, order] : dormant_) {
    found[name].problem = "its volume is not in service on this node; see 'covol volume state'";
  }
  return found;
}

void VolumeExports::freeze() {
  stopping_ = true;
  for (const auto& [name, file] : files_) file->freeze();
}

Task<> VolumeExports::stop(Duration patience) {
  stopping_ = true;
  const Loop& loop = thread_.loop();
  const TimePoint deadline = loop.now() + patience;
  for (const auto& [name, file] : std::map(files_)) closing_.spawn(close_by_force(name));
  while (!files_.empty() && loop.now() < deadline) co_await closed_.wait_for(deadline - loop.now());
}

}  // namespace covol
