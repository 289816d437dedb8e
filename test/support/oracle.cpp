#include "support/oracle.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace {

// A double holds more than twice a float's digits, so rounding an operation's result to double
// and then to float gives what float arithmetic does.
double InAccumulator(const Format &format, double value) {
  return format.bytes == sizeof(double) ? value : static_cast<float>(value);
}

bool IsBelow(double left, double right) {
  return left == right ? std::signbit(left) && !std::signbit(right) : left < right;
}

double CombineFloats(Op op, double total, double term) {
  if (op == Op::kProd) return total * term;
  if (op == Op::kMax) return std::isnan(total) || IsBelow(total, term) ? term : total;
  if (op == Op::kMin) return std::isnan(total) || IsBelow(term, total) ? term : total;
  return total + term;
}

uint64_t ReduceFloats(const Format &format, Op op, const std::vector<uint64_t> &inputs,
                      const std::vector<uint64_t> &scalars) {
  double total = 0;
  for (size_t rank = 0; rank < inputs.size(); rank++) {
    double term = format.Widen(inputs[rank]);
    if (op == Op::kAvg) term *= InAccumulator(format, 1.0 / static_cast<double>(inputs.size()));
    if (op >= Op::kPreMulHost) term *= format.Widen(scalars[rank]);
    term = InAccumulator(format, term);
    total = rank == 0 ? term : InAccumulator(format, CombineFloats(op, total, term));
  }
  return format.Round(total);
}

uint64_t CombineIntegers(const Format &format, Op op, uint64_t total, uint64_t term) {
  const uint64_t flip = format.is_signed ? format.top_bit() : 0;
  if (op == Op::kProd) return total * term;
  if (op == Op::kMax) return std::max(total ^ flip, term ^ flip) ^ flip;
  if (op == Op::kMin) return std::min(total ^ flip, term ^ flip) ^ flip;
  return total + term;
}

uint64_t DivideTowardZero(const Format &format, uint64_t bits, uint64_t divisor) {
  if (!format.is_signed || bits < format.top_bit()) return bits / divisor;
  return -((-bits & format.all_bits()) / divisor) & format.all_bits();
}

uint64_t ReduceIntegers(const Format &format, Op op, const std::vector<uint64_t> &inputs,
                        const std::vector<uint64_t> &scalars) {
  uint64_t total = 0;
  for (size_t rank = 0; rank < inputs.size(); rank++) {
    const uint64_t term = op >= Op::kPreMulHost ? inputs[rank] * scalars[rank] : inputs[rank];
    total = (rank == 0 ? term : CombineIntegers(format, op, total, term)) & format.all_bits();
  }
  return op == Op::kAvg ? DivideTowardZero(format, total, inputs.size()) : total;
}

// A random sign and fraction, and one of the four exponent fields from `lowest` up.
uint64_t FloatNear(const Format &format, uint64_t lowest, uint64_t noise) {
  const uint64_t fraction = (uint64_t{1} << format.fraction_bits()) - 1;
  const uint64_t exponent = lowest + ((noise >> 60U) % 4);
  return (noise & (format.top_bit() | fraction)) | (exponent << format.fraction_bits());
}

uint64_t Ordinary(const Format &format, uint64_t noise) {
  return format.is_float() ? FloatNear(format, format.bias() - 2, noise)
                           : noise & format.all_bits();
}

uint64_t Special(const Format &format, uint64_t noise) {
  const uint64_t all_ones = format.top_bit() - 1;
  const uint64_t largest = format.is_float() ? format.largest_finite() : all_ones - 2;
  const std::array<uint64_t, 7> magnitudes = {
      0, 0, 1, largest, largest + 1, std::min(largest + 2, all_ones), all_ones};
  return magnitudes.at((noise >> 8U) % magnitudes.size()) | (noise & format.top_bit());
}

// All ranks draw an element from one regime; else the largest value would hide the others.
uint64_t AnyBits(const Format &format, uint64_t regime, uint64_t noise) {
  switch (regime % 5) {
    case 0:
      return noise & format.all_bits();
    case 1:
      return Special(format, noise);
    case 2:
      return Mix(noise, 0) % 4 == 0 ? Special(format, noise) : Ordinary(format, noise);
    case 3:
      return format.is_float() ? FloatNear(format, 0, noise) : noise % 16;
    default:
      return Ordinary(format, noise);
  }
}

uint64_t Element(const Call &call, const Format &format, uint64_t position, int rank) {
  if (call.values == Values::kOrdinary) return Ordinary(format, Mix(position, rank));
  if (call.values == Values::kAnyBits) return AnyBits(format, position, Mix(position, rank));
  return format.is_float() ? format.Round(call.constant) : static_cast<uint64_t>(call.constant);
}

std::vector<Bytes> Draw(const Call &call, uint64_t seed, size_t length, int ranks) {
  const Format &format = call.format();
  std::vector<Bytes> rows(ranks, Bytes(length * format.bytes));
  for (size_t index = 0; index < length; index++) {
    const uint64_t position = Mix(seed, index);
    for (int rank = 0; rank < ranks; rank++) {
      format.Store(rows[rank].data(), index, Element(call, format, position, rank));
    }
  }
  return rows;
}

Bytes ReduceRows(const Format &format, Op op, const std::vector<Bytes> &rows,
                 const std::vector<uint64_t> &scalars) {
  Bytes result(rows[0].size());
  std::vector<uint64_t> column(rows.size());
  for (size_t index = 0; index < result.size() / format.bytes; index++) {
    for (size_t row = 0; row < rows.size(); row++)
      column[row] = format.Load(rows[row].data(), index);
    format.Store(result.data(), index, Reduce(format, op, column, scalars));
  }
  return result;
}

}  // namespace

uint64_t Reduce(const Format &format, Op op, const std::vector<uint64_t> &inputs,
                const std::vector<uint64_t> &scalars) {
  if (inputs.size() == 1 && op < Op::kPreMulHost) return inputs[0];
  return format.is_float() ? ReduceFloats(format, op, inputs, scalars)
                           : ReduceIntegers(format, op, inputs, scalars);
}

CallData MakeCallData(const Call &call, uint64_t seed, int ranks) {
  const size_t length = std::min(PortionOf(call, call.root, ranks).input_count, call.period);
  CallData data;
  data.inputs = Draw(call, seed, length, ranks);
  for (int rank = 0; rank < ranks; rank++) {
    data.scalars.push_back(Ordinary(call.format(), Mix(Mix(seed, length), rank)));
  }
  if (call.operation == Operation::kAllReduceWithBias)
    data.biases = Draw(call, ~seed, length, ranks);
  if (call.reduces()) data.result = ReduceAll(call, data);
  return data;
}

Bytes ReduceAll(const Call &call, const CallData &data) {
  return ReduceRows(call.format(), call.op, data.inputs, data.scalars);
}

Bytes SourceOf(const Call &call, const CallData &data, const Delivery &delivery, int rank) {
  if (delivery.source != Delivery::kReduced) return data.inputs[delivery.source];
  if (data.biases.empty()) return data.result;
  return ReduceRows(call.format(), Op::kSum, {data.result, data.biases[rank]}, {});
}
