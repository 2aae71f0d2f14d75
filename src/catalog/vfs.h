// Presents a database and its log to SQLite as a file system of their own.
#pragma once

#include <memory>
#include <string>

#include "catalog/files.h"

struct sqlite3_vfs;

namespace covol {

// Must outlive the Database that is opened on it.
class CatalogVfs {
 public:
  CatalogVfs(CatalogFile& database, CatalogFile& log);
  CatalogVfs(const CatalogVfs&) = delete;
  CatalogVfs& operator=(const CatalogVfs&) = delete;
  ~CatalogVfs();

  [[nodiscard]] const char* name() const { return name_.c_str(); }
  // The first failure of either file, after which every call fails. SQLite blurs the cause, and
  // ignores a failed checkpoint altogether, so look here after each transaction.
  [[nodiscard]] const Status& health() const { return health_; }
  // Makes every further call fail without touching the files.
  void shut() { health_ = Error{Errc::kStopped, "the catalog is closed"}; }

 private:
  struct Methods;

  CatalogFile& database_;
  CatalogFile& log_;
  std::string name_;
  std::unique_ptr<sqlite3_vfs> vfs_;
  Status health_;
};

}  // namespace covol
