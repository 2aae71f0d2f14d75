#include "frontend/block/file_export.h"
