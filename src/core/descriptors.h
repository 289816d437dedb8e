// Sockets that no child process keeps, be it forked or spawned. A child's copy would hide this
// process's death from the other end.
#ifndef PARTCCL_CORE_DESCRIPTORS_H
#define PARTCCL_CORE_DESCRIPTORS_H

// As socket and accept4. The listener must be non-blocking.
int descriptor_open_socket(int family, int type);
int descriptor_accept(int listener, int flags);
// Ends the connection too. Accepts -1, and in a forked child a socket of its parent.
void descriptor_close(int socket);

#endif
