#include <fmt/format.h>

#include <cctype>

#include "base/log.h"
#include "base/text.h"
#include "daemon/adapters.h"
#include "frontend/block/file_export.h"
#include "frontend/nbd/server.h"
#include "frontend/vhost/server.h"
#include "platform/sockets.h"

namespace covol {
namespace {

#ifdef COVOL_VHOST
constexpr bool kHasVhost = true;
#else
constexpr bool kHasVhost = false;
#endif

ExportCondition condition_of(ExportState state) {
  switch (state) {
    case ExportState::kServing:
      return ExportCondition::kServing;
    case ExportState::kIncoming:
      return ExportCondition::kIncoming;
    case ExportState::kWaiting:
      return ExportCondition::kWaiting;
    case ExportState::kHandedOver:
      return ExportCondition::kHandedOver;
    case ExportState::kFailed:
      break;
  }
  return ExportCondition::kFailed;
}

// One that a later release stored gets the most careful reading.
ExportMark mark_of(ExportMemo memo) {
  const auto mark = static_cast<ExportMark>(memo);
  switch (mark) {
    case ExportMark::kIdle:
    case ExportMark::kIncoming:
    case ExportMark::kInUse:
    case ExportMark::kHandedOver:
      return mark;
  }
  return ExportMark::kInUse;
}

FileExportSpec spec_of(ExportOrder order) {
  return {.name = std::move(order.name),
          .inode = order.inode,
          .read_only = order.read_only,
          .mark = mark_of(order.memo),
          .store_mark = [store = std::move(order.store_memo)](
                            ExportMark mark) { return store(static_cast<ExportMemo>(mark)); },
          .name_of_node = std::move(order.name_of_node),
          .keeps_flag = !order.vhost_socket.empty() && !order.read_only};
}

std::string escaped_for_uri(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    const bool plain =
        std::isalnum(code) != 0 || std::string_view("/-._~").find(letter) != std::string_view::npos;
    escaped += plain ? std::string(1, letter) : fmt::format("%{:02X}", code);
  }
  return escaped;
}

// Without port and brackets.
std::string host_in(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  return host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
}

class PublishedFile final : public ServedFile {
 public:
  PublishedFile(nbd::Server& server, LoopThread& thread, std::string name,
                std::shared_ptr<FileExport> file, std::unique_ptr<vhost::Server> vhost)
      : server_(server),
        thread_(thread),
        name_(std::move(name)),
        file_(std::move(file)),
        vhost_(std::move(vhost)) {}

  Task<Status> listen() {
    Status listening;
    if (vhost_) listening = co_await vhost_->listen();
    co_return listening;
  }

  void publish() override {
    const Status published = server_.publish(name_, thread_, file_);
    published_ = published.ok();
    if (!published_) log::error("export {}: {}", name_, published.error().message);
    if (vhost_) vhost_->start();
  }

  [[nodiscard]] ExportHealth health() const override {
    ExportStatus status = file_->status();
    if (vhost_ && status.reason.empty()) status.reason = vhost_->problem();
    return {condition_of(status.state), status.reason, status.clients, status.size_bytes};
  }

  Task<Status> close(bool force) override {
    Status closed = co_await file_->close(force);
    if (closed.ok() && std::exchange(published_, false)) server_.withdraw(name_);
    if (closed.ok() && vhost_) co_await vhost_->stop();
    co_return closed;
  }

  void freeze() override {
    if (vhost_) vhost_->freeze();
    file_->freeze();
  }

 private:
  nbd::Server& server_;
  LoopThread& thread_;
  const std::string name_;
  const std::shared_ptr<FileExport> file_;
  const std::unique_ptr<vhost::Server> vhost_;
  bool published_ = false;
};

class SocketExporter final : public Exporter {
 public:
  explicit SocketExporter(Estate* estate)
      : estate_(estate),
        server_(
            nbd::Server::make(nbd::Server::kHandshakeLimit, nbd::Server::kSharedBytes, estate)) {}

  Status listen(const Config& config) {
    socket_ = config.nbd.socket;
    group_ = config.nbd.group_id;
    mount_root_ = config.node.mount_root;
    const Status bound = server_->listen_on_unix_socket(socket_, config.nbd.group_id);
    if (!bound.ok()) return bound.error().within("nbd.socket");
    for (const std::string& address : config.nbd.addresses) {
      Status listening = check_can_listen(address);
      // A dead network card must not keep the volumes down.
      if (listening.is(Errc::kNotFound)) {
        problems_.push_back(fmt::format(
            "node {} {}; repair that interface or correct nbd.addresses, then restart its covold",
            config.node.name, listening.error().message));
        continue;
      }
      if (listening.ok()) listening = server_->listen_on_tcp(address);
      if (!listening.ok()) return listening.error().within("nbd.addresses");
      hosts_.push_back(host_in(address));
    }
    if (!hosts_.empty()) hosts_.push_back(config.node.name);
    return {};
  }

