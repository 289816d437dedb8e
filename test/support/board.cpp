#include "support/board.h"

#include <sys/mman.h>

#include <new>

#include "support/checks.h"
#include "support/options.h"

SharedBarrier::SharedBarrier(int parties) : parties_(parties) {
  pthread_mutexattr_t mutex_attributes;
  pthread_mutexattr_init(&mutex_attributes);
  pthread_mutexattr_setpshared(&mutex_attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(&mutex_, &mutex_attributes);
  pthread_condattr_t condition_attributes;
  pthread_condattr_init(&condition_attributes);
  pthread_condattr_setpshared(&condition_attributes, PTHREAD_PROCESS_SHARED);
  pthread_cond_init(&released_, &condition_attributes);
}

void SharedBarrier::Wait() {
  pthread_mutex_lock(&mutex_);
  const uint64_t round = round_;
  waiting_++;
  ReleaseIfFull();
  while (round == round_) pthread_cond_wait(&released_, &mutex_);
  pthread_mutex_unlock(&mutex_);
}

void SharedBarrier::Leave() {
  pthread_mutex_lock(&mutex_);
  parties_--;
  ReleaseIfFull();
  pthread_mutex_unlock(&mutex_);
}

void SharedBarrier::ReleaseIfFull() {
  if (waiting_ < parties_) return;
  waiting_ = 0;
  round_++;
  pthread_cond_broadcast(&released_);
}

Board &Board::Reset(int drivers, const Machine &machine, int stall_seconds) {
  MUST_SYSTEM(drivers <= kMaxDrivers);
  return *new (&Get()) Board{SharedBarrier(drivers), machine, stall_seconds, Options::Get().seed};
}

void *ShareWithWorkers(size_t bytes) noexcept {
  void *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  MUST_SYSTEM(memory != MAP_FAILED);
  return memory;
}

Board &Board::Get() {
  static void *const kMemory = ShareWithWorkers(sizeof(Board));
  return *static_cast<Board *>(kMemory);
}
