target_sources(partccl_objects PRIVATE
  address.c
  line.c
  member.c
  root.c
  roster.c
  secret.c
  server.c
  socket.c
  unique_id.c
  wire.c)
