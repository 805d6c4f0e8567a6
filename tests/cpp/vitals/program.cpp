// Sets vitals before, in and after main, and on a thread that outlives it.
#include <cstdio>
#include <thread>

#include "opscope/vitals.h"

OPSCOPE_VITAL_DEFINE(Life);
OPSCOPE_VITAL_DEFINE(Format);

int main() {
  OPSCOPE_VITAL(Life, stages) << ", in main";
  OPSCOPE_VITAL(Format, count) << 1;
  OPSCOPE_VITAL(Format, count) << " of " << 2;
  OPSCOPE_VITAL(Format, real) << 1.0;
  OPSCOPE_VITAL(Format, evaluated) << std::puts("evaluated") * 0;
  std::thread([] {
    for (;;) {
      OPSCOPE_VITAL(Format, count) << "";
      std::this_thread::yield();
    }
  }).detach();
}
