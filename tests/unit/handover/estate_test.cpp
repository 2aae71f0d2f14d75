#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "handover/parcels.h"
#include "handover/shared_log.h"
#include "support/catch.h"
#include "support/cluster/sim_log.h"

namespace covol::test {
namespace {

using handover::Descriptors;

Bytes bytes_of(std::string_view text) {
  const ByteView view = std::as_bytes(std::span(text));
  return {view.begin(), view.end()};
}

std::string text_of(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A process's line to a custodian, which is slow to release anything.
class Shelf final : public handover::Custodian {
 public:
  explicit Shelf(Descriptors& held) : held_(held) {}

  Descriptors inherited() override {
    Descriptors copies;
    for (const auto& [name, file] : held_) copies.emplace(name, ::dup(file.get()));
    return copies;
  }
  Status hold(const std::string& name, int file) override {
    held_[name] = UniqueFd(::dup(file));
    return {};
  }
  void release(const std::string&) override {}
  [[nodiscard]] Status health() const override { return {}; }

 private:
  Descriptors& held_;
};

struct Lineage {
  std::unique_ptr<Estate> next(std::uint32_t version = kHandOverVersion) {
    return handover::make_estate(std::make_unique<Shelf>(held), version);
  }

  Descriptors held;
};

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    REQUIRE(::pipe(ends.data()) == 0);
    reading = UniqueFd(ends[0]);
    writing = UniqueFd(ends[1]);
  }
  [[nodiscard]] bool has_writer() const {
    pollfd state{.fd = reading.get()};
    return ::poll(&state, 1, 0) == 0;
  }

  UniqueFd reading;
  UniqueFd writing;
};

TEST_CASE("a parcel can be looked at by every successor, and taken by one") {
  Lineage lineage;
  Pipe pipe;
  lineage.next()->leave("a.b", bytes_of("contents"), {pipe.writing.get()});
  pipe.writing = UniqueFd();
  for (int process = 0; process < 3; ++process) {
    const Parcel seen = lineage.next()->look_at("a.b").value_or(Parcel{});
    CHECK(text_of(seen.contents) == "contents");
    CHECK(seen.files.size() == 1);
  }
  CHECK(lineage.next()->names("a.") == std::vector<std::string>{"a.b"});
  CHECK(pipe.has_writer());
  CHECK(lineage.next()->take("a.b").has_value());
  CHECK_FALSE(pipe.has_writer());
  CHECK(lineage.next()->names("").empty());
}

TEST_CASE("a parcel keeps many descriptors that look alike in order") {
  Lineage lineage;
  constexpr unsigned kCount = 300;
  {
    std::vector<UniqueFd> signals;
    std::vector<int> numbers;
    for (unsigned value = 1; value <= kCount; ++value) {
      numbers.push_back(signals.emplace_back(::eventfd(value, 0)).get());
    }
    lineage.next()->leave("guest", {}, numbers);
  }
  const Parcel parcel = lineage.next()->take("guest").value_or(Parcel{});
  REQUIRE(parcel.files.size() == kCount);
  for (unsigned index = 0; index < kCount; ++index) {
    eventfd_t value = 0;
    ::eventfd_read(parcel.files[index].get(), &value);
    REQUIRE(value == index + 1);
  }
}

TEST_CASE("what another version has left is let go at once") {
  Lineage lineage;
  Pipe pipe;
  lineage.next(kHandOverVersion + 1)->leave("mount", {}, {pipe.writing.get()});
  pipe.writing = UniqueFd();
  const std::unique_ptr<Estate> estate = lineage.next();
  CHECK_FALSE(estate->look_at("mount").has_value());
  CHECK_FALSE(pipe.has_writer());
}

TEST_CASE("the real log and the simulator's keep what was appended since it was replaced") {
  Lineage lineage;
  const bool real = GENERATE(true, false);
  std::unique_ptr<LastingLog> log = std::make_unique<SimLog>();
  const auto restart = [&] {
    log = real ? lineage.next()->keep_log("log", {}) : std::make_unique<SimLog>(log->contents());
  };
  restart();
  CHECK(log->contents().empty());
  for (const std::string& start : {std::string(3 * kMiB, 'a'), std::string("b"), std::string()}) {
    log->replace(bytes_of(start));
    log->append(bytes_of("one"));
    restart();
    log->append(bytes_of("two"));
    restart();
    CHECK((text_of(log->contents()) == start + "onetwo"));
  }
}

TEST_CASE("a log that has overflowed tells nothing until it is replaced") {
  const UniqueFd file = value_of(handover::make_log_file(64 * kKiB));
  const std::unique_ptr<LastingLog> log = value_of(handover::open_log(file));
  log->append(Bytes(64 * kKiB - 1));
  log->append(bytes_of("too much"));
  log->append(bytes_of("x"));
  CHECK(log->contents().empty());
  log->replace(bytes_of("short"));
  CHECK(text_of(log->contents()) == "short");
}

}  // namespace
}  // namespace covol::test
