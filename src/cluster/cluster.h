// This node's way into a cluster: by founding one, by joining one, or from its state folder.
//
// Make its tasks on any thread, and run them through inbox().
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/host.h"
#include "cluster/member.h"
#include "cluster/state_folder.h"

namespace covol {

// Destroy it only after stop(), and once the host's threads are joined.
class Cluster {
 public:
  Cluster(Host host, StateFolder folder);

  [[nodiscard]] const Host& host() const { return host_; }
  [[nodiscard]] Inbox& inbox() const { return host_.cluster_thread.inbox(); }

  // Takes up the membership that the state folder holds, if any.
  Task<Status> start();
  Task<Status> stop();
  // See ClusterMember.
  Task<Status> prepare_to_freeze();
  Task<Status> freeze();

  // Both return the registry with this node in it.
  Task<Result<Registry>> init(std::string name);
  Task<Result<Registry>> join(std::string token_text);

  // Nothing while the node has no cluster.
  Task<std::optional<Registry>> registry();

  // Calls a method of the ClusterMember, or fails if the node has no cluster.
  template <typename R, typename... Parameters>
  Task<R> as_member(Task<R> (ClusterMember::*method)(Parameters...),
                    std::type_identity_t<Parameters>... arguments) {
    if (!member_ || removed_) co_return not_a_member();
    Task<R> call = ((*member_).*method)(std::move(arguments)...);
    co_return co_await call;
  }
  // Likewise, for a function of the member's parts.
  template <typename R, typename... Parameters>
  Task<R> as_member(Task<R> (*function)(MemberParts&, Parameters...),
                    std::type_identity_t<Parameters>... arguments) {
    if (!member_ || removed_) co_return not_a_member();
    Task<R> call = function(member_->parts(), std::move(arguments)...);
    co_return co_await call;
  }

 private:
  // The configured addresses that the host has, and a problem for each of the others.
  struct Listening {
    std::vector<std::string> addresses;
    std::vector<std::string> problems;
  };

  [[nodiscard]] Error not_a_member() const;
  [[nodiscard]] Status check_addresses() const;
  [[nodiscard]] Result<Listening> find_addresses() const;
  [[nodiscard]] Status check_can_enter() const;
  Task<Status> check_no_twin(const NodeState& state, const Listening& listening);
  Task<> stop_member();
  Task<> leave();
  Task<Result<Registry>> enter(NodeState state);
  Status become_member(const NodeState& state, const Listening& listening);

  const Host host_;
  const StateFolder folder_;
  std::unique_ptr<ClusterMember> member_;
  Mutex entering_;
  std::optional<std::string> entered_;  // The cluster that the state folder belongs to.
  bool stopping_ = false;
  bool removed_ = false;
  Mutex ending_;
  bool member_stopped_ = false;
};

}  // namespace covol
