target_sources(partccl_objects PRIVATE
  arguments.c batches.c choice.c copies.c copies_plan.c copies_watch.c counterparts.c crew.c
  estimate.c exchange.c fusion.c grid.c lanes.c launch.c local.c one_sided.c order.c plan.c receipts.c
  rendezvous.c scratch.c shipment.c stage_wait.c steps.c tally.c types.c without_kernels.c)
add_subdirectory(watch)
