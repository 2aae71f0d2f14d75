#include "frontend/nbd/server.h"
