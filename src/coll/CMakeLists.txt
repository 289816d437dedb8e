target_sources(partccl_objects PRIVATE
  arguments.c batches.c crew.c grid.c launch.c one_sided.c order.c plan.c receipts.c rendezvous.c
  scratch.c shipment.c types.c)
