#include "catalog/vfs.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include <string_view>

namespace covol {

struct CatalogVfs::Methods {
  struct Handle {
    sqlite3_file base;
    CatalogVfs* owner;
    CatalogFile* file;
  };

  static Handle& handle_of(sqlite3_file* file) { return *reinterpret_cast<Handle*>(file); }

  template <typename Action>
  static int attempt(sqlite3_file* file, std::uint64_t end, const Action& action) noexcept {
    const Handle& handle = handle_of(file);
    Status& health = handle.owner->health_;
    if (health.ok() && end > handle.file->size_bytes()) {
      health = Error{Errc::kNoSpace, "the catalog has outgrown the space allocated to it"};
    }
    if (health.ok()) health = action(*handle.file);
    return health.ok() ? SQLITE_OK : SQLITE_IOERR;
  }

  static int read(sqlite3_file* file, void* data, int size, sqlite3_int64 offset) {
    const ByteSpan bytes(static_cast<std::byte*>(data), size);
    return attempt(file, offset + size, [&](CatalogFile& it) { return it.read(offset, bytes); });
  }

  static int write(sqlite3_file* file, const void* data, int size, sqlite3_int64 offset) {
    const ByteView bytes(static_cast<const std::byte*>(data), size);
    return attempt(file, offset + size, [&](CatalogFile& it) { return it.write(offset, bytes); });
  }

  static int sync(sqlite3_file* file, int /*flags*/) {
    return attempt(file, 0, [](CatalogFile& it) { return it.sync(); });
  }

  // The allocated size: SQLite finds the true ends in the database's header and by the log's
  // checksums, so no length has to be kept on the LUN.
  static int size(sqlite3_file* file, sqlite3_int64* bytes) {
    *bytes = static_cast<sqlite3_int64>(handle_of(file).file->size_bytes());
    return SQLITE_OK;
  }

  // Locks are empty because the reservation is the lock. With no promise of power-safe overwrite,
  // SQLite pads each commit to a whole block, so a later one never rewrites a block that it needs.
  static constexpr sqlite3_io_methods kFileMethods = {
      .iVersion = 1,
      .xClose = [](sqlite3_file*) { return SQLITE_OK; },
      .xRead = read,
      .xWrite = write,
      .xTruncate = [](sqlite3_file*, sqlite3_int64) { return SQLITE_OK; },
      .xSync = sync,
      .xFileSize = size,
      .xLock = [](sqlite3_file*, int) { return SQLITE_OK; },
      .xUnlock = [](sqlite3_file*, int) { return SQLITE_OK; },
      .xCheckReservedLock =
          [](sqlite3_file*, int* reserved) {
            *reserved = 0;
            return SQLITE_OK;
          },
      .xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; },
      .xSectorSize = [](sqlite3_file*) { return static_cast<int>(kBlockBytes); },
      .xDeviceCharacteristics = [](sqlite3_file*) { return 0; },
  };

  static int open(sqlite3_vfs* vfs, const char* /*name*/, sqlite3_file* file, int flags,
                  int* granted) {
    file->pMethods = nullptr;
    if ((flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)) == 0) return SQLITE_CANTOPEN;
    auto* owner = static_cast<CatalogVfs*>(vfs->pAppData);
    const bool is_log = (flags & SQLITE_OPEN_WAL) != 0;
    handle_of(file) = {{&kFileMethods}, owner, is_log ? &owner->log_ : &owner->database_};
    if (granted != nullptr) *granted = flags;
    return SQLITE_OK;
  }

  static int exists(sqlite3_vfs* /*vfs*/, const char* name, int /*flags*/, int* found) {
    *found = std::string_view(name).ends_with("-wal") ? 1 : 0;
    return SQLITE_OK;
  }

  static int full_name(sqlite3_vfs* /*vfs*/, const char* name, int size, char* out) {
    sqlite3_snprintf(size, out, "%s", name);
    return SQLITE_OK;
  }
};

CatalogVfs::CatalogVfs(CatalogFile& database, CatalogFile& log)
    : database_(database),
      log_(log),
      name_(fmt::format("covol-{}", static_cast<const void*>(this))),
      vfs_(std::make_unique<sqlite3_vfs>()) {
  const sqlite3_vfs* system = sqlite3_vfs_find(nullptr);
  vfs_->iVersion = 1;
  vfs_->mxPathname = system->mxPathname;
  vfs_->xRandomness = system->xRandomness;
  vfs_->xSleep = system->xSleep;
  vfs_->xCurrentTime = system->xCurrentTime;
  vfs_->szOsFile = sizeof(Methods::Handle);
  vfs_->zName = name();
  vfs_->pAppData = this;
  vfs_->xOpen = Methods::open;
  vfs_->xDelete = [](sqlite3_vfs*, const char*, int) { return SQLITE_IOERR_DELETE; };
  vfs_->xAccess = Methods::exists;
  vfs_->xFullPathname = Methods::full_name;
  sqlite3_vfs_register(vfs_.get(), 0);
}

CatalogVfs::~CatalogVfs() { sqlite3_vfs_unregister(vfs_.get()); }

}  // namespace covol
