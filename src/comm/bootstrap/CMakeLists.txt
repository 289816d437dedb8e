target_sources(partccl_objects PRIVATE
  address.c
  member.c
  root.c
  roster.c
  server.c
  socket.c
  unique_id.c)
