// Runs the user's command so that it seems to be this process.
#ifndef PARTCCL_TOOLS_RUN_COMMAND_H
#define PARTCCL_TOOLS_RUN_COMMAND_H

_Noreturn void command_become(char **command);

// Runs it as a child that gets this process's signals, and returns its wait status.
int command_supervise(char **command);

// Ends this process with the same exit code or signal.
_Noreturn void command_end_like(int wait_status);

#endif
