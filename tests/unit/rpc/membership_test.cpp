// Real nodes, without storage, through the admin API.
#include <future>

#include "cluster/cluster.h"
#include "covol/admin/v1/admin.pb.h"
#include "rpc/admin_socket.h"
#include "rpc/client/admin_client.h"
#include "rpc/grpc_network.h"
#include "support/scratch_folder.h"
#include "unit/rpc/loopback.h"

namespace covol::test {
namespace {

namespace fs = std::filesystem;
namespace pb = admin::v1;

class NoLuns final : public LunFinder {
  Task<FoundLuns> discover(EventLoop&) override { co_return FoundLuns{{}, {}, true}; }
  std::unique_ptr<PathSource> paths_as(EventLoop&, const std::string&, ReservationKey,
                                       std::string_view) override {
    return nullptr;
  }
};

NodeProfile profile_named(const std::string& name) {
  return {name, {unused_address()}, "iqn.2026-01.example:" + name};
}

class Node {
 public:
  Node(const fs::path& folder, NodeProfile given)
      : profile(std::move(given)),
        // A name that would mean something else in a URI.
        socket_path(folder / "ad min%41?#.sock"),
        cluster_({profile, thread_, {}, *network_, luns_}, value_of(StateFolder::open(folder))) {
    network_->administer(cluster_);
    REQUIRE_OK(run_on(thread_, cluster_.start()));
    socket_ = value_of(rpc::AdminSocket::reserve(socket_path));
    REQUIRE_OK(socket_->serve(cluster_, std::nullopt));
    client = value_of(rpc::AdminClient::over_socket(socket_path));
  }
  ~Node() {
    CHECK(run_on(thread_, cluster_.stop()).ok());
    socket_.reset();
    network_->stop_serving();
    thread_.join();
  }

  Status init(const std::string& name) const {
    pb::InitClusterRequest request;
    request.set_name(name);
    pb::InitClusterResponse response;
    return client->call("InitCluster", request, response);
  }

  [[nodiscard]] std::string invite() const {
    pb::CreateInvitationResponse response;
    REQUIRE_OK(client->call("CreateInvitation", pb::CreateInvitationRequest(), response));
    return response.token();
  }

  Status join(const std::string& token) const {
    pb::JoinClusterRequest request;
    request.set_token(token);
    pb::JoinClusterResponse response;
    return client->call("JoinCluster", request, response);
  }

  // "a:up b:down".
  [[nodiscard]] std::string members() const {
    pb::GetStatusResponse response;
    REQUIRE_OK(client->call("GetStatus", pb::GetStatusRequest(), response));
    std::string text;
    for (const pb::Node& node : response.nodes()) {
      text += (text.empty() ? "" : " ") + node.name() + (node.up() ? ":up" : ":down");
    }
    return text;
  }

  const NodeProfile profile;
  const std::string socket_path;
  std::unique_ptr<rpc::AdminClient> client;

 private:
  LoopThread thread_;
  std::unique_ptr<rpc::GrpcNetwork> network_ = rpc::GrpcNetwork::make(thread_);
  NoLuns luns_;
  Cluster cluster_;
  std::unique_ptr<rpc::AdminSocket> socket_;
};

struct Founded {
  Founded() { REQUIRE_OK(a->init("lab")); }

  std::unique_ptr<Node> start(const NodeProfile& profile) const {
    return std::make_unique<Node>(scratch.path() / profile.name, profile);
  }
  void restart(std::unique_ptr<Node>& node, const NodeProfile& profile) const {
    node.reset();
    node = start(profile);
  }

  ScratchFolder scratch;
  const NodeProfile profile_of_a = profile_named("a");
  std::unique_ptr<Node> a = start(profile_of_a);
  std::unique_ptr<Node> b = start(profile_named("b"));
  std::unique_ptr<Node> c = start(profile_named("c"));
};

TEST_CASE_METHOD(Founded, "any member can invite, and all come to know each other") {
  CHECK(b->members().empty());
  REQUIRE_OK(b->join(a->invite()));
  REQUIRE_OK(c->join(b->invite()));
  CHECK(c->members() == "a:up b:up c:up");
  c.reset();
  CHECK(a->members() == "a:up b:up c:down");
}

TEST_CASE_METHOD(Founded, "of two nodes that use one invitation at once, one joins") {
  const std::string token = a->invite();
  std::future<Status> other = std::async(std::launch::async, [&] { return c->join(token); });
  const Status first = b->join(token);
  const Status second = other.get();
  REQUIRE(first.ok() != second.ok());
  CHECK(contains(outcome(first.ok() ? second : first), "already been used"));
}

TEST_CASE_METHOD(Founded, "a restart neither forgets an invitation nor makes a used one valid") {
  const std::string token = a->invite();
  restart(a, profile_of_a);
  REQUIRE_OK(b->join(token));
  restart(a, profile_of_a);
  CHECK(contains(outcome(c->join(token)), "already been used"));
  CHECK(a->members() == "a:up b:up");
}

TEST_CASE_METHOD(Founded, "a refused join leaves the invitation valid") {
  const std::string token = a->invite();
  const NodeProfile proper = b->profile;
  restart(b, {proper.name, proper.addresses, a->profile.initiator_name});
  CHECK(contains(outcome(b->join(token)), "iscsi.initiator_name"));
  CHECK(a->members() == "a:up");
  restart(b, proper);
  REQUIRE_OK(b->join(token));
}

TEST_CASE_METHOD(Founded, "a member can neither found nor join another cluster") {
  REQUIRE_OK(b->init("other"));
  CHECK(contains(outcome(a->init("again")), "already belongs to cluster lab"));
  CHECK(contains(outcome(a->join(b->invite())), "already belongs to cluster lab"));
  CHECK(b->members() == "b:up");
}

TEST_CASE_METHOD(Founded, "a node that comes back at a new address is found there") {
  REQUIRE_OK(b->join(a->invite()));
  restart(b, profile_named("b"));
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (a->members() != "a:up b:up") REQUIRE(std::chrono::steady_clock::now() < deadline);
}

TEST_CASE_METHOD(Founded, "credentials from one node let an administrator call another") {
  REQUIRE_OK(b->join(a->invite()));
  pb::IssueCredentialsRequest request;
  request.set_name("alice");
  pb::IssueCredentialsResponse issued;
  REQUIRE_OK(a->client->call("IssueCredentials", request, issued));
  const Credentials credentials =
      value_of(parse_credentials(issued.credentials(), std::chrono::system_clock::now()));

  b->client = rpc::AdminClient::over_tls(b->profile.addresses[0], credentials);
  CHECK(b->members() == "a:up b:up");
}

TEST_CASE_METHOD(Founded,
                 "the socket is private, and no second daemon takes it or a file's place") {
  CHECK(fs::status(a->socket_path).permissions() ==
        (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(contains(outcome(rpc::AdminSocket::reserve(a->socket_path)), "already serving"));
  CHECK(contains(outcome(rpc::AdminSocket::reserve(scratch.path() / "a" / "registry")),
                 "not a socket"));

  const std::string path = a->socket_path;
  a.reset();
  CHECK(contains(outcome(rpc::AdminClient::over_socket(path)), "covold is not running"));
}

}  // namespace
}  // namespace covol::test
