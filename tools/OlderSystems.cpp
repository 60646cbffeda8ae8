//===- OlderSystems.cpp - What LLVM needs of glibc after 2.34 -------------===//
//
// A distribution's LLVM calls two functions that Ubuntu 22.04 or RHEL 9 lacks.
// The linker's --wrap sends those calls here.
//
//===----------------------------------------------------------------------===//

#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <mutex>

namespace qgemm {

/// arc4random, of glibc 2.36. That too ends the process if it has no entropy.
uint32_t drawRandom() asm("__wrap_arc4random");
uint32_t drawRandom() {
  uint32_t value = 0;
  if (getentropy(&value, sizeof value) != 0)
    std::abort();
  return value;
}

/// std::condition_variable::wait, which GCC 12's library gave a new version.
void waitOn(std::condition_variable *condition,
            std::unique_lock<std::mutex> &lock) //
    asm("__wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE");
void waitOn(std::condition_variable *condition,
            std::unique_lock<std::mutex> &lock) {
  pthread_cond_wait(condition->native_handle(), lock.mutex()->native_handle());
}

} // namespace qgemm
