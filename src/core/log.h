// Log lines in NCCL's format, steered by NCCL_DEBUG, NCCL_DEBUG_SUBSYS and NCCL_DEBUG_FILE.
#ifndef PARTCCL_CORE_LOG_H
#define PARTCCL_CORE_LOG_H

#include <stdbool.h>

struct config;

enum log_subsystem {
  SUBSYS_INIT = 0x1,
  SUBSYS_COLL = 0x2,
  SUBSYS_TUNING = 0x40,
  SUBSYS_ENV = 0x80,
  SUBSYS_ALLOC = 0x100,
  SUBSYS_BOOTSTRAP = 0x1000,
  SUBSYS_REG = 0x2000,
};

// Cheap enough for every call's path.
bool log_wants_info(enum log_subsystem subsystem);
void log_write_info(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_write_warning(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// For settings, which are read again and again: a text that was logged before is dropped.
void log_setting_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_setting_info(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Takes over the level, the subsystems and the file. The first line logged does so by itself.
void log_configure(const struct config *config);
// The device number that this thread's lines show.
void log_set_device(int ordinal);
// Prints the version, once a process, if NCCL_DEBUG asks for it.
void log_banner(void);

#define INFO(subsystem, ...) (log_wants_info(subsystem) ? log_write_info(__VA_ARGS__) : (void)0)
#define WARN(...) log_write_warning(__FILE_NAME__, __LINE__, __VA_ARGS__)

#endif
