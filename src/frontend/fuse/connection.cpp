#include "frontend/fuse/connection.h"

#include <linux/fuse.h>
#include <unistd.h>

#include "base/codec.h"
#include "base/log.h"

namespace covol::fuse {
namespace {

// Then the loop's other work gets a turn, and the LUN the commands so far.
constexpr int kMaxRequestsPerTurn = 32;
constexpr int kMaxRequestsToCatchUp = 1024;
// FUSE_NOTIFY_RESEND, which Debian 12's kernel headers lack.
constexpr int kNotifyResend = 7;

// With the device, for as long as the mount is in the tree.
struct KeptMount {
  std::string path;
  std::uint64_t device = 0;
  Bytes first_request;
  static auto fields(auto& self) { return std::tie(self.path, self.device, self.first_request); }
};

std::string mount_parcel(const MountSpec& spec) { return spec.parcel_prefix + "mount"; }
// Left only by a process that has answered nothing since.
std::string requests_parcel(const MountSpec& spec) { return spec.parcel_prefix + "requests"; }

fuse_session* make_session(Operations& operations) {
  fuse_args arguments{};
  fuse_opt_add_arg(&arguments, "covold");
  const fuse_lowlevel_ops table = Operations::table();
  fuse_session* session = fuse_session_new(&arguments, &table, sizeof table, &operations);
  fuse_opt_free_args(&arguments);
  INVARIANT(session != nullptr);
  return session;
}

bool ask_to_resend(int device) {
  const fuse_out_header notice{.len = sizeof notice, .error = kNotifyResend};
  return ::write(device, &notice, sizeof notice) == sizeof notice;
}

}  // namespace

Task<> off_the_loop(Loop& loop, std::function<void()> job) {
  const std::unique_ptr<Worker> worker = loop.make_worker();
  co_await worker->run(std::move(job));
}

Task<Result<std::unique_ptr<Connection>>> Connection::open(EventLoop& loop, Client& client,
                                                           MountSpec spec) {
  // The kernel numbers each connection's requests afresh.
  client.forget_inherited_calls({});
  Result<MountPoint> point = MountPoint{};
  std::function<void()> job = [&] { point = attach(spec.path, spec.volume_name); };
  co_await off_the_loop(loop, std::move(job));
  if (!point.ok()) co_return point.error();
  auto connection = std::make_unique<Connection>(loop, client, std::move(*point), std::move(spec));
  co_await connection->start();
  co_return connection;
}

Task<std::unique_ptr<Connection>> Connection::resume(EventLoop& loop, Client& client,
                                                     MountSpec spec) {
  const std::optional<Parcel> left = spec.estate->take(requests_parcel(spec));
  std::optional<Parcel> parcel = spec.estate->look_at(mount_parcel(spec));
  if (!parcel) co_return nullptr;
  const std::optional<KeptMount> kept = decode<KeptMount>(parcel->contents);
  std::optional<std::vector<Bytes>> requests;
  if (left) requests = decode<std::vector<Bytes>>(left->contents);
  if (!kept || parcel->files.size() != 1 || !(requests || ask_to_resend(parcel->files[0].get()))) {
    log::error(
        "{}: files that were open give errors, as the mount was cut off, or the kernel cannot "
        "repeat the requests that the last covold left unanswered (Linux 6.9 can)",
        spec.volume_name);
    spec.estate->take(mount_parcel(spec));
    co_return nullptr;
  }
  MountPoint point{kept->path, kept->device, parcel->files[0].release()};
  auto connection = std::make_unique<Connection>(loop, client, std::move(point), std::move(spec));
  connection->initialised_ = true;
  connection->operations_.initialise_again(*connection->session_, kept->first_request);
  co_await connection->start();
  connection->operations_.inherit(*connection->session_, requests.value_or(std::vector<Bytes>()));
  connection->serve(kMaxRequestsToCatchUp);
  co_return connection;
}

Connection::Connection(EventLoop& loop, Client& client, MountPoint point, MountSpec spec)
    : loop_(loop),
      client_(client),
      point_(std::move(point)),
      spec_(std::move(spec)),
      operations_(loop, client, spec_.volume_name),
      session_(make_session(operations_), &fuse_session_destroy),
      page_cache_(loop, *session_, [this] { serve(kMaxRequestsToCatchUp); }) {
  // From here on the session owns the descriptor.
  const fuse_custom_io io = Operations::device_io();
  const int failure = fuse_session_custom_io(session_.get(), &io, point_.fd);
  INVARIANT(failure == 0);
}

Task<> Connection::start() {
  guardian_.emplace(point_, page_cache_.busy_workers());
  co_await client_.set_invalidator(&page_cache_);
  watch_ = loop_.watch(point_.fd);
  await_requests();
}

void Connection::leave_the_tree() {
  attached_ = false;
  if (spec_.estate != nullptr) spec_.estate->take(mount_parcel(spec_));
}

Task<> Connection::detach() {
  if (!attached_) co_return;
  leave_the_tree();
  std::function<void()> job = [this] { fuse::detach(point_); };
  co_await off_the_loop(loop_, std::move(job));
}

Task<> Connection::clear_away() {
  operations_.end_lock_waits();
  co_await stop();
  operations_.close_handles();
}

Task<> Connection::stop() {
  // An invalidation may be waiting for a request, so those are served until it has ended.
  co_await client_.set_invalidator(nullptr);
  co_await page_cache_.drain();
  watch_.reset();
  co_await operations_.drain();
  session_.reset();
  std::function<void()> job = [this] { guardian_.reset(); };
  co_await off_the_loop(loop_, std::move(job));
}

void Connection::freeze() {
  frozen_ = true;
  watch_.reset();
  page_cache_.freeze();
  spec_.estate->leave(requests_parcel(spec_), encode(operations_.freeze()), {});
}

void Connection::await_requests() {
  watch_->when_readable([this] {
    if (serve(kMaxRequestsPerTurn)) await_requests();
  });
}

bool Connection::serve(int limit) {
  for (int served = 0; served < limit && !frozen_; ++served) {
    const ByteSpan buffer = operations_.request_buffer();
    const ssize_t bytes = read(point_.fd, buffer.data(), buffer.size());
    if (bytes < 0 && (errno == EINTR || errno == ENOENT)) continue;  // Withdrawn.
    if (bytes < 0 && errno == EAGAIN) {
      operations_.note_all_read();
      break;
    }
    if (bytes < 0) {
      fuse_session_exit(session_.get());
      // Its device number is free for another mount now, so detach() could not tell them apart.
      leave_the_tree();
      return false;
    }
    Bytes first;
    if (!initialised_) first.assign(buffer.begin(), buffer.begin() + bytes);
    operations_.dispatch(*session_, static_cast<std::size_t>(bytes));
    if (!initialised_) note_initialised(std::move(first));
  }
  return true;
}

void Connection::note_initialised(Bytes request) {
  initialised_ = true;
  set_readahead(point_, kMaxTransferBytes);
  if (spec_.estate == nullptr || !attached_) return;
  const KeptMount kept{point_.path, point_.device, std::move(request)};
  spec_.estate->leave(mount_parcel(spec_), encode(kept), {point_.fd});
}

}  // namespace covol::fuse
