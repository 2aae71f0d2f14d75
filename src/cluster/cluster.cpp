#include "cluster/cluster.h"

#include <algorithm>
#include <iterator>

#include "base/log.h"
#include "cluster/volume_parcels.h"
#include "membership/heartbeat.h"
#include "platform/sockets.h"
#include "security/secrets.h"

namespace covol {
namespace {

constexpr Duration kJoinLimit = std::chrono::seconds(30);
constexpr Duration kTwinLimit = std::chrono::seconds(4);

Error unusable_address(const Error& cause) {
  return {
      Errc::kRefused,
      cause.message + "; cluster.addresses must be this host's, and not used by another program"};
}

}  // namespace

Cluster::Cluster(Host host, StateFolder folder)
    : host_(std::move(host)),
      folder_(std::move(folder)),
      entering_(host_.cluster_thread.loop()),
      ending_(host_.cluster_thread.loop()) {}

Task<Status> Cluster::start() {
  const Result<std::optional<NodeState>> stored = folder_.load(host_.profile.name);
  if (!stored.ok()) co_return stored.error();
  const std::optional<NodeState>& state = *stored;
  if (!state) {
    if (host_.estate != nullptr && !journalled_volumes(*host_.estate).empty()) {
      co_return Error{Errc::kNotFound,
                      "the last covold was in a cluster, but node.state_dir holds no membership; "
                      "correct it, or start covold again to begin afresh"};
    }
    if (Status usable = check_addresses(); !usable.ok()) co_return usable;
    log::info("{}", not_a_member().message);
    co_return Status{};
  }
  const Result<Listening> listening = find_addresses();
  if (!listening.ok()) co_return listening.error();
  // With another node's initiator name, this one must not even log in to the array.
  Registry trial = state->registry;
  const NodeId self = trial.node_with_identity(state->membership.identity)->id;
  if (Status distinct = update_node(trial, self, host_.profile); !distinct.ok()) co_return distinct;
  const Status alone = co_await check_no_twin(*state, *listening);
  if (!alone.ok()) co_return alone;
  Status started = become_member(*state, *listening);
  if (member_) co_await member_->await_start();
  co_return started;
}

Task<Status> Cluster::stop() {
  stopping_ = true;
  co_await stop_member();
  co_return Status{};
}

Task<Status> Cluster::prepare_to_freeze() {
  stopping_ = true;
  const Semaphore::Permit turn = co_await ending_.acquire();
  if (member_ && !member_stopped_) co_await member_->prepare_to_freeze();
  co_return Status{};
}

Task<Status> Cluster::freeze() {
  if (member_ && !std::exchange(member_stopped_, true)) co_await member_->freeze();
  co_return Status{};
}

Task<> Cluster::stop_member() {
  const Semaphore::Permit turn = co_await ending_.acquire();
  if (member_ && !std::exchange(member_stopped_, true)) co_await member_->stop();
}

Task<> Cluster::leave() {
  removed_ = true;
  log::warning("{}", not_a_member().message);
  co_await stop_member();
  if (const Status left = folder_.leave_cluster(); !left.ok())
    log::error("{}", left.error().message);
}

Task<Result<Registry>> Cluster::init(std::string name) {
  const Semaphore::Permit turn = co_await entering_.acquire();
  if (Status free = check_can_enter(); !free.ok()) co_return free.error();
  const Uuid identity = random_uuid();
  const Result<Registry> registry = found_cluster(random_uuid(), name, identity, host_.profile);
  if (!registry.ok()) co_return registry.error();
  const Result<Authority> authority = make_authority(registry->cluster);
  if (!authority.ok()) co_return authority.error();
  const Membership membership{registry->cluster, identity, host_.profile.name, *authority};
  NodeState state{membership, *registry};
  co_return co_await enter(std::move(state));
}

Task<Result<Registry>> Cluster::join(std::string token_text) {
  const Semaphore::Permit turn = co_await entering_.acquire();
  if (Status free = check_can_enter(); !free.ok()) co_return free.error();
  const Result<Token> token = parse_token(token_text);
  if (!token.ok()) co_return token.error();
  const Result<Bytes> secret = folder_.join_secret();
  if (!secret.ok()) co_return secret.error();

  const Petition petition{token->secret, *secret, host_.profile};
  const Result<Acceptance> acceptance = co_await host_.network.join(*token, petition, kJoinLimit);
  if (!acceptance.ok()) co_return acceptance.error();
  const Membership membership{acceptance->registry.cluster, identity_of(*secret),
                              host_.profile.name, acceptance->authority};
  if (acceptance->registry.node_with_identity(membership.identity) == nullptr ||
      fingerprint_of(membership.authority.certificate) != token->authority_fingerprint) {
    co_return Error{Errc::kProtocol, "the inviting node's answer does not match the invitation"};
  }
  NodeState state{membership, acceptance->registry};
  co_return co_await enter(std::move(state));
}

Task<std::optional<Registry>> Cluster::registry() {
  if (!member_ || removed_) co_return std::nullopt;
  co_return member_->registry();
}

Error Cluster::not_a_member() const {
  if (removed_) {
    return {Errc::kRefused,
            fmt::format(
                "node {} was removed from cluster {}; restart covold before it founds or joins one",
                host_.profile.name, entered_.value_or(""))};
  }
  return {Errc::kRefused,
          fmt::format("node {} has no cluster yet; found one with 'covol cluster init NAME', or "
                      "join one with 'covol cluster join'",
                      host_.profile.name)};
}

// A new node needs all of its addresses, so that a mistyped one stays out of the registry.
Status Cluster::check_addresses() const {
  for (const std::string& address : host_.profile.addresses) {
    const Status usable = check_can_listen(address);
    if (!usable.ok()) return unusable_address(usable.error());
  }
  return {};
}

Result<Cluster::Listening> Cluster::find_addresses() const {
  Listening found;
  Status missing;
  for (const std::string& address : host_.profile.addresses) {
    const Status usable = check_can_listen(address);
    if (usable.ok()) {
      found.addresses.push_back(address);
      continue;
    }
    if (!usable.is(Errc::kNotFound)) return unusable_address(usable.error());
    missing = usable;
    found.problems.push_back(fmt::format(
        "node {} {}; repair that interface or correct cluster.addresses, then restart its covold",
        host_.profile.name, usable.error().message));
  }
  if (found.addresses.empty() && !missing.ok()) return unusable_address(missing.error());
  return found;
}

// A clone must learn what it is before it changes the registry, or acts as its arbiter.
Task<Status> Cluster::check_no_twin(const NodeState& state, const Listening& listening) {
  NodeEntry elsewhere = *state.registry.node_with_identity(state.membership.identity);
  std::erase_if(elsewhere.profile.addresses, [&](const std::string& address) {
    return std::ranges::count(listening.addresses, address) != 0;
  });
  if (elsewhere.profile.addresses.empty()) co_return Status{};
  const Result<Credentials> credentials =
      issue_node_credentials(state.membership.authority, state.membership.identity);
  if (!credentials.ok()) co_return credentials.error();
  const bool running = co_await host_.network.is_running(elsewhere, *credentials, kTwinLimit);
  if (running) co_return twin_error();
  co_return Status{};
}

Status Cluster::check_can_enter() const {
  if (stopping_) return Error{Errc::kStopped, "covold is stopping"};
  if (removed_) return not_a_member();
  if (!entered_) return check_addresses();
  return Error{Errc::kRefused,
               fmt::format("node {} already belongs to cluster {}, and a node has only one; run "
                           "this on a new node",
                           host_.profile.name, *entered_)};
}

Task<Result<Registry>> Cluster::enter(NodeState state) {
  if (Status saved = folder_.enter_cluster(state); !saved.ok()) co_return saved.error();
  const Listening everywhere{host_.profile.addresses, {}};
  if (Status started = become_member(state, everywhere); !started.ok()) {
    co_return started.error().within(
        "this node is in the cluster now, but covold must be restarted");
  }
  if (member_) co_await member_->await_start();
  co_return state.registry;
}

Status Cluster::become_member(const NodeState& state, const Listening& listening) {
  entered_ = state.registry.name;
  if (stopping_) return {};
  const Result<Credentials> credentials =
      issue_node_credentials(state.membership.authority, state.membership.identity);
  if (!credentials.ok()) return credentials.error();
  const Result<std::vector<ExportRecord>> exports = folder_.load_exports();
  if (!exports.ok()) return exports.error();
  std::vector<std::string> problems = listening.problems;
  if (host_.exporter != nullptr) {
    if (Status open = host_.exporter->trust(state.membership.authority); !open.ok()) return open;
    std::ranges::copy(host_.exporter->problems(), std::back_inserter(problems));
  }
  auto member = std::make_unique<ClusterMember>(host_, folder_, state, *exports, problems,
                                                [this] { inbox().submit(leave()); });
  Status opened = host_.network.open(*credentials, listening.addresses, *member);
  if (!opened.ok()) return opened;
  member_ = std::move(member);
  member_->start();
  return {};
}

}  // namespace covol
