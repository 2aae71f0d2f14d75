#include "catalog/records.h"

namespace covol::outcomes {

std::optional<Bytes> find(Transaction& txn, Incarnation sender, std::uint64_t request) {
  Bytes response;
  Rows row = txn.db.query("SELECT response FROM outcomes WHERE incarnation = ? AND request = ?",
                          sender, request);
  if (!row.next(response)) return std::nullopt;
  return response;
}

void store(Transaction& txn, Incarnation sender, std::uint64_t request, const Bytes& response,
           std::uint64_t oldest_pending) {
  txn.db.execute("DELETE FROM outcomes WHERE incarnation = ? AND request < ?", sender,
                 oldest_pending);
  txn.db.execute("REPLACE INTO outcomes VALUES (?, ?, ?)", sender, request, response);
}

std::vector<Incarnation> senders(Transaction& txn) {
  std::vector<Incarnation> found;
  Rows rows = txn.db.query("SELECT DISTINCT incarnation FROM outcomes");
  for (Incarnation sender{}; rows.next(sender);) found.push_back(sender);
  return found;
}

void forget(Transaction& txn, Incarnation sender) {
  txn.db.execute("DELETE FROM outcomes WHERE incarnation = ?", sender);
}

}  // namespace covol::outcomes

namespace covol::records {

StoredRecord read(Transaction& txn, const std::string& key) {
  StoredRecord record;
  txn.db.query("SELECT version, value FROM records WHERE key = ?", key)
      .next(record.version, record.value);
  return record;
}

Status write(Transaction& txn, const std::string& key, std::uint64_t expected_version,
             const Bytes& value) {
  if (txn.db.number("SELECT version FROM records WHERE key = ?", key) != expected_version) {
    return Error{Errc::kConflict, "the record was changed meanwhile"};
  }
  txn.db.execute("REPLACE INTO records VALUES (?, ?, ?)", key, expected_version + 1, value);
  return {};
}

void erase(Transaction& txn, const std::string& key) {
  txn.db.execute("DELETE FROM records WHERE key = ?", key);
}

}  // namespace covol::records
