#include "faults/load.h"

namespace covol::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kPlaces = 48;
constexpr std::size_t kMostAppends = 120;
constexpr std::uint64_t kMostCallsInAHurry = 3;

}  // namespace

Load::Load(SimCluster& cluster, History& history, Witness& witness)
    : cluster_(cluster),
      dice_(cluster.loop()),
      history_(history),
      witness_(witness),
      longest_rest_(dice_.between(500ms, 3s)),
      nodes_(cluster.size()),
      users_(cluster.loop()) {
  shared_ = {make_file(kPlaces), make_file(kPlaces)};
  // Now and then one is long enough to be split into several commands.
  for (std::size_t node = 0; node < cluster.size(); ++node) {
    owned_.push_back(make_file(dice_.one_in(4) ? 4 * kPlaces : kPlaces));
  }
  log_ = make_file(0);
  if (dice_.one_in(3)) locked_ = make_file(0);
  if (dice_.one_in(4)) contested_ = make_file(kPlaces);
  copies_ = dice_.one_in(3);
  if (copies_) witness.allow_copies();
  if (contested_) witness.allow_sharing(contested_->number);
  for (std::size_t node = 0; node < cluster.size(); ++node) node_started(node);
}

Load::~Load() {
  for (Process& process : processes_) process.ended = process.killed = true;
  cluster_.kill_all();
  finish();
  cluster_.run(users_.drain());
}

// Files over 1 MiB are placed differently, and use their node's pool up.
KnownFile Load::describe_file(std::size_t places) {
  const std::uint64_t first_byte = places > 0 && dice_.one_in(2) ? 2 * kMiB - 2 * kBlockBytes : 0;
  return {history_.add_file(places), {}, first_byte, places};
}

KnownFile Load::make_file(std::size_t places) {
  KnownFile file = describe_file(places);
  const Result<Attributes> made = cluster_.run(cluster_.client(0).create(
      kRootInode, "file" + std::to_string(file.number), {kTypeRegular | 0644}));
  INVARIANT(made.ok());
  file.inode = made->inode;
  return file;
}

void Load::node_started(std::size_t node) {
  Process& process =
      processes_.emplace_back(Process{node, cluster_.client(node), cluster_.process_loop(node)});
  nodes_[node] = &process;
  users_.spawn(settle_strays(process));
  // A node that shares nothing goes on under its grants, whatever happens to the others.
  for (const Role role : {Role::kOwner, Role::kSharer, Role::kReader, Role::kNamer}) {
    if (!dice_.one_in(4)) users_.spawn(work(process, role));
  }
  if (contested_) users_.spawn(duel(process));
  if (locked_) users_.spawn(keep_locking(process));
  if (copies_) users_.spawn(keep_copying(process));
}

void Load::node_ends(std::size_t node, bool killed) {
  nodes_[node]->ended = true;
  nodes_[node]->killed = killed;
  history_.upset();
}

void Load::node_stopped_cleanly(std::size_t node) {
  for (History::Writer* writer : nodes_[node]->writers) history_.synced(*writer);
}

void Load::set_redirected(std::size_t node, bool redirected) {
  nodes_[node]->redirected = redirected;
  cluster_.set_redirection(node, redirected ? "a test asked for it" : "");
}

// Once a process is served, nothing that its predecessors sent can take effect any more.
Task<> Load::settle_strays(Process& process) {
  const Result<std::vector<DirectoryEntry>> served = co_await process.client.list(kRootInode, 0);
  for (Process& earlier : processes_) {
    if (!served.ok() || &earlier == &process) break;
    if (earlier.node != process.node) continue;
    for (History::Change* change : std::exchange(earlier.stray, {})) history_.end(*change, false);
  }
}

void Load::hurry() {
  for (const auto& wake : std::exchange(resting_, {})) wake();
}

void Load::drop_in(std::size_t node, std::size_t owner) {
  if (nodes_[node]->ended || finishing_) return;
  users_.spawn(run_once(*nodes_[node], owned_[owner]));
}

