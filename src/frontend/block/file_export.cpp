#include "frontend/block/file_export.h"

#include "frontend/block/locked_export.h"

namespace covol {

Task<Result<std::shared_ptr<FileExport>>> FileExport::open(Loop& loop, Client& client,
                                                           FileExportSpec spec) {
  INVARIANT(spec.mark == ExportMark::kIdle || spec.mark == ExportMark::kIncoming);
  const auto made = std::make_shared<LockedExport>(loop, client, std::move(spec));
  const Status opened = co_await made->open_file();
  if (!opened.ok()) co_return opened.error();
  made->start();
  co_return std::shared_ptr<FileExport>(made);
}

std::shared_ptr<FileExport> FileExport::restore(Loop& loop, Client& client, FileExportSpec spec) {
  const auto made = std::make_shared<LockedExport>(loop, client, std::move(spec));
  made->start();
  return made;
}

}  // namespace covol
