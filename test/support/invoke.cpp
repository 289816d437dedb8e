#include "support/invoke.h"

#include "rccl/extras.h"
#include "support/checks.h"

// The same objects are linked with each library.
#pragma weak ncclAllToAll
#pragma weak ncclAllToAllv
#pragma weak ncclAlltoAllv
#pragma weak ncclAllReduceWithBias

namespace {

class Invocation {
 public:
  Invocation(const Call &call, const Operands &operands, ncclComm_t comm, client_stream stream)
      : call_(call), operands_(operands), comm_(comm), stream_(stream) {}

  ncclResult_t Run(int rank, int ranks, ncclRedOp_t op) const;

 private:
  // `middle` is what the function takes between the type and the communicator.
  template <typename Plain, typename Configured, typename... Middle>
  ncclResult_t Either(Plain plain, Configured configured, Middle... middle) const {
    if (call_.spelling == Spelling::kPlain) return Plainly(plain, middle...);
    const ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
    return configured(operands_.send, operands_.receive, call_.count, call_.type, middle..., comm_,
                      stream_, is_other() ? nullptr : &config);
  }
  template <typename Plain, typename... Middle>
  ncclResult_t Plainly(Plain plain, Middle... middle) const {
    return plain(operands_.send, operands_.receive, call_.count, call_.type, middle..., comm_,
                 stream_);
  }
  bool is_other() const { return call_.spelling == Spelling::kOther; }
  ncclResult_t Send() const;
  ncclResult_t Receive() const;
  ncclResult_t PassMessage(int rank) const;
  ncclResult_t ExchangeUnevenly(int rank, int ranks) const;

  const Call &call_;
  const Operands &operands_;
  ncclComm_t comm_;
  client_stream stream_;
};

ncclResult_t Invocation::Run(int rank, int ranks, ncclRedOp_t op) const {
  switch (call_.operation) {
    case Operation::kAllReduce:
      return Either(ncclAllReduce, ncclAllReduceConfig, op);
    case Operation::kReduce:
      return Either(ncclReduce, ncclReduceConfig, op, call_.root);
    case Operation::kReduceScatter:
      return Either(ncclReduceScatter, ncclReduceScatterConfig, op);
    case Operation::kBroadcast:
      if (is_other() && call_.in_place) {
        return ncclBcast(operands_.receive, call_.count, call_.type, call_.root, comm_, stream_);
      }
      return Either(ncclBroadcast, ncclBroadcastConfig, call_.root);
    case Operation::kAllGather:
      return Either(ncclAllGather, ncclAllGatherConfig);
    case Operation::kAlltoAll:
      if (is_other() && IsLinkedWithRccl()) return Plainly(ncclAllToAll);
      return Either(ncclAlltoAll, ncclAlltoAllConfig);
    case Operation::kGather:
      return Either(ncclGather, ncclGatherConfig, call_.root);
    case Operation::kScatter:
      return Either(ncclScatter, ncclScatterConfig, call_.root);
    case Operation::kMessage:
      return PassMessage(rank);
    case Operation::kAlltoAllv:
      return ExchangeUnevenly(rank, ranks);
    case Operation::kAllReduceWithBias:
      break;
  }
  return ncclAllReduceWithBias(operands_.send, operands_.receive, call_.count, call_.type, op,
                               comm_, stream_, operands_.bias);
}

ncclResult_t Invocation::Send() const {
  return ncclSend(operands_.send, call_.count, call_.type, call_.receiver, comm_, stream_);
}

ncclResult_t Invocation::Receive() const {
  return ncclRecv(operands_.receive, call_.count, call_.type, call_.root, comm_, stream_);
}

ncclResult_t Invocation::PassMessage(int rank) const {
  if (rank != call_.root) return rank == call_.receiver ? Receive() : ncclSuccess;
  if (rank != call_.receiver) return Send();
  MUST(ncclGroupStart());
  const ncclResult_t first = is_other() ? Receive() : Send();
  const ncclResult_t second = is_other() ? Send() : Receive();
  const ncclResult_t end = ncclGroupEnd();
  if (first != ncclSuccess) return first;
  return second != ncclSuccess ? second : end;
}

// The arrays are gone before an enclosing group ends.
ncclResult_t Invocation::ExchangeUnevenly(int rank, int ranks) const {
  std::vector<size_t> send_counts(ranks);
  std::vector<size_t> send_starts(ranks);
  std::vector<size_t> receive_counts(ranks);
  std::vector<size_t> receive_starts(ranks);
  for (int peer = 0; peer < ranks; peer++) {
    const Delivery out = UnevenDelivery(call_, rank, peer, ranks);
    const Delivery in = UnevenDelivery(call_, peer, rank, ranks);
    send_counts[peer] = out.count;
    send_starts[peer] = out.from;
    receive_counts[peer] = in.count;
    receive_starts[peer] = in.to;
  }
  return (is_other() ? ncclAllToAllv : ncclAlltoAllv)(
      operands_.send, send_counts.data(), send_starts.data(), operands_.receive,
      receive_counts.data(), receive_starts.data(), call_.type, comm_, stream_);
}

}  // namespace

bool IsLinkedWithRccl() {
  return ncclAllReduceWithBias != nullptr;
}

std::vector<Operation> EveryCollective() {
  std::vector<Operation> operations = {
      Operation::kAllReduce, Operation::kReduce,   Operation::kReduceScatter, Operation::kBroadcast,
      Operation::kAllGather, Operation::kAlltoAll, Operation::kGather,        Operation::kScatter};
  if (IsLinkedWithRccl()) {
    operations.insert(operations.end(), {Operation::kAlltoAllv, Operation::kAllReduceWithBias});
  }
  return operations;
}

std::vector<Operation> EveryOperation() {
  std::vector<Operation> operations = EveryCollective();
  operations.push_back(Operation::kMessage);
  return operations;
}

ncclResult_t Invoke(const Call &call, const Operands &operands, int rank, int ranks,
                    ncclComm_t comm, client_stream stream) {
  auto op = ncclRedOp_t(call.op);
  uint64_t host_scalar = operands.host_scalar;
  if (call.has_scalars()) {
    const bool on_host = call.op == Op::kPreMulHost;
    MUST(ncclRedOpCreatePreMulSum(&op, on_host ? &host_scalar : operands.device_scalar, call.type,
                                  on_host ? ncclScalarHostImmediate : ncclScalarDevice, comm));
    host_scalar = ~host_scalar;  // it has been read by now
  }
  const ncclResult_t result = Invocation(call, operands, comm, stream).Run(rank, ranks, op);
  if (call.has_scalars()) MUST(ncclRedOpDestroy(op, comm));
  return result;
}
