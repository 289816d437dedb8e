// The library's own C headers, for tests in C++.
#ifndef PARTCCL_TEST_CORE_INTERNALS_H
#define PARTCCL_TEST_CORE_INTERNALS_H

extern "C" {
#include "api/call_config.h"
#include "api/rccl_reports.h"
#include "comm/bootstrap/bootstrap.h"
#include "comm/bootstrap/socket.h"
#include "comm/bootstrap/unique_id.h"
#include "comm/bootstrap/wire.h"
#include "core/clock.h"
#include "core/config.h"
#include "core/error.h"
#include "core/flavor.h"
#include "core/keyed_hash.h"
#include "core/log.h"
#include "core/log_output.h"
#include "core/setting.h"
#include "core/text.h"
#include "core/thread.h"
}

#endif
