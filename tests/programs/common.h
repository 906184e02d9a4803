// Helpers for the programs in programs/ and hazards/. None allocates unless that is its job.
#pragma once

// NOLINTBEGIN(modernize-use-nullptr): C programs include this too.

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__LINE__, #condition))

// printf would allocate a buffer.
__attribute__((format(printf, 1, 2))) static inline void say(const char* format, ...) {
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  if (write(STDOUT_FILENO, text, strlen(text)) < 0) _exit(98);
}

__attribute__((noreturn)) static inline void give_up(int line, const char* condition) {
  say("line %d: %s does not hold\n", line, condition);
  _exit(99);
}

static inline int is(const char* left, const char* right) {
  return strcmp(left, right) == 0;
}

// Allocates and frees `count` blocks of 1000 bytes.
static inline void churn(long count) {
  for (long i = 0; i < count; i++) free(malloc(1000));
}

static inline double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// Lasts long enough for whatever the shim does only now and then.
static inline void churn_for(double seconds) {
  const double end = seconds_on(CLOCK_MONOTONIC) + seconds;
  do {
    churn(100);
    free(malloc(300000));
  } while (seconds_on(CLOCK_MONOTONIC) < end);
}

static inline pthread_t start_thread(void* (*body)(void*), void* argument) {
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, body, argument) == 0);
  return thread;
}

static inline void* join(pthread_t thread) {
  void* result;
  REQUIRE(pthread_join(thread, &result) == 0);
  return result;
}

// A thread's body that allocates 1,000,000 bytes.
static inline void* churn_a_megabyte(void* argument) {
  churn(1000);
  return argument;
}

static inline int wait_status_of(pid_t child) {
  int status;
  REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
  return status;
}

// Forks a child that runs `body` and must end well.
static inline void run_in_child(void* (*body)(void*)) {
  const pid_t child = fork();
  if (child == 0) {
    body(NULL);
    _exit(0);
  }
  REQUIRE(wait_status_of(child) == 0);
}
// NOLINTEND(modernize-use-nullptr)
