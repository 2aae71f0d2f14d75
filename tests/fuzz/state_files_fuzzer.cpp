// The files of a node's state folder: damaged as they lie, or damaged under a checksum that holds.
#include "cluster/sealed.h"
#include "cluster/state_folder.h"
#include "fuzz/fuzzing.h"

namespace covol::test {
namespace {

Bytes file_of(Seal kind, const Bytes& example, FuzzedDataProvider& input) {
  if (input.ConsumeBool()) return seal_bytes(kind, damaged(example, input));
  return damaged(seal_bytes(kind, example), input);
}

void fuzz_registry(FuzzedDataProvider& input) {
  const Registry example{
      .name = "lab",
      .home = Uuid{},
      .nodes = {{kFounder, {}, {"node1", {"10.0.0.1:7400"}, "iqn.a", {0}}, {{"site", "a"}}}},
      .volumes = {{{}, "Volume1", "naa.6000", kFounder, {}}},
      .invitations = {{Bytes(4), {}, Uuid{}}}};
  // The mark and the version are those that the product writes.
  const Bytes sealed = encode_registry(example);
  const Seal kind{"COVOLREG", *decode<std::uint32_t>(ByteView(sealed).subspan(8))};
  const Result<Registry> registry = decode_registry(file_of(kind, encode(example), input));
  if (!registry.ok()) return;
  for (const NodeEntry& node : registry->nodes) INVARIANT(raw(node.id) < kMaxNodes);
  for (const VolumeEntry& volume : registry->volumes) {
    INVARIANT(!volume.name.empty() && volume.name != "..");
    INVARIANT(volume.name.find('/') == std::string::npos);
  }
  const Result<Registry> again = decode_registry(encode_registry(*registry));
  INVARIANT(again.ok() && *again == *registry);
}

template <typename T>
void fuzz_file(const T& example, FuzzedDataProvider& input) {
  const Seal kind{"COVOLANY", 1};
  const Result<T> record = unseal<T>(kind, file_of(kind, encode(example), input));
  if (record.ok()) check_round_trip(*record);
}

void fuzz_membership(FuzzedDataProvider& input) {
  fuzz_file(Membership{.node_name = "node1", .authority = {"certificate", "key"}}, input);
}

void fuzz_events(FuzzedDataProvider& input) { fuzz_file(std::vector<ClusterEvent>(2), input); }

void fuzz(FuzzedDataProvider& input) {
  input.PickValueInArray({&fuzz_registry, &fuzz_membership, &fuzz_events})(input);
}

}  // namespace
}  // namespace covol::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  covol::test::fuzz(input);
  return 0;
}
