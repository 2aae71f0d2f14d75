#include "cluster/cluster.h"

#include "base/log.h"
#include "platform/sockets.h"
#include "security/secrets.h"

namespace covol {
namespace {

constexpr Duration kJoinLimit = std::chrono::seconds(30);

}  // namespace

Cluster::Cluster(Host host, StateFolder folder)
    : host_(std::move(host)), folder_(std::move(folder)), entering_(host_.cluster_thread.loop()) {}

Task<Status> Cluster::start() {
  const Result<std::optional<NodeState>> stored = folder_.load(host_.profile.name);
  if (!stored.ok()) co_return stored.error();
  if (Status usable = check_addresses(); !usable.ok()) co_return usable;
  const std::optional<NodeState>& state = *stored;
  if (!state) {
    log::info("{}", not_a_member().message);
    co_return Status{};
  }
  // With another node's initiator name, this one must not even log in to the array.
  Registry trial = state->registry;
  const NodeId self = trial.node_with_identity(state->membership.identity)->id;
  if (Status distinct = update_node(trial, self, host_.profile); !distinct.ok()) co_return distinct;
  co_return become_member(*state);
}

Task<Status> Cluster::stop() {
  stopping_ = true;
  if (member_) co_await member_->stop();
  co_return Status{};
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
  co_return enter({membership, *registry});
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
  co_return enter({membership, acceptance->registry});
}

Task<std::optional<Registry>> Cluster::registry() {
  if (!member_) co_return std::nullopt;
  co_return member_->registry();
}

Error Cluster::not_a_member() const {
  return {Errc::kRefused,
          fmt::format("node {} has no cluster yet; found one with 'covol cluster init NAME', or "
                      "join one with 'covol cluster join'",
                      host_.profile.name)};
}

Status Cluster::check_addresses() const {
  for (const std::string& address : host_.profile.addresses) {
    const Status usable = check_can_listen(address);
    if (usable.ok()) continue;
    return Error{Errc::kRefused,
                 usable.error().message +
                     "; cluster.addresses must be this host's, and not used by another program"};
  }
  return {};
}

Status Cluster::check_can_enter() const {
  if (stopping_) return Error{Errc::kStopped, "covold is stopping"};
  if (!entered_) return check_addresses();
  return Error{Errc::kRefused,
               fmt::format("node {} already belongs to cluster {}, and a node has only one; run "
                           "this on a new node",
                           host_.profile.name, *entered_)};
}

Result<Registry> Cluster::enter(const NodeState& state) {
  if (Status saved = folder_.enter_cluster(state); !saved.ok()) return saved.error();
  if (Status started = become_member(state); !started.ok()) {
    return started.error().within("this node is in the cluster now, but covold must be restarted");
  }
  return state.registry;
}

Status Cluster::become_member(const NodeState& state) {
  entered_ = state.registry.name;
  if (stopping_) return {};
  const Result<Credentials> credentials =
      issue_node_credentials(state.membership.authority, state.membership.identity);
  if (!credentials.ok()) return credentials.error();
  auto member = std::make_unique<ClusterMember>(host_, folder_, state);
  Status opened = host_.network.open(*credentials, host_.profile.addresses, *member);
  if (!opened.ok()) return opened;
  member_ = std::move(member);
  member_->start();
  return {};
}

}  // namespace covol
