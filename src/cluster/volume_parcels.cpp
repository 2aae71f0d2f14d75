#include "cluster/volume_parcels.h"

#include "base/codec.h"

namespace covol {
namespace {

constexpr const char* kVolumeParcels = "volume.";

struct JournalLabel {
  Uuid volume;
  std::string served_as;
  static auto fields(auto& self) { return std::tie(self.volume, self.served_as); }
};

constexpr const char* kJournalParcel = "journal";

}  // namespace

std::string parcel_prefix_of(const Uuid& volume) {
  return kVolumeParcels + volume.to_string() + ".";
}

std::string front_end_prefix_of(const Uuid& volume) { return parcel_prefix_of(volume) + "front."; }

std::string export_prefix_of(const Uuid& volume) { return front_end_prefix_of(volume) + "export."; }

std::unique_ptr<LastingLog> keep_journal(Estate& estate, const Uuid& volume,
                                         const std::string& served_as) {
  return estate.keep_log(parcel_prefix_of(volume) + kJournalParcel,
                         encode(JournalLabel{volume, served_as}));
}

std::map<Uuid, std::string> journalled_volumes(Estate& estate) {
  std::map<Uuid, std::string> found;
  for (const std::string& name : estate.names(kVolumeParcels)) {
    if (!name.ends_with(kJournalParcel)) continue;
    const auto label = decode<JournalLabel>(estate.look_at(name).value_or(Parcel{}).contents);
    if (label && name == parcel_prefix_of(label->volume) + kJournalParcel) {
      found.emplace(label->volume, label->served_as);
    }
  }
  return found;
}

}  // namespace covol