Task<> Load::run_once(Process& process, KnownFile file) {
  co_await yield(process.loop);
  User user(process, history_, witness_);
  const bool is_guest = file.number != owned_[process.node].number;
  if (is_guest && dice_.one_in(2)) co_await user.truncate(file, dice_.below(file.places));
  const std::size_t place = dice_.one_in(2) ? 0 : dice_.below(file.places);
  co_await user.write(file, place, 1 + dice_.below(file.places - place));
  co_await sleep(process.loop, 5ms);
  co_await user.read(file, 0, file.places);
  co_await user.close_all();
}

void Load::finish() {
  finishing_ = true;
  hurry();
}

Task<> Load::work(Process& process, Role role) {
  User user(process, history_, witness_);
  Scratch* scratch = nullptr;
  for (int calls_due = 0; !process.ended && !finishing_; --calls_due) {
    if (calls_due == 0) {
      const Future<bool> woken(process.loop);
      resting_.emplace_back([woken] { woken.set(true); });
      const std::optional<bool> hurried =
          co_await woken.get_within(dice_.between(0s, longest_rest_));
      calls_due = hurried ? 2 + static_cast<int>(dice_.below(kMostCallsInAHurry)) : 2;
      continue;
    }
    if (role == Role::kOwner) co_await use(user, owned_[process.node], true);
    if (role == Role::kSharer) co_await share(user);
    if (role == Role::kReader) co_await look_around(user);
    if (role == Role::kNamer) co_await use_scratch(user, scratch);
  }
  co_await user.close_all();
}

Task<> Load::use(User& user, KnownFile file, bool writes) {
  const std::size_t sectors = 1 + dice_.below(dice_.one_in(4) ? file.places : 12);
  const std::size_t place = dice_.below(file.places - sectors + 1);
  const std::uint64_t roll = dice_.below(100);
  if (roll < 3) {
    co_await user.close(file.number);
  } else if (roll < 15 || (!writes && roll < 60)) {
    co_await user.read(file, 0, file.places);
  } else if (roll < 30 || !writes) {
    co_await user.read(file, place, sectors);
  } else if (roll < 40) {
    co_await user.sync(file);
  } else if (roll < 47) {
    co_await user.truncate(file, place);
  } else if (roll < 57) {
    co_await user.change_space(file, static_cast<SpaceChange::Kind>(dice_.below(3)), place,
                               sectors);
  } else {
    co_await user.write(file, place, sectors);
  }
}

Task<> Load::share(User& user) {
  const std::uint64_t roll = dice_.below(100);
  if (roll < 20 && appends_ < kMostAppends) {
    ++appends_;
    co_await user.append(log_);
  } else if (roll < 23) {
    co_await user.sync(log_);
  } else {
    co_await use(user, shared_[dice_.below(shared_.size())], true);
  }
}

Task<> Load::look_around(User& user) {
  const std::uint64_t roll = dice_.below(100);
  if (roll < 5) {
    co_await user.read_log(log_);
  } else if (roll < 25 && !scratches_.empty()) {
    const std::size_t age = dice_.below(std::min(scratches_.size(), cluster_.size()));
    co_await visit(user, scratches_[scratches_.size() - 1 - age]);
  } else {
    const std::vector<KnownFile>& files = roll < 35 ? owned_ : shared_;
    co_await use(user, files[dice_.below(files.size())], false);
  }
}

void Load::start_verifying() {
  for (Process* process : nodes_) users_.spawn(verify(*process));
}

Task<> Load::verify(Process& process) {
  User user(process, history_, witness_);
  const KnownFile own = owned_[process.node];
  std::vector<Task<bool>> calls;
  for (const KnownFile& file : shared_) calls.push_back(user.read(file, 0, file.places));
  for (const KnownFile& file : owned_) calls.push_back(user.read(file, 0, file.places));
  if (contested_) calls.push_back(user.read(*contested_, 0, contested_->places));
  calls.push_back(user.read_log(log_));
  calls.push_back(user.write(own, 0, own.places));
  calls.push_back(user.sync(own));
  for (Task<bool>& pending : calls) {
    Task<bool> call = std::move(pending);
    const bool done = co_await call;
    if (!done) history_.report(fmt::format("node {} still gives errors", process.node));
  }
  co_await verify_names(user);
  co_await verify_keepsakes(user);
  co_await user.close_all();
}

}  // namespace covol::test