  Status trust(const Authority& authority) override {
    if (hosts_.empty()) return {};
    const Result<Credentials> credentials = issue_export_credentials(authority, hosts_);
    if (!credentials.ok()) return credentials.error();
    return server_->set_credentials(*credentials);
  }

  void set_refusals(const Refusals& refusals) override { server_->set_refusals(refusals); }

  [[nodiscard]] std::vector<std::string> problems() const override { return problems_; }

  [[nodiscard]] std::string uri_of(const std::string& name) const override {
    return fmt::format("nbd+unix:///{}?socket={}", escaped_for_uri(name), escaped_for_uri(socket_));
  }

  Status publish(const std::string& name, LoopThread& thread,
                 std::shared_ptr<Export> disk) override {
    return server_->publish(name, thread, std::move(disk));
  }

  void withdraw(const std::string& name) override { server_->withdraw(name); }

  [[nodiscard]] Status check_vhost_socket(const std::string& path) const override {
    if (!kHasVhost) return Error{Errc::kUnsupported, "this covold was built without vhost-user"};
    const std::filesystem::path name(path);
    if (printable(path) != path || !name.is_absolute() || !name.has_filename() ||
        name.lexically_normal().string() != path) {
      return Error{Errc::kInvalidArgument,
                   "a vhost-user socket needs a plain absolute path, such as /run/covol/vm1.sock"};
    }
    if (path.starts_with((mount_root_.lexically_normal() / "").string())) {
      return Error{Errc::kInvalidArgument,
                   "a vhost-user socket belongs to one host, so it cannot be on a volume"};
    }
    return {};
  }

  [[nodiscard]] ExportMemo first_memo(bool incoming) const override {
    return static_cast<ExportMemo>(incoming ? ExportMark::kIncoming : ExportMark::kIdle);
  }

  Task<Result<std::shared_ptr<ServedFile>>> open(LoopThread& thread, Client& client,
                                                 ExportOrder order) override {
    FileExportSpec spec = spec_of(order);
    const Result<std::shared_ptr<FileExport>> file =
        co_await FileExport::open(thread.loop(), client, std::move(spec));
    if (!file.ok()) co_return file.error();
    const std::shared_ptr<PublishedFile> served = wrap(thread, order, *file);
    const Status listening = co_await served->listen();
    if (listening.ok()) co_return std::shared_ptr<ServedFile>(served);
    // Nothing was written, so nothing can fail.
    std::ignore = co_await served->close(true);
    co_return listening.error();
  }

  std::shared_ptr<ServedFile> restore(LoopThread& thread, Client& client,
                                      ExportOrder order) override {
    return wrap(thread, order, FileExport::restore(thread.loop(), client, spec_of(order)));
  }

 private:
  std::shared_ptr<PublishedFile> wrap(LoopThread& thread, const ExportOrder& order,
                                      const std::shared_ptr<FileExport>& file) {
    std::unique_ptr<vhost::Server> vhost;
    if constexpr (kHasVhost) {
      const vhost::ServerSpec spec{
          order.name,
          order.vhost_socket,
          group_,
          order.read_only,
          file,
          estate_,
          fmt::format("{}vhost.{:02x}", order.parcel_prefix,
                      fmt::join(std::as_bytes(std::span(order.name)), ""))};
      if (!spec.path.empty()) vhost = vhost::Server::make(thread.loop(), spec);
    }
    return std::make_shared<PublishedFile>(*server_, thread, order.name, file, std::move(vhost));
  }

  Estate* const estate_;
  const std::unique_ptr<nbd::Server> server_;
  std::string socket_;
  std::optional<std::uint32_t> group_;
  std::filesystem::path mount_root_;
  std::vector<std::string> hosts_;  // That its certificate is for. None without TCP.
  std::vector<std::string> problems_;
};

}  // namespace

Result<std::unique_ptr<Exporter>> make_exporter(const Config& config, Estate* estate) {
  auto exporter = std::make_unique<SocketExporter>(estate);
  const Status listening = exporter->listen(config);
  if (!listening.ok()) return listening.error();
  return {std::move(exporter)};
}

}  // namespace covol
